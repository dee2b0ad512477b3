"""Table 1 and Figures 1 and 2 of Verma (2020), on CIFAR-10 features, with each claim judged."""

import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from learning import Grounded
from scenarios.builtin import multilingual_2_2_1, multilingual_3_3_1, specialisation
from scenarios.reproductions import Options, Reproduction, publish
from sim import dataset
from sim.analysis import Results, Section

SCENARIOS = {"2-2-1": multilingual_2_2_1.scenario, "3-3-1": multilingual_3_3_1.scenario}
PARTS = (*SCENARIOS, "specialisation")
ALONE, ADVISED, NO_HEADS = "no advising", "advising", "no heads"
PAIRED: dict[str, dict[str, Any]] = {ALONE: {}, ADVISED: {"learner.advising": True}}
METRICS = ("intra_local", "inter_local", "intra_travel", "inter_travel")
PUBLISHED = {
    ("2-2-1", ALONE): (0.4, 5.17, 0.24, 4.74),
    ("2-2-1", ADVISED): (0.07, 2.65, 0.74, 2.09),
    ("3-3-1", ALONE): (0.15, 5.23, 1.26, 6.39),
    ("3-3-1", ADVISED): (0.12, 6.58, 0.24, 4.56),
}
BOUNDS = {
    "Agents communicate about unseen images": ("test.success", "at least", 0.8),
    "A community shares one language": ("divergence.intra_local", "under", 0.5),
    "Communities differ in language": ("divergence.inter_local", "over", 2),
    "The traveller is consistent in a community": ("divergence.intra_travel", "under", 1.3),
    "The traveller switches between communities": ("divergence.inter_travel", "over", 2),
}
COMPARISONS = {"at least": operator.ge, "under": operator.lt, "over": operator.gt}
THRESHOLD, WINDOW, EVERY = 0.7, 3000, 250
GROUNDED_GAMES = 100_000


class Claim(NamedTuple):
    claim: str
    where: str
    rule: str
    found: str
    verdict: str


def reproduce(out: Path, options: Options) -> Reproduction:
    parts = [part for part in PARTS if options.wants(part, PARTS)]
    features = dataset("cifar10")
    sweeps = {part: _sweep(part, features, out, options) for part in parts}
    travelled = {part: results for part, results in sweeps.items() if part in SCENARIOS}
    claims = [claim for part in travelled for claim in _multilingualism(part, sweeps[part])]
    claims += [_faster(part, results) for part, results in sweeps.items()]
    sections = [*_languages(travelled), _advising(sweeps)] if travelled else [_advising(sweeps)]
    if single := sweeps.get("specialisation"):
        spreads = _spreads(single)
        claims += _specialisation_claims(single, spreads)
        sections.append(_specialisation(single, spreads))
    verdicts = Section(
        "Claims",
        "A bound is judged on the mean across seeds. A difference is paired by seed, and is "
        "undecided while its interval includes zero.",
        pl.DataFrame(claims, schema=Claim._fields, orient="row"),
    )
    title = "Emergence of multilingualism, reproduced"
    return publish(out, title, [_method(sweeps, features), verdicts, *sections])


def _sweep(part: str, features: Path, out: Path, options: Options) -> Results:
    scenario = SCENARIOS.get(part, specialisation.scenario)
    games = options.games or int(scenario.games or 0)
    changes: dict[str, Any] = {"world.path": features, "games": games}
    conditions = dict(PAIRED)
    if part in SCENARIOS:
        conditions[NO_HEADS] = {"learner.community": "added"}
    else:
        changes["test_games"] = 10_000
    if part == "2-2-1":
        conditions["grounded"] = {"learner": Grounded(), "games": min(games, GROUNDED_GAMES)}
    if options.games:
        changes["test_games"] = min(games, int(changes.get("test_games", scenario.test_games)))
    return options.sweep(scenario.changed(changes), out / part, conditions=conditions)


def _interval(row: dict[str, Any], digits: int = 2) -> str:
    """A row of `means` or `differences` as "mean [low, high]"."""
    mean, low, high = (row[key] for key in ("mean", "low", "high"))
    if mean is None:
        return ""
    return f"{mean:,.{digits}f}" + (
        "" if low is None else f" [{low:,.{digits}f}, {high:,.{digits}f}]"
    )


def _mean(results: Results, condition: str, metric: str, **frame: Any) -> dict[str, Any]:
    return results.means(metric, **frame).filter(condition=condition).row(0, named=True)


def _conditions(results: Results) -> list[str]:
    return results.table()["condition"].unique(maintain_order=True).to_list()


