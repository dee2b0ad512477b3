"""From a run's last game to its summary, and to the tables of its folder.

The summary needs no folder. An engine without one skips its evaluations, unless it is told to
`sim.evaluate_as(EvaluationMode(played=True))` before it plays.
"""

import io
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Learner
from sim.analysis.language.divergence import divergence_summary, labelled_games
from sim.analysis.reading.run_folder import RunFolder
from sim.engine.engine import Engine
from sim.folder import inside, replacing, write_json, write_table
from sim.games.evaluation import final_test
from sim.games.log import distinct
from sim.metrics.log import HeldLog, LogReader, read
from sim.metrics.scores import Scores, Speakers, closing_scores
from sim.metrics.settled import Onward, onward, planned_end
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation
from sim.worlds import Entities
from topology import Society


def reads_test(learner: Learner) -> bool:
    """Whether the learner adds to the summary from the test's stored games."""
    return learner.reports_divergence or overrides(learner, "summarise_test")


def going_on(sim: Simulation, log: LogReader, ended: str) -> tuple[int, Onward | None]:
    """The game up to which a run's scores and curves go, and how they go on if it has settled."""
    end = planned_end(log, sim.plan.games, sim.plan.duration) if ended == "settled" else log.end
    if end == log.end:
        return end, None
    changed = 0
    if sim.channels.changed:
        changes = sim.event_log.table("events").filter(kind="change-channel")
        changed = int(changes["game"].to_numpy().max(initial=0))
    return end, onward(log, changed, bool(sim.stage.catalogue.worlds))


def _training_scores(sim: Simulation, log: LogReader, ended: str) -> Scores:
    """The scores with which training ended."""
    (end, going), plan, society = going_on(sim, log, ended), sim.plan, sim.society
    if society.size == plan.founders and not society.ties_version:  # Nobody came or left.
        speakers = Speakers(sim.speaks, np.full(society.size, log.end))
    else:
        speakers = Speakers.of(sim.event_log.lives(society.agents()), log.end, end)
    return closing_scores(log, plan.window, plan.inventory_window, speakers, end - log.end, going)


def conclude(engine: Engine, ended: str, log: LogReader, graph: dict[str, Any]) -> dict[str, Any]:
    """Once the open games have ended, fire the last events, play the test and return the summary.

    `graph` has the statistics of the first graph.
    """
    sim = engine.sim
    engine.schedule.fire_at_end(out_of_time=not (ended == "stop" or sim.game >= sim.plan.games))
    sim.record()
    tests = final_test(sim, sim.plan.test_games)
    paths, worlds = engine.games.paths, sim.stage.catalogue.worlds
    summary = {
        "games": sim.game,
        "time": sim.last_start,
        "agents": sim.plan.founders,
        "engine": paths[0] if len(paths) == 1 else "mixed" if paths else None,
        "ended": ended,
        "train": _training_scores(sim, log, ended),
        **tests,
        "tested_on_seen_rows": bool(tests["test"]) and any(world.tests_seen for world in worlds),
        "graph": graph,
        "notices": [*notices(engine, worlds), *engine.unmet(), *_fragmentation(sim.society)],
    }
    if observed := sim.observe():
        summary["observed"] = observed
    if sim.learner.main_measures:
        summary["main_measures"] = ", ".join(sim.learner.main_measures)
    own, timed = sim.learner.summary(sim.state), engine.encounters.consensus()
    return summary | own | (timed if own.get("consensus_game") is None else {})


def notices(engine: Engine, worlds: Iterable[Entities]) -> tuple[str, ...]:
    """What was understood of the society and of these worlds, as lines for the user."""
    lines = [line for entities in worlds for line in entities.notices]
    if engine.scenario.world and not engine.sim.stage.in_use:
        lines.append("This learner plays without a world, so `world` is not used.")
    return tuple(dict.fromkeys([*lines, *engine.sim.society.notices, *engine.origin.changed_rules]))


def _fragmentation(society: Society) -> list[str]:
    """A notice, if the society ends with isolates or in several components."""
    isolates, components = society.lasting_fragments()
    if components < 2:
        return []
    return [
        "The run ended with agents whom no path joins, so success between neighbours does not "
        f"imply a shared language (components: {components:,}; isolates among them: {isolates:,})."
    ]


