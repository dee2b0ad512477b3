"""How likely learners find the answers of recorded games, and which of them fits those best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import NO_WORD, Learner, Outcome, Setup, Vocabulary
from learning.leading import UNJUDGED, Script
from learning.learner import vocabulary_in
from learning.neighbours import Neighbourhoods
from sim.analysis import Results
from sim.analysis.comparing.intervals import with_numbers
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import summary_columns
from sim.core.answers import remembering
from sim.core.arrays import Floats
from sim.errors import InputError, suggest
from sim.inputs.tables import read_table
from sim.settings.description import brief

Trials = dict[str, list[tuple[dict[str, Any], Learner | None]]]
BASELINE = "own last answer"
LAPSES = np.concatenate([np.geomspace(1e-4, 0.01, 10, endpoint=False), np.arange(1, 101) / 100])
RESAMPLES = 2000
ROUNDING = 1e-6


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
        self.is_imported = "scripted" in agents.columns
        if "reply" not in games.columns:
            games = games.with_columns(reply=pl.lit(None, pl.Int32))
        self._has_replies = games["reply"].is_not_null().any()
        self._agents = _pairs(games, "speaker", "listener")
        self._words = _pairs(games, "word", "reply")
        outcome = games["outcome"].fill_null("lost").to_physical().to_numpy().astype(np.int64)
        self._outcome = np.where(outcome < Outcome.NO_WORD, outcome, UNJUDGED)
        if self.is_imported:  # With one object, a learner meets a failure as an unknown word.
            self._outcome[outcome == Outcome.MISUNDERSTOOD] = Outcome.UNKNOWN_WORD
        # In a record, an answer may be missing. In a simulation, a message did not arrive.
        self._lost = (outcome == Outcome.LOST) & (not self.is_imported)
        if self.is_imported:
            scripted = agents["scripted"].to_numpy()[self._agents]
        else:
            scripted = _committed(run, self._agents)
        self._scored = (self._words != NO_WORD) & ~scripted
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

    def repeats(self) -> Floats:
        """1 for each of the `answers` that is its player's last one again, and else 0."""
        same = pl.col("word").eq_missing(pl.col("word").shift().over("agent"))
        return self.answers.select(same.cast(pl.Float64)).to_series().to_numpy()

    def probabilities(self, learner: Learner) -> Floats:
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
            self._require_a_word(learner, setup)
            if learner._leader(setup).lead(state, self._script(learner, state), sample, chances):
                break
        return np.asarray(chances[self._scored])

    def _require_a_word(self, learner: Learner, setup: Setup) -> None:
        """Refuse a learner that can say none of the recorded words."""
        for number, form in enumerate(self.forms["form"], 1):
            try:
                return learner.check_form(setup, form)
            except ValueError as error:
                if number == self.forms.height:
                    raise InputError(f"The learner has none of the words said: {error}") from error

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


def _pairs(games: pl.DataFrame, *columns: str) -> NDArray[np.int64]:
    return np.array(games.select(columns).fill_null(NO_WORD).to_numpy(), np.int64, order="C")


