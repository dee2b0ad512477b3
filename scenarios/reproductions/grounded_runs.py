"""Tables 2 to 7: what the paper measured, and the sweeps that answer each of its rows."""

import re
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from scenarios import builtin
from scenarios.reproductions import Options, Reproduction
from sim import Clevr, Evaluate, InputError, MissingData, Scenario, Sensors, Shapes, argument
from sim.analysis import Results

METRICS = ("success", "coherence", "inventory")
PUBLISHED = {
    "CLEVR": ("99.65 ± 0.13", "93.86 ± 1.09", "46.72 ± 2.45"),
    "WINE": ("99.74 ± 0.15", "88.67 ± 1.92", "52.67 ± 2.93"),
    "CREDIT": ("99.67 ± 0.13", "87.72 ± 2.50", "51.43 ± 2.49"),
    "CoGenT A": ("99.63 ± 0.12", "93.50 ± 1.96", "47.63 ± 3.40"),
    "CoGenT B": ("99.62 ± 0.12", "93.51 ± 1.83", "47.58 ± 3.59"),
    "HOM-19": ("99.66 ± 0.12", "93.75 ± 1.26", "46.34 ± 3.62"),
    "HET-19": ("98.47 ± 1.33", "89.73 ± 3.62", "48.25 ± 2.68"),
    "HOM-10": ("99.60 ± 0.42", "92.82 ± 2.93", "47.33 ± 6.35"),
    "HET-10": ("85.55 ± 9.54", "59.00 ± 14.54", "52.68 ± 8.23"),
    "DEF-1": ("98.31 ± 1.67", "90.15 ± 2.99", "47.05 ± 3.82"),
    "DEF-10": ("89.95 ± 4.28", "66.61 ± 7.55", "47.72 ± 3.20"),
    "SHIFT-0.1": ("99.62 ± 0.13", "93.48 ± 2.02", "46.82 ± 1.60"),
    "SHIFT-1": ("99.61 ± 0.14", "93.73 ± 1.44", "46.16 ± 4.01"),
    "NOISE-0.1": ("98.40 ± 0.63", "82.65 ± 3.07", "47.72 ± 2.28"),
    "NOISE-1": ("87.04 ± 2.44", "46.58 ± 1.27", "49.00 ± 6.38"),
    "CLEVR before WINE": ("99.61 ± 0.11", "93.75 ± 1.85", "46.41 ± 2.67"),
    "CLEVR-WINE": ("99.72 ± 0.20", "88.13 ± 2.34", "52.40 ± 2.49"),
    "CLEVR-CONT": ("99.60 ± 0.14", "93.72 ± 1.83", "46.36 ± 2.34"),
}
"""Mean ± 2 sd over 10 runs: success in %, coherence in %, and words."""

