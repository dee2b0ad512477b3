"""The probability that a learner gives to each answer of recorded games."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import NO_WORD, Learner, Outcome, Setup, Vocabulary
from learning.leading import UNJUDGED, Script
from learning.learner import vocabulary_in
from learning.neighbours import Neighbourhoods
from sim.analysis import Results
from sim.analysis.reading.run_folder import RunFolder
from sim.core.answers import remembering
from sim.errors import InputError
from sim.inputs.tables import read_table


@remembering()
def score(learner: Learner, results: Results) -> pl.DataFrame:
    """Lead a learner through recorded games, and give its probability of each answer.

    Each agent learns from what was really said. A row has the `game`, the `agent`, its `word` and
    the `probability`, after the columns that name its group. Missing answers, and those of scripted
    or committed players, have no row. An agent who would invent a word gives every answer 0.

    Args:
        learner: Any learner that plays without a world.
        results: What `import_games`, `run` or `sweep` returned.

    >>> score(NameGame(memory=12, choice="sample"), people)["probability"].sum()
    """

    def scored(run: RunFolder) -> pl.DataFrame:
        group = RecordedGroup(run)
        return group.answers.with_columns(probability=group.probabilities(learner))

    return results._runs.gather(scored)


class RecordedGroup:
    """One run's games, read once for any number of learners. `answers` has those that count."""

    def __init__(self, run: RunFolder) -> None:
        games, agents = run.log("Scoring").scan().collect(), run.agents()
        if games["world"].is_not_null().any():
            raise InputError(f"{run.folder} was played in a world, and its log keeps no scenes.")
        self.is_imported = _is_imported(run)
        self._has_replies = "reply" in games.columns and games["reply"].is_not_null().any()
        if not self._has_replies:
            games = games.with_columns(reply=pl.lit(None, pl.Int32))
        self._agents = _pairs(games, "speaker", "listener")
        self._words = _pairs(games, "word", "reply")
        outcome = games["outcome"].fill_null("lost").to_physical().to_numpy().astype(np.int64)
        self._outcome = np.where(outcome < Outcome.NO_WORD, outcome, UNJUDGED)
        if self.is_imported:  # With one object, a learner meets a failure as an unknown word.
            self._outcome[outcome == Outcome.MISUNDERSTOOD] = Outcome.UNKNOWN_WORD
        # In a record, an answer may be missing. In a simulation, a message did not arrive.
        self._lost = (outcome == Outcome.LOST) & (not self.is_imported)
        self._scored = (self._words != NO_WORD) & ~_scripted(run, self._agents)
        numbers = np.unique(self._words[self._words != NO_WORD])
        self.forms = run.spelled(pl.DataFrame({"word": numbers.astype(np.int32)}))
        self.answers = pl.DataFrame(
            {
                "game": np.nonzero(self._scored)[0],
                "agent": agents["label"].gather(self._agents[self._scored]),
                "word": self.forms["form"].gather(numbers.searchsorted(self._words[self._scored])),
            }
        )
        self._population = _population(agents, self._agents)

    def probabilities(self, learner: Learner) -> NDArray[np.float64]:
        """The learner's probability of each of the `answers`."""
        if not isinstance(learner, Learner):
            raise InputError(f"{learner!r} is no learner. Give one such as NameGame(memory=12).")
        if learner.default_world or learner.advises or learner.update_every:
            raise InputError(
                f"{type(learner).__name__} cannot be scored: a record has no scenes, advice or "
                "batches. A learner that needs no scenes says so with `default_world = None`."
            )
        chances = np.zeros(self._words.shape)
        for sample in False, True:
            setup = Setup(**self._population, vocabulary=Vocabulary(self._population["agents"]))
            try:
                state = learner.start(setup)
            except ValueError as error:
                raise InputError(f"learner: {error}") from error
            _require_a_word(learner, setup, self.forms["form"])
            if learner._leader(setup).lead(state, self._script(learner, state), sample, chances):
                break
        return np.asarray(chances[self._scored])

    def _script(self, learner: Learner, state: Any) -> Script:
        vocabulary = vocabulary_in(state)
        words = np.full(self._words.max(initial=0) + 2, NO_WORD)  # The last stands for no answer.
        words[self.forms["word"].to_numpy()] = self._own_numbers(learner, state)
        words = words[self._words]
        word, reply = (words != NO_WORD).T
        needs_reply = learner.replies or self._has_replies
        speaker_learns = (word | learner.replies) & (reply | (not needs_reply))
        learns = np.column_stack([speaker_learns, word]) & ~self._lost[:, None]
        next_word = vocabulary.next_word if vocabulary else np.zeros(1, np.int64)
        return Script(self._agents, words, learns, self._outcome, next_word)

    def _own_numbers(self, learner: Learner, state: Any) -> list[int]:
        """The learner's number for each recorded word, or `NO_WORD` if it can have none."""
        vocabulary, fixed = vocabulary_in(state), learner.fixed_vocabulary
        count = fixed or (int(vocabulary.next_word[0]) if vocabulary else 0)
        spelled = learner.forms(state, np.arange(count, dtype=np.int32))
        known = dict(zip(spelled, range(count), strict=True))
        forms = self.forms["form"]
        if not fixed and vocabulary:
            return [known[form] if form in known else vocabulary.word(form) for form in forms]
        if not fixed or known.keys().isdisjoint(forms):
            # Answers that are written as numbers are the learner's words of those numbers.
            numbers = forms.cast(pl.UInt16, strict=False)
            if not numbers.has_nulls() and not (fixed and (numbers >= fixed).any()):
                return numbers.to_list()
        if not fixed:
            return self.forms["word"].to_list()
        if known.keys().isdisjoint(forms):
            raise InputError(
                f"{type(learner).__name__} has only words such as {spelled[:3]}, and none of "
                f"those that were said, such as {forms.head(3).to_list()}."
            )
        return [known.get(form, NO_WORD) for form in forms]


