"""Agents' names. Any hashable node becomes text, and different nodes get different text."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import polars as pl


def as_text(label: Hashable) -> str:
    """Spell a node the same way in every process."""
    if isinstance(label, str):
        return str(label)
    if isinstance(label, tuple | list):  # JSON and TOML turn tuples into lists
        return "(" + ", ".join(map(_quoted, label)) + ("," if len(label) == 1 else "") + ")"
    if isinstance(label, frozenset):  # its own order follows the hash seed
        return "{" + ", ".join(sorted(map(_quoted, label))) + "}"
    text = str(label)
    return type(label).__name__ if text == object.__repr__(label) else text


def _quoted(part: Hashable) -> str:
    return repr(str(part)) if isinstance(part, str) else as_text(part)


def _with_type(label: Hashable) -> str:
    plain = label.item() if isinstance(label, np.generic) else label
    return f"{as_text(label)} ({type(plain).__name__})"


def distinct_texts(labels: Sequence[Hashable]) -> list[str]:
    """Spell nodes, adding the type to those that read alike: `1 (int)` and `1 (str)`."""
    texts = [as_text(label) for label in labels]
    uses = Counter(texts)
    taken = set(uses)
    tried: Counter[str] = Counter()
    for index, label in enumerate(labels):
        if uses[texts[index]] > 1:
            text = stem = _with_type(label)
            while text in taken:
                tried[stem] += 1
                text = f"{stem} #{tried[stem] + 1}"
            taken.add(text)
            texts[index] = text
    return texts


def in_order(texts: pl.Series) -> pl.Series:
    """Sort distinct labels, whole numbers first, so that ids do not depend on a file's order."""
    frame = pl.DataFrame({"text": texts.drop_nulls().unique()})
    number = pl.col("text").cast(pl.Int64, strict=False)
    return frame.sort(number, "text", nulls_last=True)["text"]


def some(texts: Iterable[object], shown: int = 3) -> str:
    """Quote the first few of many labels in a message."""
    items = iter(texts)
    first = [repr(text) for _, text in zip(range(shown), items, strict=False)]
    return ", ".join(first) + (", ..." if next(items, None) is not None else "")


class Labels:
    """The founders' labels, by default their ids. Later agents are `newcomer-<id>`."""

    def __init__(self, founders: int, texts: pl.Series | None = None) -> None:
        self.founders = founders
        self._texts = texts

    @cached_property
    def _ids(self) -> dict[str, int]:
        texts = () if self._texts is None else self._texts.to_list()
        return {text: agent for agent, text in enumerate(texts)}

    @cached_property
    def _newcomer(self) -> str:
        prefix = "newcomer-"
        while self._texts is not None and self._texts.str.starts_with(prefix).any():
            prefix += "-"
        return prefix

    def texts(self, size: int) -> pl.Series:
        """Return the labels of the first `size` agents."""
        ids = pl.int_range(self.founders, eager=True)
        founders = ids.cast(pl.String) if self._texts is None else self._texts
        if size > self.founders:
            later = pl.int_range(self.founders, size, eager=True).cast(pl.String)
            founders = pl.concat([founders, self._newcomer + later])
        return founders.alias("label")

    def find(self, label: Hashable, size: int) -> int:
        """Return the id of the agent with this node or text, or raise `ValueError`."""
        text = as_text(label)
        for candidate in (_with_type(label), text):
            if candidate in self._ids:
                return self._ids[candidate]
        number = text.removeprefix(self._newcomer)
        if number.isdecimal():
            numbered = range(self.founders if self._texts is None else 0)
            if int(number) in (numbered if number == text else range(self.founders, size)):
                return int(number)
        known = self.texts(size).head(10_000).to_list()
        close = get_close_matches(text, known, n=1) if self._texts is not None else []
        hint = f"Did you mean {close[0]!r}?" if close else f"The labels are {some(known, 5)}"
        raise ValueError(f"no agent has the label {text!r}. {hint}")
