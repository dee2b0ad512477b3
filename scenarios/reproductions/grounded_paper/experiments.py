"""The sweeps behind the rows. They take the built-in scenarios, and share what they can."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from scenarios import builtin
from scenarios.reproductions import Options
from scenarios.reproductions.grounded_paper.rows import DEFECTS, METRICS, PARTS, ROWS, VARIANTS
from sim import Clevr, Evaluate, InputError, MissingData, Scenario, Sensors, Shapes, World
from sim.analysis import Results

GAMES = 1_000_000
AROUND_DEFECT = ("before the defect", "after the defect")
SCRIPTS = {"CoGenT": "cogent-b", "CLEVR then WINE": "continual"} | dict.fromkeys(VARIANTS, "clevr")


@dataclass
class Findings:
    """The runs of each condition that was played, and why each of the others was not."""

    games: int
    results: dict[str, Results] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    defects: Results | None = None
    """The defects together with their control."""
    sensors: dict[str, str] = field(default_factory=dict)
    """For each condition on CLEVR or CoGenT, where its sensors' readings come from."""

    def scores(self) -> pl.DataFrame:
        """One line for each row of the paper and each seed, with rates in per cent."""
        frames = [
            self.results[row.condition]
            .evaluations()
            .filter(name=row.evaluation)
            .select("seed", "game", *METRICS, "chance", row=pl.lit(name))
            for name, row in ROWS.items()
            if row.condition in self.results
        ]
        schema = dict.fromkeys(("seed", "game"), pl.Int64)
        numbers = dict.fromkeys((*METRICS, "chance"), pl.Float64)
        empty = pl.DataFrame(schema={**schema, **numbers, "row": pl.String})
        stacked = pl.concat([empty, *frames], how="vertical_relaxed")
        return stacked.with_columns(pl.col("success", "coherence", "chance") * 100)


def experiment(condition: str, games: int) -> Scenario:
    """A condition's built-in scenario, with its length, events and tests scaled to `games`."""
    name = "-".join(re.findall(r"[a-z0-9]+", condition.lower())).removesuffix("-literal")
    scenario = builtin.load(SCRIPTS.get(condition, name))
    tests = games // 10

    def scaled(count: Any) -> Any:
        return count and count * games // GAMES

    changes: dict[str, Any] = {
        "games": scaled(scenario.games),
        "test_games": scenario.test_games and tests,
        "events": [
            event.model_copy(
                update={"at_game": scaled(event.at_game)}
                | ({"games": tests} if isinstance(event, Evaluate) else {})
            )
            for event in scenario.events
        ],
    }
    if condition in DEFECTS:
        # Most of a recovery takes a few hundred games, so no window of training shows the dip.
        (defect,) = changes["events"]
        before, after = (Evaluate(at_game=defect.at_game, name=name) for name in AROUND_DEFECT)
        changes["events"] = [before, defect, after]
    if condition.endswith("(literal)"):
        sensors = scenario.sensors
        changes["sensors"] = Sensors(noise=sensors.noise * 100, shift=sensors.shift * 100)
    if condition in VARIANTS:
        if not isinstance(scenario.world, Clevr):
            raise MissingData("The data folder has no CLEVR pictures in clevr/images.")
        pictured = scenario.world.model_copy(update={"recombine": False})
        changes["world"] = pictured if "pictured" in condition else Shapes()
    return scenario.changed(changes)


def origin_of_sensors(world: World | None) -> str | None:
    """Say whether a CLEVR world's sensors are measured or simulated, and on how many pictures."""
    if isinstance(world, Shapes):
        return f"simulated on {world.scenes:,} generated scenes, without pictures"
    if isinstance(world, Clevr):
        return f"measured on {world.measurements()['scene'].n_unique():,} pictures"
    return None


def run_experiments(out: Path, options: Options) -> Findings:
    """Play each part that `options` asks for and that has its data, as sweeps in `out`."""
    findings = Findings(GAMES if options.games is None else options.games)
    if findings.games < 100:
        raise InputError(f"--games is {findings.games}: give 100 or more.")
    parts = _available(options, findings)

    def play(name: str, scenarios: dict[str, Scenario], parent: Path | None = None) -> Results:
        conditions = {
            condition: {
                key: getattr(scenario, key)
                for key in ("world", "sensors", "events", "games", "test_games")
            }
            for condition, scenario in scenarios.items()
        }
        # Only forks need their logs: the dips are measured with another window than the curves'.
        base = next(iter(scenarios.values())).changed({"keep_log": parent is not None})
        results = options.sweep(base, out / name, conditions=conditions, start_from=parent)
        findings.results |= {each: results.where(condition=each) for each in scenarios}
        for condition, scenario in scenarios.items():
            if origin := origin_of_sensors(scenario.world):
                findings.sensors[condition] = origin
        return results

    for part in ("wine", "credit", "variants", "cogent", "sensors", "perception", "literal"):
        if part in parts:
            play(part, parts[part])
    if "clevr" in parts:
        # The defects fork CLEVR at its half, and the continual runs fork it at its end.
        half = parts["clevr"]["CLEVR"].changed({"games": findings.games // 2, "test_games": 0})
        burn_in = options.sweep(half, out / "burn-in")
        clevr = play("clevr", parts["clevr"] | parts.get("defects", {}), burn_in.folder)
        findings.defects = clevr if "defects" in parts else None
        if "continual" in parts:
            play("continual", parts["continual"], clevr.folder)
    return findings


def _available(options: Options, findings: Findings) -> dict[str, dict[str, Scenario]]:
    """The scenarios of each part that is asked for and has its data, by condition."""
    wanted = {part for part in PARTS if options.wants(part, PARTS)}
    if wanted & {"defects", "perception", "literal", "continual", "variants"}:
        wanted.add("clevr")
    parts = {}
    for part in PARTS:
        conditions = dict.fromkeys(row.condition for row in ROWS.values() if row.part == part)
        if part not in wanted:
            findings.skipped |= dict.fromkeys(conditions, "left out by --only.")
            continue
        try:
            parts[part] = {each: experiment(each, findings.games) for each in conditions}
        except MissingData as error:
            findings.skipped |= dict.fromkeys(conditions, str(error))
    return parts