def _method(sweeps: dict[str, Results], features: Path) -> Section:
    lengths = [f"{part}, {results.table()['games'][0]:,}" for part, results in sweeps.items()]
    seeds = next(iter(sweeps.values())).table()["seed"].n_unique()
    return Section(
        "Method",
        "The population referential game of Verma (2020), on VGG16 features of CIFAR-10 images "
        f"(Krizhevsky 2009) from {features.name}: 3 candidates of different classes and 5 tokens. "
        f"Training games: {'; '.join(lengths)}. Seeds: {seeds}, paired across conditions. Tables "
        "give the mean and its 95% interval. Tests use held-out images, and sample actions as in "
        "training. The loss is PPO with a bonus for using all tokens, and steps shrink with age.",
    )


def _multilingualism(part: str, results: Results) -> Iterator[Claim]:
    nearest = _nearest(results)
    for condition in (ALONE, ADVISED, NO_HEADS):
        where = f"{part}, {condition}"
        for claim, (metric, relation, bound) in BOUNDS.items():
            if condition == NO_HEADS and not metric.endswith("inter_travel"):
                continue
            found = _mean(results, condition, metric)
            holds = found["mean"] is not None and COMPARISONS[relation](found["mean"], bound)
            rule = f"{metric.partition('.')[2].replace('_', '-')} {relation} {bound}"
            yield Claim(claim, where, rule, _interval(found, 3), _verdict(holds))
        visits = nearest.filter(condition=condition)["nearest"]
        yield Claim(
            "The traveller speaks the local language",
            where,
            "nearest to it in each community of each seed",
            f"{visits.sum()} of {len(visits)}",
            _verdict(visits.all()),
        )


def _verdict(holds: bool) -> str:
    return "holds" if holds else "does not hold"


def _below_zero(gap: dict[str, Any]) -> str:
    if gap["low"] is None or gap["low"] <= 0 <= gap["high"]:
        return "undecided"
    return _verdict(gap["high"] < 0)


def _nearest(results: Results) -> pl.DataFrame:
    """For each community of each run, the traveller's divergence from it and from the next best."""
    divergence, local = pl.col("divergence"), pl.col("local")
    return (
        results.traveller_closeness()
        .group_by("condition", "seed", "community", maintain_order=True)
        .agg(here=divergence.filter(local).min(), elsewhere=divergence.filter(~local).min())
        .with_columns(nearest=pl.col("here") < pl.col("elsewhere"))
    )


def _languages(sweeps: dict[str, Results]) -> Iterator[Section]:
    success, table, bounded, closeness = [], [], [], []
    for part, results in sweeps.items():
        by_seed = _nearest(results).group_by("condition", "seed", maintain_order=True)
        nearest = by_seed.agg(pl.mean("here", "elsewhere"))
        for condition in _conditions(results):
            name = {"scenario": part, "condition": condition}
            success.append(
                name
                | {
                    "games": f"{_mean(results, condition, 'games')['mean']:,.0f}",
                    "success": _interval(_mean(results, condition, "test.success"), 3),
                    "chance": f"{_mean(results, condition, 'test.chance')['mean']:.3f}",
                    "words": _interval(_mean(results, condition, "test.inventory"), 1),
                }
            )
            if condition == "grounded":
                continue
            ours, shannon = dict(name), dict(name)
            published = PUBLISHED.get((part, condition), ("",) * len(METRICS))
            for metric, theirs in zip(METRICS, published, strict=True):
                heading, column = metric.replace("_", "-"), f"divergence.{metric}"
                ours[heading] = _interval(_mean(results, condition, column))
                ours[f"paper's {heading}"] = str(theirs)
                shannon[heading] = _interval(_mean(results, condition, f"{column}_js"), 3)
            table.append(ours)
            bounded.append(shannon)
            closeness.append(
                name
                | {
                    heading: _interval(_mean(results, condition, column, frame=nearest))
                    for heading, column in (("local", "here"), ("nearest other", "elsewhere"))
                }
            )
    yield Section(
        "Success on test images",
        "A speaker with no heads has the community added to its hidden layer instead. "
        "The grounded learner plays the same pairs and "
        "scenes, at an easier task: its speaker sees the distractors and may coin new words.",
        pl.DataFrame(success),
    )
    yield Section(
        "Table 1: divergences",
        "KL(p, q) + KL(q, p) in nats between distributions over classes and tokens, corrected for "
        "sampling. The paper does not say how it treats unused tokens, so compare the pattern and "
        "not the digits. Intra-travel compares the traveller's speech to different listeners of "
        "one community. It cannot tell them apart, so the true figure is 0.",
        pl.DataFrame(table),
    )
    text = "The same comparisons, in bits from 0 to 1."
    yield Section("Jensen-Shannon divergences", text, pl.DataFrame(bounded))
    part, results = next(iter(sweeps.items()))
    heads, added = (results.where(condition=name).runs()[0] for name in (ALONE, NO_HEADS))
    figures = [heads.plot_languages(), heads.plot_divergence(), added.plot_languages()]
    for figure, speaker in zip(figures, ("heads", "heads", NO_HEADS), strict=True):
        figure.suptitle(f"{part}, {speaker}", fontsize=10)
    yield Section(
        "The traveller",
        "The divergence from its speech in a community to the locals there, and to the nearest "
        "other community. The figures show the first seed, without advising.",
        pl.DataFrame(closeness),
        figures,
    )


