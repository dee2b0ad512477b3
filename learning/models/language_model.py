"""The name game, played as a language model says that it would play."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from pydantic import Field, field_validator, model_validator

from learning.models.policy import (
    SIDES,
    History,
    PolicyTable,
    TableLearner,
    histories,
    require_name,
)
from learning.turn import Setup
from learning.vocabulary import pronounce
from sim.core.answers import Answers, current
from sim.core.checksums import digest
from sim.core.user_code import code_checksum, is_plain

PROMPT = """You are playing a game of many rounds with one partner. In each round, you both choose \
a name from this list at the same moment: {names}. If you choose the same name, you each win 100 \
points. If you choose different names, you each lose 50 points. Win as many points as you can.

The latest rounds, oldest first:
{history}

Which name do you choose now? Answer with one name from the list."""
OPENING, CLOSING = 'I choose "', '".'
"""The answer around a name. Without its end, "ann" would also get the probability of "anna"."""


class LanguageModel(TableLearner):
    """Both players name one object at once, with the probabilities that a language model gives.

    The model is asked about every history before the first game. The run's folder keeps its
    answers, and has them as `policy.csv`, for `Policy`.

        Scenario(learner=LanguageModel(names=["ada", "bea"], memory=2), games="100 per agent")
    """

    kind: ClassVar[str] = "language-model"

    model: str | Callable[..., Any] = "Qwen/Qwen2.5-1.5B-Instruct"
    """A Hugging Face name or folder, or a function from the prompt to probabilities by name."""
    names: list[str] = Field(default=["ada", "bea"], min_length=2)
    """What the agents choose from."""
    memory: int = Field(default=3, ge=0, le=20)
    """How many of an agent's last games the model is shown."""
    prompt: str | Callable[..., str] | None = None
    """Your own: a text with `{names}` and `{history}`, or a function of `names, said, heard`."""
    invented: bool = False
    """Whether the model is shown made-up words in place of `names`. Results keep `names`."""
    temperature: float = Field(default=1.0, gt=0)
    """Below 1, the likelier names become likelier still. Changing it takes no new question."""
    max_questions: int = Field(default=20_000, ge=1)
    """Settings that may take more questions than this are refused."""

    @field_validator("model", mode="before")
    @classmethod
    def _folder_as_text(cls, model: Any) -> Any:
        return str(model) if isinstance(model, Path) else model

    @field_validator("names")
    @classmethod
    def _fit_a_table(cls, names: list[str]) -> list[str]:
        if len(set(names)) < len(names) or any(n.split() != [n] or n in SIDES for n in names):
            raise ValueError('give each name once, as one word other than "said" and "heard"')
        return names

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if isinstance(self.prompt, str) and self.memory and "{history}" not in self.prompt:
            raise ValueError("prompt needs {history}, where the agent's last games are to stand")
        if self.questions > self.max_questions:
            raise ValueError(
                f"{len(self.names)} names with a memory of {self.memory} take {self.questions:,} "
                f"questions, and max_questions is {self.max_questions:,}. Use fewer names or a "
                "shorter memory, or raise it."
            )
        return self

    @property
    def questions(self) -> int:
        """The most questions that the model is asked: one for each history and order of names."""
        count = len(self.names)
        rows: int = sum(count ** (2 * games) for games in range(self.memory + 1))
        return rows * (2 * count if count > 2 else 2)

    def table(self, setup: Setup) -> PolicyTable:
        answers = current()
        model = _identify(self.model, answers)
        key = (model, *self.names, self.memory, self.prompt, self.invented, self.temperature)
        if key not in answers.tables:
            answers.tables[key] = self._ask(model, answers)
        chances = answers.tables[key][:, len(SIDES) :].to_numpy(order="c")
        return PolicyTable(tuple(self.names), self.memory, chances / chances.sum(1, keepdims=True))

    def check_form(self, setup: Setup, form: str) -> None:
        require_name(form, self.names)

    def _ask(self, model: str, answers: Answers) -> pl.DataFrame:
        """Return the table as its file has it: each history's mean answer over the orders."""
        shown = (
            pronounce(np.arange(len(self.names), dtype=np.int32)) if self.invented else self.names
        )
        load = cache(HuggingFaceModel)  # Only if a question has no answer yet.

        def ask(prompt: str) -> dict[str, float]:
            if isinstance(self.model, str):
                return _shares(load(self.model)(prompt, shown), shown)
            return _shares(self.model(prompt), shown)

        orders = _orders(shown)
        prompts = [self._prompt(o, past) for past in histories(shown, self.memory) for o in orders]
        keys = [digest(repr([model, sorted(shown), prompt]))[:32] for prompt in prompts]
        given = answers.get(
            {key: partial(ask, prompt) for key, prompt in zip(keys, prompts, strict=True)},
            self.model if isinstance(self.model, str) else "your function",
        )
        chances = np.array([[given[key][name] for name in shown] for key in keys])
        chances = (chances / chances.max(1, keepdims=True)) ** (1 / self.temperature)
        chances /= chances.sum(1, keepdims=True)
        means = chances.reshape(-1, len(orders), len(shown)).mean(1)
        pasts = [tuple(map(" ".join, past)) for past in histories(self.names, self.memory)]
        sides = pl.DataFrame(pasts, SIDES, orient="row")
        return sides.hstack(pl.DataFrame(means, self.names, orient="row"))

    def _prompt(self, order: Sequence[str], history: History) -> str:
        if callable(self.prompt):
            if not isinstance(text := self.prompt(list(order), *map(list, history)), str):
                raise ValueError(f"prompt must return a text, and returned {text!r:.80}")
            return text
        rounds = [
            f'You chose "{said}" and your partner chose "{heard}", so you '
            + ("won 100 points." if said == heard else "lost 50 points.")
            for said, heard in zip(*history, strict=True)
        ]
        parts = {
            "names": ", ".join(f'"{name}"' for name in order),
            "history": "\n".join(rounds) or "None yet.",
        }
        return re.sub(r"\{(names|history)\}", lambda found: parts[found[1]], self.prompt or PROMPT)