def _require_a_word(learner: Learner, setup: Setup, forms: pl.Series) -> None:
    """Refuse a learner that can say none of the recorded words."""
    for number, form in enumerate(forms, 1):
        try:
            return learner.check_form(setup, form)
        except ValueError as error:
            if number == len(forms):
                raise InputError(f"The learner has none of the words said: {error}") from error


def _pairs(games: pl.DataFrame, *columns: str) -> NDArray[np.int64]:
    return np.array(games.select(columns).fill_null(NO_WORD).to_numpy(), np.int64, order="C")


def _is_imported(run: RunFolder) -> bool:
    return run.has_columns("agents", "scripted")


def _scripted(run: RunFolder, players: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each side of each game: whether the player was scripted, or committed by then."""
    if _is_imported(run):
        return run.agents()["scripted"].to_numpy()[players]
    scripted = np.zeros(players.shape, np.bool_)
    if run.has("events"):
        for event in run.table("events").filter(kind="commit").iter_rows(named=True):
            later = slice(event["game"], None)
            scripted[later][np.isin(players[later], event["agents"])] = event["phase"] == "start"
    return scripted


def _population(agents: pl.DataFrame, players: NDArray[np.int64]) -> dict[str, Any]:
    """The fields of a `Setup` without sensors, whose neighbours are those who ever met."""
    size, everyone = agents.height, np.ones(agents.height, np.bool_)
    edges = np.unique(np.concatenate([players, players[:, ::-1]]), axis=0).astype(np.int32)
    degree = np.bincount(edges[:, 0], minlength=size).astype(np.int32)
    seats = np.arange(size, dtype=np.int32)
    links = {
        **{"seat": seats, "occupant": seats, "travels": ~everyone, "place": seats * 0},
        **{"others": edges[:, 1].copy(), "near": np.ones(len(edges), np.bool_)},
        **{"start": degree.cumsum(dtype=np.int32) - degree, "count": degree},
    }
    names = agents["community"].drop_nulls().unique(maintain_order=True)
    community = agents["community"].cast(pl.Enum(names)).to_physical().cast(pl.Int32)
    nothing = np.zeros(0, np.float32)
    return {
        **{"agents": size, "speaks": everyone, "listens": everyone, "degree": degree},
        **{"community": community.fill_null(-1).to_numpy(), "places": max(len(names), 1)},
        **{"channels": (), "categories": seats[:0], "centre": nothing, "spread": nothing},
        **{"largest_scene": 1, "neighbourhoods": Neighbourhoods(lambda: links)},
        "read_table": read_table,
    }