def _times(results: Results) -> pl.DataFrame:
    return results.where(condition=list(PAIRED)).time_to(THRESHOLD, window=WINDOW, every=EVERY)


def _gap(results: Results, metric: str, frame: pl.DataFrame) -> dict[str, Any]:
    return results.differences(metric, ALONE, frame=frame).row(0, named=True)


def _faster(part: str, results: Results) -> Claim:
    gap = _gap(results, "game", _times(results))
    found, verdict = _interval(gap, 0), _below_zero(gap)
    if unknown := gap["unpaired"] + gap.get("censored", 0):
        found, verdict = f"{found} (never reached in {unknown} pairs)".strip(), "undecided"
    return Claim("Advising speeds up learning", part, "fewer games to 70%", found, verdict)


def _advising(sweeps: dict[str, Results]) -> Section:
    lines, figures = [], []
    for part, results in sweeps.items():
        times = _times(results)
        alone, advised = (_mean(results, name, "game", frame=times) for name in PAIRED)
        gap = _gap(results, "game", times)
        lines.append(
            {
                "scenario": part,
                ALONE: _interval(alone, 0),
                ADVISED: _interval(advised, 0),
                "difference": _interval(gap, 0),
                "change": f"{gap['mean'] / alone['mean']:+.0%}" if times["reached"].all() else "",
                "never reached": f"{(~times['reached']).sum()} of {times.height}",
            }
        )
        if part in SCENARIOS:
            figures.append(results.where(condition=list(PAIRED)).plot(WINDOW, metrics="success"))
            figures[-1].axes[0].set_title(part, fontsize=10)
    text = f"Games until success over the last {WINDOW:,} games first reaches {THRESHOLD:.0%}."
    return Section("Figure 2: advising", text, pl.DataFrame(lines), figures)


def _spreads(results: Results) -> pl.DataFrame:
    """Per run and phase: how far agents of one side differ in their success with one class."""
    success, game, played = pl.col("success"), pl.col("game"), pl.col("games_played")
    chance = (success * (1 - success) / (pl.col("games") - 1).clip(1)).mean()
    times = _times(results).select("condition", "seed", played, learnt=game.fill_null(played))
    windows = (
        results.class_curves(WINDOW)
        .group_by("condition", "seed", "game", "side", "class", maintain_order=True)
        .agg(excess=success.var() - chance)
        .join(times, on=["condition", "seed"], maintain_order="left")
    )
    phases = {"early": game <= pl.col("learnt").clip(WINDOW), "late": game > 0.8 * played}
    return (
        windows.group_by("condition", "seed", maintain_order=True)
        .agg(
            (100 * pl.col("excess").filter(during).mean().clip(0).sqrt()).alias(phase)
            for phase, during in phases.items()
        )
        .with_columns(fading=pl.col("late") - pl.col("early"))
    )


def _specialisation_claims(results: Results, spreads: pl.DataFrame) -> list[Claim]:
    findings = {
        ("Agents specialise early, and less later", "late minus early spread, no advising"): _mean(
            results, ALONE, "fading", frame=spreads
        ),
        ("Advising lessens specialisation", "smaller early spread"): _gap(
            results, "early", spreads
        ),
    }
    return [
        Claim(claim, "specialisation", rule, _interval(gap), _below_zero(gap))
        for (claim, rule), gap in findings.items()
    ]


def _specialisation(results: Results, spreads: pl.DataFrame) -> Section:
    lines = [
        {"condition": name}
        | {when: _interval(_mean(results, name, when, frame=spreads)) for when in ("early", "late")}
        for name in PAIRED
    ]
    first = results.where(seed=results.table()["seed"][0])
    name = "cat" if "cat" in first.class_success()["class"] else None
    return Section(
        "Figure 1: specialisation",
        "One community of 3 speakers and 3 listeners. The spread is the standard deviation between "
        f"agents of their success with one class, in points, in windows of {WINDOW:,} games, less "
        f"the variance due to sampling. Early is until that run reaches {THRESHOLD:.0%}; late is "
        "its last fifth. The figure shows the first seed.",
        pl.DataFrame(lines),
        [first.plot_class_success(name, WINDOW)],
    )
