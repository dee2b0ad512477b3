"""What a model has answered, kept in the folders of runs and sweeps so that it is asked once."""

import json
import logging
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock
from rich.console import Console
from rich.progress import track

FILE = "answers.jsonl"
_current: ContextVar["Answers | None"] = ContextVar("answers", default=None)


@dataclass
class Answers:
    """The answers of one run or sweep, each under a checksum of its model and question."""

    sources: list[Path]
    """The folders that may hold answers already."""
    shared: Path | None = None
    """The sweep's folder, once it exists. New answers go there as they come."""
    out: Path | None = None
    """Where they go until then, or without a sweep. It is made at the first answer."""
    known: dict[str, Any] = field(default_factory=dict)
    used: dict[str, Any] = field(default_factory=dict)
    models: dict[str, object] = field(default_factory=dict)
    """The models that were asked, by checksum."""
    tables: dict[Hashable, pl.DataFrame] = field(default_factory=dict)
    """The tables that were made of the answers, by the settings that made them."""

    def get(self, questions: Mapping[str, Callable[[], Any]], who: str) -> dict[str, Any]:
        """Return the answer to each question, and call only those that have none yet."""
        with ExitStack() as stack:
            if self._missing(questions) and self.shared:
                stack.enter_context(FileLock(self.shared / f"{FILE}.lock"))
            if missing := self._missing(questions):
                notice = "Asking %s %s questions. Their answers are kept with the results."
                logging.getLogger("koinesim").warning(notice, who, f"{len(missing):,}")
                console = Console(stderr=True)
                hidden = not (console.is_terminal or console.is_jupyter)
                for key in track(missing, "Asking", console=console, disable=hidden):
                    self.known[key] = questions[key]()
                    if folder := self.shared or self.out:
                        folder.mkdir(parents=True, exist_ok=True)
                        _append(folder, {key: self.known[key]})
        answers = {key: self.known[key] for key in questions}
        self.used |= answers
        return answers

    def _missing(self, questions: Mapping[str, object]) -> list[str]:
        if questions.keys() - self.known.keys():
            for folder in [*self.sources, *filter(None, [self.out, self.shared])]:
                self.known |= _read(folder)
        return [key for key in questions if key not in self.known]

    def share(self, folder: Path) -> None:
        """Put the answers so far, and all later ones, into a sweep's folder."""
        self.shared = folder
        if self.used:
            _append(folder, {key: self.used[key] for key in self.used.keys() - _read(folder)})

    def keep(self, folder: Path, parent: Path | None) -> None:
        """Put the answers and tables that a run has used, or its parent had, into its folder."""
        for file in [*parent.glob(FILE), *parent.glob("policy*.csv")] if parent else ():
            shutil.copyfile(file, folder / file.name)
        stored = _read(folder)
        _append(folder, {key: answer for key, answer in self.used.items() if key not in stored})
        for number, table in enumerate(self.tables.values(), 1):
            table.write_csv(folder / ("policy.csv" if number == 1 else f"policy-{number}.csv"))


@contextmanager
def remembering(*sources: Path | None, out: Path | None = None) -> Iterator[Answers]:
    """Ask no question twice in here, and none that these folders have the answer to.

    New answers are written to `out` as they come, so that an interruption loses none.
    """
    outer = current()
    folders = [*filter(None, sources), *outer.sources]
    answers = Answers(folders, outer.shared, out or outer.out, outer.known)
    token = _current.set(answers)
    try:
        yield answers
    finally:
        _current.reset(token)


def current() -> Answers:
    """The answers of the run or sweep that is being played, or else none."""
    return _current.get() or Answers([])


def _read(folder: Path) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in (folder / FILE).read_bytes().splitlines():
            with suppress(ValueError):  # A line that a crash cut short is asked again.
                answers |= json.loads(line)
    return answers


def _append(folder: Path, answers: Mapping[str, Any]) -> None:
    if answers:
        with (folder / FILE).open("a") as file:
            file.write("\n" + json.dumps(answers))