DEFECTS = ("DEF-1", "DEF-1 (half)", "DEF-10", "DEF-10 (half)")
PERCEPTION = ("SHIFT-0.1", "SHIFT-1", "NOISE-0.1", "NOISE-1")
VARIANTS = ("CLEVR (pictured scenes)", "CLEVR (simulated)")
CONTINUAL, AROUND_DEFECT = "CLEVR then WINE", ("before the defect", "after the defect")
PARTS = {
    "clevr": ["CLEVR"],
    "variants": VARIANTS,
    "wine": ["WINE"],
    "credit": ["CREDIT"],
    "cogent": ["CoGenT"],
    "sensors": ["HOM-19", "HET-19", "HOM-10", "HET-10"],
    "defects": DEFECTS,
    "perception": PERCEPTION,
    "literal": [f"{name} (literal)" for name in PERCEPTION],
    "continual": [CONTINUAL],
}
"""The conditions of each part."""
ROWS = {
    **{name: (name, "test") for conditions in PARTS.values() for name in conditions},
    **{f"{name} {when}": (name, when) for name in DEFECTS for when in AROUND_DEFECT},
    **{name: (CONTINUAL, name) for name in ("WINE-UNSEEN", "CLEVR-WINE", "CLEVR-CONT")},
    "CLEVR before WINE": (CONTINUAL, "CLEVR"),
    "CoGenT A": ("CoGenT", "test"),
    "CoGenT B": ("CoGenT", "CoGenT B"),
}
"""The condition and the evaluation that answer each row."""
TABLES = {
    "Table 2: three data sets": (
        "WINE's file holds duplicates, and the test leaves out rows that repeat a training row.",
        ("CLEVR", "WINE", "CREDIT"),
    ),
    "Table 3: unseen combinations": (
        "Each population is trained with the colours of A, and tested on A and on B.",
        ("CoGenT A", "CoGenT B"),
    ),
    "Table 4: different sensors": (
        "Agents share one random subset of the 20 sensors (HOM), or have one each (HET).",
        ("HOM-19", "HET-19", "HOM-10", "HET-10"),
    ),
    "Table 5: sensor defects": (
        "Halfway, all agents lose sensors, as the paper's text says, or half of them do, as the "
        "authors' run sheets say. The paper has one row for both. Only the first leaves "
        "the population with as few sensors as HET-10 has.",
        ("DEF-1", "DEF-1 (half)", "HET-19", "DEF-10", "DEF-10 (half)", "HET-10"),
    ),
    "Table 6: shift and noise": (
        "The paper's 0.1 and 1 are read as percentages of a sensor's range, as in the authors' run "
        "sheets: standard deviations of 0.001 and 0.01. The literal rows use 0.1 and 1.",
        ("CLEVR", *(name + kind for name in PERCEPTION for kind in ("", " (literal)"))),
    ),
    "Table 7: continual learning": (
        "The CLEVR populations go on to WINE. WINE-UNSEEN tests them on it before they learn it, "
        "and CLEVR-CONT tests them on CLEVR afterwards.",
        ("CLEVR before WINE", "WINE-UNSEEN", "CLEVR-WINE", "CLEVR-CONT"),
    ),
    "CLEVR in other forms": (
        "The pictured scenes are those of the pictures themselves, not recombined.",
        ("CLEVR", *VARIANTS),
    ),
}
"""By title: a note on our method, and the names of the rows."""
GAMES = 1_000_000
SCRIPTS = {"CoGenT": "cogent-b", CONTINUAL: "continual"} | dict.fromkeys(VARIANTS, "clevr")


