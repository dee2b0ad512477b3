"""Sobol's indices: the share of a metric's variance that is due to each setting.

The conditions' means are fitted by a sum of products of polynomials, one in each setting (a sparse
polynomial chaos expansion), and SciPy finds the indices of that surface. So any design will do
whose settings vary independently. A term is kept only if the seeds' noise cannot explain it, and
what the surface misses widens the intervals.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
import scipy

from sim.analysis.comparing.comparisons import require_one_row_each, runs_with
from sim.analysis.comparing.intervals import ROUNDING, tail_of, values_of, with_numbers
from sim.analysis.reading.selection import Selection
from sim.core.arrays import Floats
from sim.errors import InputError, counted

MAX_DEGREE, MAX_CANDIDATES, MAX_TERMS = 16, 1500, 200
MAX_CELLS = 20_000_000
"""The most conditions times candidate terms, which bounds the memory."""
MAX_UNEXPLAINED = 0.25
POINTS_PER_SETTING = 8
DRAWS, SAMPLES, FOLDS = 100, 4096, 8
PATIENCE = 15
"""How many terms in a row may fail to pay before the search ends."""
INTEGRATION_ERROR = 0.01
"""About how far an index can be off that is integrated over `SAMPLES` points."""
INDICES = ("first_order", "total")
NULL = pl.lit(None, pl.Float64)


def sensitivity(
    selection: Selection,
    metric: str,
    *,
    frame: pl.DataFrame | None = None,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Sobol's indices of each varied setting, from a full grid or from `sample_settings`.

    `first_order` is the share of the variance between the conditions' true means that a
    setting explains alone, and `total` adds its interactions. Both are null if no setting has
    an effect that the seeds can show.

    Args:
        metric: The column to explain, or "consensus" for whether a run reached it.
        frame, confidence: As for `means`.

    >>> results.sensitivity("consensus_game")
    """
    sigmas = -scipy.special.ndtri(tail_of(confidence))
    runs = runs_with(selection, metric, frame)
    if frame is None and (lacking := len(selection.runs) - runs.height):
        raise InputError(
            f"{lacking:,} of the runs failed or are unfinished, which would bias the indices. "
            "Finish the sweep, or use where() to choose settings and seeds that all finished."
        )
    points, values = _by_condition_and_seed(runs, selection.keys, metric)
    count, seeds = values.shape
    bases = [_polynomials(setting) for setting in points]
    is_grid = count == math.prod(setting.n_unique() for setting in points)
    if not is_grid:
        _require_independent(points.columns, bases)
    columns = [f"{name}{end}" for name in INDICES for end in ("", "_low", "_high")]
    nulls = pl.DataFrame({"setting": points.columns}).with_columns(**dict.fromkeys(columns, NULL))
    if np.ptp(values, axis=0).max() <= ROUNDING * np.abs(values).max():
        return nulls
    values = values - values.mean(axis=0)  # What a seed adds to every condition is no effect.
    values /= values.std()
    mean = values.mean(axis=1)
    noise = values.var(axis=1, ddof=1).sum() / (count - 1) / seeds if seeds > 1 else 0.0

    degrees = _candidates(bases, min(MAX_CANDIDATES, MAX_CELLS // count))
    candidates, exact = _terms(bases, degrees), is_grid and seeds > 1
    chosen = _select(candidates, mean, noise, exact)
    degrees, terms = degrees[chosen], candidates[:, chosen] - candidates[:, chosen].mean(axis=0)
    solver = np.linalg.pinv(terms)
    weights, deviations = _weights(terms, solver @ values, values)
    if exact:
        scatter = (mean - terms @ (solver @ mean)).var()
    else:
        scatter = _held_out_error(candidates, mean, noise)
    explained = weights @ weights
    if not explained and seeds > 1 and scatter < noise * (1 + 3 * math.sqrt(2 / count)):
        return nulls
    missed = max(scatter - noise, 0)
    unexplained = missed / (missed + explained) if explained else 1.0
    if unexplained > MAX_UNEXPLAINED:
        raise InputError(
            f"{count:,} conditions with {counted(seeds, 'seed')} leave {unexplained:.0%} of the "
            f"variance of {metric} unexplained. Use more points and seeds, or narrower ranges."
        )

    rng = np.random.default_rng(0)
    errors = deviations @ rng.standard_normal((seeds, DRAWS))
    errors += solver @ rng.normal(0, math.sqrt(max(noise, scatter)), (count, DRAWS))
    draws = _indices(bases, degrees, np.column_stack([weights, weights[:, None] + errors]))
    too_small_to_see = _penalty(len(bases)) * 2 * max(noise, scatter) / count / explained
    found: dict[str, Floats] = {}
    for name, indices in zip(INDICES, draws, strict=True):
        index = indices[0].clip(0, 1).round(4)
        spread = np.sqrt(((indices[1:] - indices[0]) ** 2).mean(axis=0))
        margin = np.maximum(sigmas * spread, too_small_to_see) + INTEGRATION_ERROR
        low = index * (1 - unexplained) - margin
        high = index * (1 - unexplained) + unexplained + margin
        found |= {name: index, f"{name}_low": low.clip(0), f"{name}_high": high.clip(0, 1)}
    return with_numbers(nulls, **found)


def _by_condition_and_seed(
    runs: pl.DataFrame, keys: list[str], metric: str
) -> tuple[pl.DataFrame, Floats]:
    """The varied settings of each condition, and the metric with shape (conditions, seeds)."""
    values = values_of(runs, metric, [*keys, "seed"] if keys else [])
    varied = [key for key in keys if values[key].n_unique() > 1]
    if not varied:
        raise InputError("sensitivity() needs a sweep that varies settings: see sample_settings.")
    require_one_row_each(values, [*keys, "seed"])
    if censored := values["#bound"].count():
        raise InputError(
            f"{counted(censored, 'run')} never got there, so the variance of {metric} is unknown. "
            'Play more games, or ask whether they got there, as in sensitivity("consensus").'
        )
    values = values.drop_nulls("#value").sort(*varied, "seed")
    points, seeds = runs.select(varied).unique().sort(varied), runs["seed"].n_unique()
    if missing := points.height * seeds - values.height:
        raise InputError(
            f"{metric} is missing for {counted(missing, 'run')}, which would bias the indices. "
            "Finish the sweep, or use where() to choose settings and seeds that all have it."
        )
    return points, values["#value"].to_numpy().reshape(-1, seeds)


def _polynomials(setting: pl.Series) -> Floats:
    """Orthonormal polynomials in a setting's rank, shape (conditions, degrees from 0)."""
    ranks = setting.rank().fill_null(0).to_numpy()
    degree = min(setting.n_unique() - 1, MAX_DEGREE)
    basis, _ = np.linalg.qr(np.polynomial.legendre.legvander(2 * ranks / len(ranks) - 1, degree))
    return np.asarray(basis / basis[0, 0])


def _require_independent(names: list[str], bases: Sequence[Floats]) -> None:
    """Refuse points that do not fill the space of the settings."""
    count, advice = len(bases[0]), "Use a full grid from `vary`, or a design from sample_settings"
    if count < (needed := POINTS_PER_SETTING * len(names)):
        raise InputError(f"{count} conditions are too few. {advice} with {needed} points or more.")
    for first, second in combinations(range(len(names)), 2):
        correlations = bases[first][:, 1:3].T @ bases[second][:, 1:3] / count
        if np.abs(correlations).max() > max(0.3, 3.9 / math.sqrt(count)):
            raise InputError(
                f"{names[first]} and {names[second]} vary together, so their effects cannot be "
                f"told apart. {advice}."
            )


def _candidates(bases: Sequence[Floats], most: int) -> np.ndarray:
    """The simplest terms but for the constant, as each one's degree in each setting."""
    degrees: list[tuple[int, ...]] = [()]
    for basis in bases:
        degrees = [(*term, degree) for term in degrees for degree in range(basis.shape[1])]
        degrees = sorted(degrees, key=lambda term: math.prod(d + 1 for d in term))[: most + 1]
    return np.array(degrees[1:])


def _terms(bases: Sequence[Floats], degrees: np.ndarray) -> Floats:
    """The value of each term at each point."""
    return np.asarray(math.prod(basis[:, own] for basis, own in zip(bases, degrees.T, strict=True)))


def _penalty(place: Any) -> Any:
    """How many times the noise a term must explain. Chance favours few of the simplest terms."""
    return 3 * np.log(place + 1) + 6


def _select(terms: Floats, mean: Floats, noise: float, exact: bool) -> list[int]:
    """Add the best term again and again, and keep those up to where they paid their penalty.

    A term is judged against the noise if that is `exact`, and else also against what is left.
    """
    count = len(mean)
    terms, left = terms - terms.mean(axis=0), mean - mean.mean()
    sizes, penalties = (terms**2).sum(axis=0), _penalty(np.arange(terms.shape[1]))
    chosen: list[int] = []
    profits, axes = [0.0], np.empty((count, 0))
    for step in range(min(MAX_TERMS, terms.shape[1], count if exact else count // 3)):
        gains = np.where(sizes > 1e-6 * count, (left @ terms) ** 2 / sizes.clip(ROUNDING), 0)
        best = int((gains / penalties).argmax())
        if gains[best] < 1e-6 * count or step > np.argmax(profits) + PATIENCE:
            break
        axis = terms[:, best] - axes @ (terms[:, best] @ axes)
        axis /= np.linalg.norm(axis)
        axes = np.column_stack([axes, axis])
        sizes -= (axis @ terms) ** 2
        left -= axis * (axis @ left)
        scatter = 0 if exact else left @ left / (count - step - 2)
        chosen.append(best)
        profits.append(profits[-1] + gains[best] / max(noise, scatter, ROUNDING) - penalties[best])
    return chosen[: int(np.argmax(profits))]


def _held_out_error(candidates: Floats, mean: Floats, noise: float) -> float:
    """The mean squared error at points that had no part in choosing and fitting the terms."""
    folds, errors = np.random.default_rng(0).permutation(len(mean)) % FOLDS, []
    for fold in np.unique(folds):
        seen = folds != fold
        chosen = _select(candidates[seen], mean[seen], noise, exact=False)
        terms = np.column_stack([np.ones(len(mean)), candidates[:, chosen]])
        errors.append((mean - terms @ np.linalg.lstsq(terms[seen], mean[seen])[0])[~seen])
    return float(np.mean(np.concatenate(errors) ** 2))


def _weights(terms: Floats, by_seed: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each term's weight without the seeds' noise, and each seed's part in its standard error."""
    count, seeds = values.shape
    weights = by_seed.mean(axis=1)
    deviations = (by_seed - weights[:, None]) / math.sqrt(max(seeds * (seeds - 1), 1))
    variances = (deviations**2).sum(axis=1)
    # Conditions share their seeds, so a seed's luck can itself be a smooth function of a setting.
    smooth_luck = variances > 5 * (values - terms @ by_seed).var() / count / seeds
    doubtful = smooth_luck & (weights**2 < scipy.special.stdtrit(seeds - 1, 0.975) ** 2 * variances)
    # Noise adds its own variance to each squared weight.
    sizes = np.sqrt(np.maximum(weights**2 - variances, 0))
    return np.where(doubtful, 0, np.sign(weights) * sizes), deviations


def _indices(bases: Sequence[Floats], degrees: np.ndarray, weights: Floats) -> list[Floats]:
    """First-order and total indices of the surface of each column of `weights`."""
    if len(bases) == 1:
        return [np.ones((weights.shape[1], 1))] * 2
    ordered = [basis[basis[:, 1].argsort()] for basis in bases]

    def surfaces(quantiles: Floats) -> Floats:
        rows = (quantiles * len(bases[0])).astype(int)
        drawn = [basis[own] for basis, own in zip(ordered, rows, strict=True)]
        return (_terms(drawn, degrees) @ weights).T

    even: list[Any] = [scipy.stats.uniform()] * len(bases)
    found = scipy.stats.sobol_indices(func=surfaces, n=SAMPLES, dists=even, rng=0)
    return [np.minimum(found.first_order, found.total_order), found.total_order]
