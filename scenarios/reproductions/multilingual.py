"""Table 1 and Figures 1 and 2 of Verma (2020), on CIFAR-10 features, with each claim judged."""

import operator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from learning import Grounded
from scenarios.builtin import multilingual_2_2_1, multilingual_3_3_1, specialisation
from scenarios.reproductions import Estimate, Options, Reproduction
from sim import dataset
from sim.analysis import Results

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


def reproduce(out: Path, options: Options) -> Reproduction:
    found, parts, features = Reproduction(out, options), options.wanted(PARTS), dataset("cifar10")
    sweeps = {part: _sweep(found, part, features) for part in parts}
    if travelled := {part: results for part, results in sweeps.items() if part in SCENARIOS}:
        _languages(found, travelled)
    _advising(found, sweeps)
    if single := sweeps.get("specialisation"):
        _specialisation(found, single)
    lengths = [f"{part}, {results.table()['games'][0]:,}" for part, results in sweeps.items()]
    seeds = sweeps[parts[0]].table()["seed"].n_unique()
    return found.publish(
        "Emergence of multilingualism, reproduced",
        "The population referential game of Verma (2020), on VGG16 features of CIFAR-10 images "
        f"(Krizhevsky 2009) from {features.name}: 3 candidates of different classes and 5 tokens. "
        f"Training games: {'; '.join(lengths)}. Seeds: {seeds}, paired across conditions. Tables "
        "give the mean and its 95% interval. Tests use held-out images, and sample actions as in "
        "training. Every setting of training is the default of `Neural`.",
        "A bound is judged on the mean across seeds. A difference is paired by seed, and is "
        "undecided while its interval includes zero.",
    )


def _sweep(found: Reproduction, part: str, features: Path) -> Results:
    scenario, shortened = SCENARIOS.get(part, specialisation.scenario), found.options.games
    games = shortened or int(scenario.games or 0)
    tests = int(scenario.test_games) if part in SCENARIOS else 10_000
    changes = {"world.path": features, "games": games, "test_games": min(tests, shortened or tests)}
    conditions = dict(PAIRED)
    if part in SCENARIOS:
        conditions[NO_HEADS] = {"learner.community": "added"}
    if part == "2-2-1":
        conditions["grounded"] = {"learner": Grounded(), "games": min(games, GROUNDED_GAMES)}
    return found.sweep(part, scenario.changed(changes), conditions=conditions)


def _mean(results: Results, condition: str, metric: str, **frame: Any) -> Estimate:
    means = results.means(metric, **frame).filter(condition=condition)
    return Estimate(*means.select(Estimate._fields).row(0))


def _gain(results: Results, metric: str, frame: pl.DataFrame) -> tuple[Estimate, int]:
    """What advising changes, and in how many pairs of runs that is unknown."""
    gap = results.differences(metric, ALONE, frame=frame).row(0, named=True)
    return Estimate(gap["mean"], gap["low"], gap["high"]), gap["unpaired"] + gap.get("censored", 0)


def _nearest(results: Results) -> pl.DataFrame:
    """For each community of each run, the traveller's divergence from it and from the next best."""
    divergence, local = pl.col("divergence"), pl.col("local")
    return (
        results.traveller_closeness()
        .group_by("condition", "seed", "community", maintain_order=True)
        .agg(here=divergence.filter(local).min(), elsewhere=divergence.filter(~local).min())
        .with_columns(nearest=pl.col("here") < pl.col("elsewhere"))
    )


def _judge(found: Reproduction, part: str, results: Results, condition: str) -> None:
    """Judge the claims about the languages of one condition."""
    claim = partial(found.claim, where=f"{part}, {condition}")
    for claimed, (metric, relation, bound) in BOUNDS.items():
        if condition != NO_HEADS or metric.endswith("inter_travel"):
            ours = _mean(results, condition, metric)
            holds = ours.mean is not None and COMPARISONS[relation](ours.mean, bound)
            rule = f"{metric.partition('.')[2].replace('_', '-')} {relation} {bound}"
            claim(claimed, f"{ours:,.3f}", holds, rule=rule)
    visits = _nearest(results).filter(condition=condition)["nearest"]
    seen, rule = f"{visits.sum()} of {len(visits)}", "nearest to it in each community of each seed"
    claim("The traveller speaks the local language", seen, visits.all(), rule=rule)