class Findings(Reproduction):
    """The runs of each condition that is asked for and has its data, and why others have none."""

    def __init__(self, out: Path, options: Options) -> None:
        """Play the built-in scenarios, in sweeps that share what they can."""
        super().__init__(out, options)
        self.games = GAMES if options.games is None else options.games
        if self.games < 100:
            raise InputError(f"{argument('games')} is {self.games}: give 100 or more.")
        self.results: dict[str, Results] = {}
        self.skipped: dict[str, str] = {}
        self.scores: dict[str, pl.DataFrame] = {}
        """For each row, its evaluation in the order of the seeds, with rates in per cent."""
        self._origins: dict[str, str] = {}
        self.defects: Results | None = None
        """The defects together with their control."""
        parts = self._available()
        for part in ("wine", "credit", "variants", "cogent", "sensors", "perception", "literal"):
            if part in parts:
                self._play(part, parts[part])
        if "clevr" in parts:
            # The defects fork CLEVR at its half, and the continual runs fork it at its end.
            half = parts["clevr"]["CLEVR"].changed({"games": self.games // 2, "test_games": 0})
            burn_in = self.sweep("burn-in", half)
            clevr = self._play("clevr", parts["clevr"] | parts.get("defects", {}), burn_in.folder)
            self.defects = clevr if "defects" in parts else None
            if "continual" in parts:
                self._play("continual", parts["continual"], clevr.folder)

    def _available(self) -> dict[str, dict[str, Scenario]]:
        """The scenarios of each part that is asked for and has its data, by condition."""
        wanted, parts = set(self.options.wanted(PARTS)), {}
        if wanted & {"defects", "perception", "literal", "continual", "variants"}:
            wanted.add("clevr")
        for part, conditions in PARTS.items():
            try:
                if part not in wanted:
                    raise MissingData(f"left out by {argument('only')}.")
                parts[part] = {each: experiment(each, self.games) for each in conditions}
            except MissingData as reason:
                self.skipped |= dict.fromkeys(conditions, str(reason))
        return parts

    def _play(self, name: str, runs: dict[str, Scenario], parent: Path | None = None) -> Results:
        keys = ("world", "sensors", "events", "games", "test_games")
        conditions = {each: {key: getattr(runs[each], key) for key in keys} for each in runs}
        # Only forks need their logs: the dips are measured with another window than the curves'.
        base = next(iter(runs.values())).changed({"keep_log": parent is not None})
        results = self.sweep(name, base, conditions=conditions, start_from=parent)
        for condition, scenario in runs.items():
            self.results[condition] = results.where(condition=condition)
            self._origins[condition] = _origin(condition, scenario.world)
        tests = results.evaluations().with_columns(pl.col("success", "coherence", "chance") * 100)
        for row, (condition, evaluation) in ROWS.items():
            if condition in runs:
                self.scores[row] = tests.filter(condition=condition, name=evaluation).sort("seed")
        return results

    def origins(self, *conditions: str) -> str:
        """A sentence for each origin of these conditions' sensors, on CLEVR or CoGenT."""
        return " ".join(filter(None, dict.fromkeys(map(self._origins.get, conditions))))

    def marked(self, chart: Figure, condition: str) -> Figure:
        """A figure gets copied without its page, so it says itself where its sensors come from."""
        origin = self.origins(condition) or f"{condition}."
        chart.supxlabel(f"{origin} {chart.get_supxlabel()}".rstrip(), fontsize=8)
        return chart


def _origin(condition: str, world: object) -> str:
    name = condition if condition in ("CoGenT", *VARIANTS) else "CLEVR"
    if isinstance(world, Shapes):
        return f"{name}: sensors simulated on {world.scenes:,} generated scenes, without pictures."
    if isinstance(world, Clevr):
        return f"{name}: sensors measured on {world.measurements()['scene'].n_unique():,} pictures."
    return ""


def experiment(condition: str, games: int) -> Scenario:
    """A condition's built-in scenario, with its length, events and tests scaled to `games`."""
    name = "-".join(re.findall(r"[a-z0-9]+", condition.lower())).removesuffix("-literal")
    scenario = builtin.load(SCRIPTS.get(condition, name))
    tests, events = games // 10, []
    for event in scenario.events:
        scaled: dict[str, Any] = {"games": tests} if isinstance(event, Evaluate) else {}
        if isinstance(event.at_game, int):
            scaled["at_game"] = event.at_game * games // GAMES
        events.append(event.model_copy(update=scaled))
    if condition in DEFECTS:
        # Most of a recovery takes a few hundred games, so no window of training shows the dip.
        (defect,) = events
        before, after = (Evaluate(at_game=defect.at_game, name=name) for name in AROUND_DEFECT)
        events = [before, defect, after]
    length, test_games = int(scenario.games or 0) * games // GAMES, scenario.test_games and tests
    changes: dict[str, Any] = {"games": length, "test_games": test_games, "events": events}
    if condition.endswith("(literal)"):
        sensors = scenario.sensors
        changes["sensors"] = Sensors(noise=sensors.noise * 100, shift=sensors.shift * 100)
    if condition in VARIANTS:
        if not isinstance(scenario.world, Clevr):
            raise MissingData("The data folder has no CLEVR pictures in clevr/images.")
        pictured = scenario.world.model_copy(update={"recombine": False})
        changes["world"] = pictured if "pictured" in condition else Shapes()
    return scenario.changed(changes)