def _committed(run: RunFolder, players: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each side of each game: whether the player was committed by then."""
    committed = np.zeros(players.shape, np.bool_)
    events = run.table("events").filter(kind="commit").to_dicts() if run.has("events") else []
    for event in events:
        later = slice(event["game"], None)
        committed[later][np.isin(players[later], event["agents"])] = event["phase"] == "start"
    return committed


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


@dataclass(frozen=True)
class Fit:
    """What `fit` found. Log-likelihoods use the natural logarithm, and higher is better."""

    table: pl.DataFrame
    """A row for each `learner` and the baseline, the best first, with its best settings.

    `held_out` is the log-likelihood of an answer in a group that had no part in choosing the
    settings, as a mean over groups. `gap` is that less the first row's, and `gain` that less the
    baseline's. Each has an interval, which is null for a single group.
    """
    settings: pl.DataFrame
    """A row for each setting tried. `support` is the share of resampled groups that choose it."""
    groups: pl.DataFrame
    """The `held_out` log-likelihood of an answer, for each group and learner."""
    learners: dict[str, Learner]
    """Each learner with its best settings, by name."""
    best: Learner
    """The one of those that comes first in the table, even if the baseline beats it."""
    preferred: str | None
    """The name in the first row, if that beats all others by more than chance would."""


@remembering()
def fit(
    learners: Learner | Sequence[Learner] | Mapping[str, Learner],
    results: Results,
    vary: Mapping[str, Iterable[Any]] | None = None,
    confidence: float = 0.95,
) -> Fit:
    """Find the settings under which the recorded answers are likeliest, and compare learners.

    With a chance `lapse`, which is fitted too, a player says any of the words of its group. All
    learners are judged on the same answers, on each group in turn with the settings that the other
    groups choose, and beside the baseline of repeating one's own last answer.

    Args:
        learners: One learner, a list, or a dict that names them.
        results: What `import_games`, `run` or `sweep` returned. Each run is a group, but
            simulated runs that share a seed are one, since they are not independent.
        vary: Values to try for settings, in all combinations, in each learner that has them.
        confidence: That of the intervals across groups. Those of the gaps hold all together.

    >>> fit(NameGame(choice="sample"), people, vary={"memory": range(1, 31)}).best.memory
    """
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence}: give a fraction, such as 0.95.")
    trials = _trials(_named(learners), vary or {})
    runs = results._runs.usable()
    groups = [RecordedGroup(run) for run in runs.runs]
    answered = [row for row, group in enumerate(groups) if group.answers.height]
    if not answered:
        raise InputError(f"{results.folder} has no answer of a player who is not scripted.")
    groups, keys = [groups[row] for row in answered], runs.take(answered).names
    unit = np.arange(len(groups))
    if keys is not None and not groups[0].is_imported and keys["seed"].is_duplicated().any():
        unit, keys = keys["seed"].rank("dense").to_numpy() - 1, keys[["seed"]].unique().sort("seed")
    members = unit[:, None] == np.arange(unit.max() + 1)
    counts = np.array([group.answers.height for group in groups]) @ members
    tried, chosen, held_out, fitted = [], [], [], {}
    for name, candidates in trials.items():
        rows, sums = [], []
        for settings, learner in candidates:
            chances = [g.repeats() if learner is None else g.probabilities(learner) for g in groups]
            sums.append(np.column_stack(list(map(_likelihoods, chances, groups))) @ members)
            total = sums[-1].sum(axis=1)
            found = {"lapse": float(LAPSES[total.argmax()]), "log_likelihood": float(total.max())}
            found["predicted"] = float(np.concatenate(chances).sum())
            rows.append({"name": name} | settings | found)
        likelihoods = np.array(sums)
        shares = _support(likelihoods)
        tried += [row | {"support": share} for row, share in zip(rows, shares, strict=True)]
        top = int(likelihoods.sum(axis=2).max(axis=1).argmax())
        chosen.append(rows[top] | {"answers": int(counts.sum()), "groups": len(counts)})
        held_out.append(_held_out(likelihoods) / counts)
        if (learner := candidates[top][1]) is not None:
            fitted[name] = learner
    table = _compared(_frame(chosen), np.array(held_out), confidence)
    by_group = pl.DataFrame([*(() if keys is None else keys), pl.Series("answers", counts)])
    by_learner = [
        with_numbers(by_group.with_columns(learner=pl.lit(row["name"])), held_out=own)
        for row, own in zip(chosen, held_out, strict=True)
    ]
    leads = (table["gap_high"][1:] < -ROUNDING).fill_null(False).all()
    best = next(fitted[name] for name in table["learner"] if name in fitted)
    preferred = table["learner"][0] if leads else None
    return Fit(table, _frame(tried), pl.concat(by_learner), fitted, best, preferred)


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    table, settings = pl.DataFrame(summary_columns(rows)), r"^learner\..*$"
    return table.select(pl.col("name").alias("learner"), settings, pl.exclude("name", settings))


def _named(learners: Learner | Sequence[Learner] | Mapping[str, Learner]) -> dict[str, Learner]:
    """The learners by name. Without names, each is called as it was written."""
    given = learners.values() if isinstance(learners, Mapping) else learners
    listed = [given] if isinstance(given, Learner | type | str) else list(given)
    if not listed or not all(isinstance(learner, Learner) for learner in listed):
        raise InputError(f"fit needs learners, such as NameGame(memory=12), and got {learners!r}.")
    names = list(learners) if isinstance(learners, Mapping) else list(map(brief, listed))
    if len({*names, BASELINE}) <= len(names):
        raise InputError(f"The learners need different names, none {BASELINE!r}: give a dict.")
    return dict(zip(names, listed, strict=True))


def _trials(learners: dict[str, Learner], vary: Mapping[str, Iterable[Any]]) -> Trials:
    """For each learner, every combination of the settings that it has, and the learner with it."""
    known = {name for learner in learners.values() for name in type(learner).model_fields}
    values = {}
    for key, given in vary.items():
        if (name := key.removeprefix("learner.")) not in known:
            raise InputError(f"No learner has a setting {key!r}. {suggest(name, sorted(known))}")
        several = given if isinstance(given, Iterable) and not isinstance(given, str) else ()
        values[name] = [one.item() if isinstance(one, np.generic) else one for one in several]
        if not values[name]:
            raise InputError(f"vary[{key!r}] is {given!r}: give a list of values to try.")
    trials: Trials = {}
    for name, learner in learners.items():
        own = {key: tried for key, tried in values.items() if key in type(learner).model_fields}
        combinations = [dict(zip(own, row, strict=True)) for row in product(*own.values())]
        try:
            # A setting may be called `lapse` too, so its column has the key that a sweep gives it.
            trials[name] = [
                ({f"learner.{k}": v for k, v in settings.items()}, learner.with_settings(settings))
                for settings in combinations
            ]
        except ValueError as error:
            raise InputError(f"Cannot vary {name}: {error}") from error
    return trials | {BASELINE: [({}, None)]}


def _likelihoods(chances: Floats, group: RecordedGroup) -> Floats:
    """The log-likelihood of all of a group's answers, for each of the `LAPSES`."""
    values, counts = np.unique(chances, return_counts=True)
    return np.log(np.outer(1 - LAPSES, values) + LAPSES[:, None] / group.forms.height) @ counts


def _held_out(likelihoods: Floats) -> Floats:
    """Each group's log-likelihood, under the setting and the lapse that the others choose."""
    flat = likelihoods.reshape(-1, groups := likelihoods.shape[2])
    choice = (flat.sum(axis=1, keepdims=True) - flat).argmax(axis=0)
    return flat[choice, np.arange(groups)] if groups > 1 else np.full(1, np.nan)


def _support(likelihoods: Floats) -> list[float | None]:
    """How often each setting is the best when groups are resampled. Equal ones share a win."""
    settings, _, groups = likelihoods.shape
    if groups == 1:
        return [None] * settings
    weights = np.random.default_rng(0).multinomial(groups, [1 / groups] * groups, RESAMPLES)
    totals = np.array([(own @ weights.T).max(axis=0) for own in likelihoods])
    wins = totals >= totals.max(axis=0) - ROUNDING
    return list(map(float, (wins / wins.sum(axis=0)).mean(axis=1)))


def _compared(table: pl.DataFrame, held_out: Floats, confidence: float) -> pl.DataFrame:
    """Add Student's intervals from `held_out`, shape (learners, groups), and sort by it."""
    from scipy.special import stdtrit

    rows, groups = held_out.shape
    # The data chose the leader, so its gaps allow for every pair that could have been compared.
    pairs = rows * (rows - 1) // 2
    measures = {
        "held_out": (held_out, 1),
        "gain": (held_out - held_out[-1], 1),
        "gap": (held_out - held_out[held_out.mean(axis=1).argmax()], pairs),
    }
    for name, (values, tests) in measures.items():
        mean, margin = values.mean(axis=1), np.nan
        if groups > 1:
            error = values.std(axis=1, ddof=1) / np.sqrt(groups)
            margin = stdtrit(groups - 1, 1 - (1 - confidence) / 2 / tests) * error
        ends = {f"{name}_low": mean - margin, f"{name}_high": mean + margin}
        table = with_numbers(table, **{name: mean}, **ends)
    return table.sort("held_out", "log_likelihood", descending=True, maintain_order=True)
