"""Choosing among learners and their settings by the likelihood of recorded answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Learner
from sim.analysis import Results
from sim.analysis.comparing.intervals import with_numbers
from sim.analysis.reading.selection import summary_columns
from sim.core.answers import remembering
from sim.errors import InputError, suggest
from sim.runs.scoring import RecordedGroup
from sim.settings.description import brief

Floats = NDArray[np.float64]
BASELINE = "own last answer"
LAPSES = np.concatenate([np.geomspace(1e-4, 0.01, 10, endpoint=False), np.arange(1, 101) / 100])
RESAMPLES = 2000
ROUNDING = 1e-6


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
    named = _named(learners)
    trials = _trials(named, vary or {})
    trials[BASELINE] = [({}, None)]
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
            chances = _chances(learner, groups)
            sums.append(_likelihoods(chances, groups) @ members)
            predicted = {"predicted": float(np.concatenate(chances).sum())}
            rows.append({"name": name} | settings | _best_lapse(sums[-1]) | predicted)
        likelihoods = np.array(sums)
        shares = _support(likelihoods)
        tried += [row | {"support": share} for row, share in zip(rows, shares, strict=True)]
        top = int(likelihoods.sum(axis=2).max(axis=1).argmax())
        chosen.append(rows[top] | {"answers": int(counts.sum()), "groups": len(counts)})
        held_out.append(_held_out(likelihoods) / counts)
        if (learner := candidates[top][1]) is not None:
            fitted[name] = learner
    table = _compared(_frame(chosen), np.array(held_out), confidence)
    by_group = pl.DataFrame({"answers": counts})
    by_group = by_group if keys is None else keys.hstack(by_group)
    by_learner = [
        with_numbers(by_group.with_columns(learner=pl.lit(row["name"])), held_out=own)
        for row, own in zip(chosen, held_out, strict=True)
    ]
    leads = (table["gap_high"][1:] < -ROUNDING).fill_null(False).all()
    best = next(fitted[name] for name in table["learner"] if name in fitted)
    preferred = table["learner"][0] if leads else None
    return Fit(table, _frame(tried), pl.concat(by_learner), fitted, best, preferred)


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(summary_columns(rows)).select(
        pl.col("name").alias("learner"),
        pl.col(r"^learner\..*$"),
        pl.exclude("name", r"^learner\..*$"),
    )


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


def _trials(
    learners: dict[str, Learner], vary: Mapping[str, Iterable[Any]]
) -> dict[str, list[tuple[dict[str, Any], Learner | None]]]:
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
    trials: dict[str, list[tuple[dict[str, Any], Learner | None]]] = {}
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
    return trials


def _chances(learner: Learner | None, groups: list[RecordedGroup]) -> list[Floats]:
    """The probability of each answer of each group, under a learner or else the baseline."""
    if learner is not None:
        return [group.probabilities(learner) for group in groups]
    repeats = pl.col("word").eq_missing(pl.col("word").shift().over("agent")).cast(pl.Float64)
    return [group.answers.select(repeats).to_series().to_numpy() for group in groups]


def _likelihoods(chances: list[Floats], groups: list[RecordedGroup]) -> Floats:
    """The log-likelihood of all answers, shape (lapses, groups)."""
    sums = []
    for own, group in zip(chances, groups, strict=True):
        values, counts = np.unique(own, return_counts=True)
        mixed = np.outer(1 - LAPSES, values) + LAPSES[:, None] / group.forms.height
        sums.append(np.log(mixed) @ counts)
    return np.column_stack(sums)


def _best_lapse(likelihoods: Floats) -> dict[str, float]:
    total = likelihoods.sum(axis=1)
    return {"lapse": float(LAPSES[total.argmax()]), "log_likelihood": float(total.max())}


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