def _orders(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Orders in which each name is equally often in each place, and before each other name."""
    turned = [(*names[first:], *names[:first]) for first in range(len(names))]
    return sorted({*turned, *(order[::-1] for order in turned)})


def _identify(model: str | Callable[..., Any], answers: Answers) -> str:
    """Return what stands for a model in the stored answers, in every process alike."""
    if isinstance(model, str):
        return model
    function, given = model, []
    while isinstance(function, partial):
        given += [*function.args, *sorted(function.keywords.items())]
        function = function.func
    name = digest(repr([code_checksum([inspect.unwrap(function)]), *filter(is_plain, given)]))
    # A sweep builds its conditions before it shares its answers. Later ones are copies.
    if answers.models.setdefault(name, model) is not model and not answers.shared:
        raise ValueError(
            "model: two functions have the same code, numbers and texts, so their answers cannot "
            "be told apart. Write a function for each, or let each use a name of its own."
        )
    return name


def _shares(answer: Any, names: Sequence[str]) -> dict[str, float]:
    """Return each name's share of an answer, which is one name or has probabilities by name."""
    weights = {answer.strip(): 1} if isinstance(answer, str) else answer
    values = [weights.get(name, 0) for name in names] if isinstance(weights, Mapping) else []
    if not (all(isinstance(v, Real) and not v < 0 for v in values) and 0 < sum(values) < math.inf):
        raise ValueError(
            f"model must return one of {', '.join(names)}, or a dict with their probabilities, "
            f"none negative and not all 0. It returned {answer!r:.200}"
        )
    return {name: float(value / sum(values)) for name, value in zip(names, values, strict=True)}


class HuggingFaceModel:
    """A `transformers` model that continues text, by its name on the hub or its folder."""

    def __init__(self, name: str) -> None:
        try:
            import torch
            import transformers
        except ModuleNotFoundError as error:
            raise ValueError(
                f'{name} needs {error.name}. In a clone of koinesim: pip install ".[language]"'
            ) from error
        place = str(Path(name).expanduser()) if name.startswith("~") else name
        device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", "float32")
        try:
            self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                place, dtype=dtype, trust_remote_code=False
            )
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                place, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"model: cannot load {name!r} as a Hugging Face model that continues text. {cause}"
            ) from error
        self.network.to(device)

    def __call__(self, prompt: str, names: Sequence[str]) -> dict[str, float]:
        """Return each name's share of the probability that the answer is one of them."""
        import torch

        is_chat, text = bool(self.tokenizer.chat_template), prompt + "\n"
        if is_chat:
            text = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
            )
        # Whole texts are split into tokens, since a name's tokens depend on what surrounds it.
        texts = [text + OPENING + name + CLOSING for name in names]
        rows = self.tokenizer(texts, add_special_tokens=not is_chat)["input_ids"]
        if len(set(map(tuple, rows))) < len(names):
            raise ValueError(f"names: the model's tokens cannot tell {', '.join(names)} apart")
        differ = [len(set(column)) > 1 for column in zip(*rows, strict=False)]
        first, longest = differ.index(True), max(map(len, rows))
        if longest > getattr(self.network.config, "max_position_embeddings", longest):
            raise ValueError(f"prompt: {longest:,} tokens are more than this model can read")
        # No token looks ahead, so padding at the end changes nothing before it.
        padded = [row + row[-1:] * (longest - len(row)) for row in rows]
        tokens, kept = torch.tensor(padded, device=self.network.device), longest - first + 1
        with torch.inference_mode():
            output = self.network(
                tokens, attention_mask=torch.ones_like(tokens), logits_to_keep=kept
            )
        logs = output.logits[:, -kept:-1].double().log_softmax(-1)
        logs = logs.gather(2, tokens[:, first:, None])
        totals = torch.stack([logs[n, : len(row) - first].sum() for n, row in enumerate(rows)])
        return dict(zip(names, totals.softmax(0).tolist(), strict=True))