def write_results(engine: Engine, folder: Path, ended: str, graph: dict[str, Any]) -> None:
    """Let the open games end, `conclude`, and write the tables, and last of all the summary."""
    sim, words = engine.sim, engine.finish_log().words
    if engine.log.first:
        log = LogReader(folder, trusted=True)
    else:
        log = HeldLog(engine.log.between(0, sim.game), sim.learner.gauges)
    summary = conclude(engine, ended, log, graph)
    write_tables(folder, sim, words)
    if reads_test(sim.learner):
        tested = labelled_games(RunFolder(folder), "test") if summary["test"] else None
        if sim.learner.reports_divergence:
            summary["divergence"] = divergence_summary(tested)
        summary |= sim.learner.summarise_test(tested)
    write_json(folder / "summary.json", summary)


def write_tables(folder: Path, sim: Simulation, spoken: NDArray[np.int32]) -> None:
    """The agents, events, worlds and knowledge at the end. `spoken` has the log's words."""
    event_log, catalogue = sim.event_log, sim.stage.catalogue
    tables = {name: event_log.table(name) for name in ("events", "evaluations")}
    tables["agents"] = event_log.lives(sim.groups.with_names(sim.society.agents()))
    tables |= _places(sim.society, tables["agents"])
    tables |= {
        name: event_log.table(name) for name in ("moves", "observations") if event_log.count(name)
    }
    if sim.society.version:
        tables["graph_changes"] = event_log.table("graph_changes")
    if catalogue.worlds:
        tables |= {"sensors": catalogue.sensors_table(), "unsensed": sim.senses.unsensed()}
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, sync_folder=False)  # words.parquet does.
    for world in range(len(catalogue.worlds)):
        write_table(folder / "worlds" / f"{world}.parquet", catalogue.entities_table(world))
        for name, table in catalogue.worlds[world].tables.items():
            write_table(folder / "worlds" / f"{name}-{world}.parquet", table)
    fixed = np.arange(sim.learner.fixed_vocabulary or 0)
    names = set(tables["evaluations"]["table"])
    stored = (inside(folder, f"evaluations/{name}.parquet") for name in names)
    said = ["word", "reply"] if sim.learner.replies else ["word"]
    tested = [column for path in stored if path.exists() for column in read(path, said)]
    if (records := event_log.knowledge).games:
        records.write()
        games = pl.DataFrame({"game": records.games}).with_row_index("record")
        write_table(folder / "knowledge" / "records.parquet", games.cast({"record": pl.Int32}))
    words = distinct(spoken, fixed, records.words, *tested, *_write_knowledge(folder, sim))
    forms = pl.Series(sim.learner.forms(sim.state, words), dtype=pl.String)
    tokens = sim.learner.tokens(words)
    table = pl.DataFrame({"word": words, "form": forms})
    table = table.with_columns(fixed=len(fixed) > 0 or tokens is not None)
    if tokens is not None:
        table = table.with_columns(pl.Series("tokens", tokens, pl.List(pl.Int32)))
    write_table(folder / "words.parquet", table)


def _places(society: Society, agents: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The agents with `x` and `y`, their space, and each traveller's next move, if it has any."""
    if (homes := society.homes()) is None:
        return {}
    width, height = society.space.sides or (None, None)
    schema = {"kind": pl.String, "width": pl.Float64, "height": pl.Float64}
    tables = {
        "agents": agents.hstack(
            pl.DataFrame(homes[society.seat], ["x", "y"], orient="row").fill_nan(None)
        ),
        "space": pl.DataFrame([(society.space.kind, width, height)], schema, orient="row"),
    }
    if movement := society.movement:
        courses = pl.DataFrame(movement.courses[society.seat], ["x", "y", "dx", "dy"], orient="row")
        tables["courses"] = courses.with_columns(reach=movement.reach)
    if (journeys := society.journeys).travel:
        first = np.unique(society.seat, return_index=True)[1][journeys.seats].astype(np.int32)
        due = {"time": journeys.each["due"], "agent": first, "place": journeys.each["place"]}
        tables["next_moves"] = pl.DataFrame(due)
    return tables


def _write_knowledge(folder: Path, sim: Simulation) -> list[pl.Series]:
    """Write the learner's tables, and return the words in them.

    In a large population these dwarf the state itself, so only compressed parts are held.
    """
    words = []
    parts = defaultdict(list)
    for tables in sim.knowledge():
        for name, table in tables.items():
            if "word" in table.columns:
                words.append(table["word"].unique())
            table.write_parquet(part := io.BytesIO())
            parts[name].append(part.getvalue())
    for name, contents in parts.items():
        with replacing(folder / f"{name}.parquet", sync_folder=False) as draft:
            if len(contents) == 1:
                draft.write_bytes(contents[0])
            else:
                pl.scan_parquet(contents).sink_parquet(draft)
    return words