def _languages(found: Reproduction, sweeps: dict[str, Results]) -> None:
    success, table, bounded, closeness = [], [], [], []
    for part, results in sweeps.items():
        by_seed = _nearest(results).group_by("condition", "seed", maintain_order=True)
        nearest = by_seed.agg(pl.mean("here", "elsewhere"))
        for condition in results.table()["condition"].unique(maintain_order=True):
            name = {"scenario": part, "condition": condition}
            mean = partial(_mean, results, condition)
            scores = {
                "games": f"{mean('games').mean:,.0f}",
                "success": f"{mean('test.success'):.3f}",
                "chance": f"{mean('test.chance').mean:.3f}",
                "words": f"{mean('test.inventory'):,.1f}",
            }
            success.append(name | scores)
            if condition == "grounded":
                continue
            _judge(found, part, results, condition)
            table.append(ours := dict(name))
            bounded.append(shannon := dict(name))
            published = PUBLISHED.get((part, condition), ("",) * len(METRICS))
            for metric, theirs in zip(METRICS, published, strict=True):
                heading, column = metric.replace("_", "-"), f"divergence.{metric}"
                ours |= {heading: f"{mean(column):.2f}", f"paper's {heading}": str(theirs)}
                shannon[heading] = f"{mean(f'{column}_js'):.3f}"
            here, other = (f"{mean(where, frame=nearest):.2f}" for where in ("here", "elsewhere"))
            closeness.append(name | {"local": here, "nearest other": other})
    found.show(
        "Success on test images",
        "A speaker with no heads has the community added to its hidden layer instead. "
        "The grounded learner plays the same pairs and "
        "scenes, at an easier task: its speaker sees the distractors and may coin new words.",
        pl.DataFrame(success),
    )
    found.show(
        "Table 1: divergences",
        "KL(p, q) + KL(q, p) in nats between distributions over classes and tokens, corrected for "
        "sampling. The paper does not say how it treats unused tokens, so compare the pattern and "
        "not the digits. Intra-travel compares the traveller's speech to different listeners of "
        "one community. It cannot tell them apart, so the true figure is 0.",
        pl.DataFrame(table),
    )
    text = "The same comparisons, in bits from 0 to 1."
    found.show("Jensen-Shannon divergences", text, pl.DataFrame(bounded))
    part, results = next(iter(sweeps.items()))
    heads, added = (results.where(condition=name).runs()[0] for name in (ALONE, NO_HEADS))
    figures = [heads.plot_languages(), heads.plot_divergence(), added.plot_languages()]
    for figure, speaker in zip(figures, ("heads", "heads", NO_HEADS), strict=True):
        figure.suptitle(f"{part}, {speaker}", fontsize=10)
    found.show(
        "The traveller",
        "The divergence from its speech in a community to the locals there, and to the nearest "
        "other community. The figures show the first seed, without advising.",
        pl.DataFrame(closeness),
        *figures,
    )


def _times(results: Results) -> pl.DataFrame:
    return results.where(condition=list(PAIRED)).time_to(THRESHOLD, window=WINDOW, every=EVERY)


def _advising(found: Reproduction, sweeps: dict[str, Results]) -> None:
    lines, figures = [], []
    for part, results in sweeps.items():
        times = _times(results)
        alone, advised = (_mean(results, name, "game", frame=times) for name in PAIRED)
        gap, unknown = _gain(results, "game", times)
        seen, holds = f"{gap:,.0f}", gap.has_sign(-1)
        if unknown:
            seen, holds = f"{seen} (never reached in {unknown} pairs)".strip(), None
        claim = "Advising speeds up learning"
        found.claim(claim, seen, holds, where=part, rule="fewer games to 70%")
        lines.append(
            {
                "scenario": part,
                ALONE: f"{alone:,.0f}",
                ADVISED: f"{advised:,.0f}",
                "difference": f"{gap:,.0f}",
                "change": f"{gap.mean / alone.mean:+.0%}" if times["reached"].all() else "",
                "never reached": f"{(~times['reached']).sum()} of {times.height}",
            }
        )
        if part in SCENARIOS:
            figures.append(results.where(condition=list(PAIRED)).plot(WINDOW, metrics="success"))
            figures[-1].axes[0].set_title(part, fontsize=10)
    text = f"Games until success over the last {WINDOW:,} games first reaches {THRESHOLD:.0%}."
    found.show("Figure 2: advising", text, pl.DataFrame(lines), *figures)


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


def _specialisation(found: Reproduction, results: Results) -> None:
    spreads = _spreads(results)
    mean = partial(_mean, results, frame=spreads)
    fading, (lessening, _) = mean(ALONE, "fading"), _gain(results, "early", spreads)
    for claim, rule, gap in (
        ("Agents specialise early, and less later", "late minus early spread, no advising", fading),
        ("Advising lessens specialisation", "smaller early spread", lessening),
    ):
        found.claim(claim, f"{gap:.2f}", gap.has_sign(-1), where="specialisation", rule=rule)
    lines = [
        {"condition": name} | {when: f"{mean(name, when):.2f}" for when in ("early", "late")}
        for name in PAIRED
    ]
    first = results.where(seed=results.table()["seed"][0])
    name = "cat" if "cat" in first.class_success()["class"] else None
    found.show(
        "Figure 1: specialisation",
        "One community of 3 speakers and 3 listeners. The spread is the standard deviation between "
        f"agents of their success with one class, in points, in windows of {WINDOW:,} games, less "
        f"the variance due to sampling. Early is until that run reaches {THRESHOLD:.0%}; late is "
        "its last fifth. The figure shows the first seed.",
        pl.DataFrame(lines),
        first.plot_class_success(name, WINDOW),
    )
