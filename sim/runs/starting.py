"""Starting, resuming, extending and forking runs."""

import functools
import itertools
import time
from collections.abc import Callable, Mapping
from math import inf
from pathlib import Path
from typing import Any, Literal

from sim.analysis import Results
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.folder import read_json
from sim.runs.branching import branch, last_state, require_history, rewind
from sim.runs.checkpoints import fork_point, read_checkpoint
from sim.runs.manifest import (
    LENGTH,
    fingerprint,
    is_unused,
    locked,
    read_manifest,
    refuse_stale,
    refuse_used,
    stored_scenario,
    stored_world,
    write_inputs,
    write_manifest,
)
from sim.runs.session import Progress, Session, notices
from sim.runs.tables import write_beginning
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import describe
from sim.state.origin import Origin

Watcher = Callable[[Progress], None] | None
FORKABLE = (*LENGTH, "events", "channel", "seed", "stop", "test_games", "engine", "keep_log")


def run(
    scenario: Scenario,
    out: Path | str | None = None,
    *,
    report: bool = True,
    progress: Watcher = None,
) -> Results:
    """Play a scenario from its start, and write its log and results into a new folder.

    Args:
        scenario: What to play.
        out: The folder, which must be new or empty. By default, a fresh one under `runs/`.
        report: Whether to write `report.html` too.
        progress: A function that is given a `Progress` about ten times a second.

    Raises:
        InputError: A setting or input file cannot be used. Nothing has been written.
        Interrupted: Ctrl-C or SIGTERM stopped the run. `resume` continues it.

    Example:
        results = run(Scenario(learner=Naming(), games=50_000), "runs/naming")
    """
    if out is not None:
        refuse_used(Path(out))
    prepared = _Prepared(scenario, scenario.seed)
    folder = _fresh_folder() if out is None else Path(out)
    with locked(folder):
        refuse_used(folder)
        write_manifest(folder, scenario, scenario.seed)
        prepared.play(folder, progress)
    return _results(folder, report)


def resume(
    folder: Path | str,
    scenario: Scenario | None = None,
    *,
    games: int | str | None = None,
    duration: float | None = None,
    report: bool = True,
    progress: Watcher = None,
) -> Results:
    """Continue a stopped run from its last checkpoint, or extend a finished one.

    The result is the same as if the run had never stopped.

    Args:
        folder: The run's folder.
        scenario: The run's scenario. It is needed only if the run uses your own classes or
            functions, since a folder never runs code.
        games: A new length in games, counted from the start of the run.
        duration: A new length in time, counted from the start of the run.
        report: Whether to write `report.html` too.
        progress: As for `run`.

    Example:
        results = resume("runs/naming", games=200_000)
    """
    folder = Path(folder)
    read_manifest(folder)
    with locked(folder):
        manifest = read_manifest(folder)
        scenario = scenario or stored_scenario(folder)
        lengths = {name: manifest["scenario"][name] for name in LENGTH}
        if games is not None or duration is not None:
            lengths = {"games": games, "duration": duration}
        elif _is_longer(scenario, lengths, folder):
            lengths = {}
        scenario = scenario.changed(lengths)
        refuse_stale(folder, manifest, scenario)
        if not _is_finished(folder, manifest, scenario):
            _continue(folder, manifest, scenario, progress)
    return _results(folder, report)


def fork(
    parent: Path | str,
    out: Path | str,
    changes: Mapping[str, Any] | None = None,
    *,
    scenario: Scenario | None = None,
    report: bool = True,
    progress: Watcher = None,
) -> Results:
    """Continue a run's last saved state in a new folder, with other settings.

    Args:
        parent: The folder of the run to continue. It is only read.
        out: A new or empty folder for the fork.
        changes: New settings by dotted key. A fork can change the length, `events`, `channel`,
            `seed`, `stop`, `test_games`, `engine` and `keep_log`. Lengths and the moments of events
            count from the parent's start.
        scenario: The parent's scenario, needed only if it uses your own classes or functions.
        report: Whether to write `report.html` too.
        progress: As for `run`.

    Example:
        fork("runs/naming", "runs/lossy", {"games": 100_000, "channel.loss": 0.2})
    """
    parent, folder = Path(parent), Path(out)
    refuse_used(folder)
    scenario = scenario or stored_scenario(parent)
    changes = dict(changes or {})
    if changes.keys() & set(LENGTH):
        # As in `resume`. The parent's other limit has been reached, and would end the fork at once.
        changes = dict.fromkeys(LENGTH) | changes
    _fork(parent, folder, scenario.changed(changes), progress)
    return _results(folder, report)


def check(scenario: Scenario) -> tuple[str, ...]:
    """Refuse bad input as `run` would, without playing or writing anything.

    Returns:
        Lines that say how the scenario's input was understood.

    Example:
        print(*check(scenario), sep="\\n")
    """
    engine = Engine(scenario)
    engine.start()
    return notices(engine, engine.sim.stage.loaded)


def status(
    scenario: Scenario, folder: Path, *, parent: Path | None = None
) -> Literal["new", "unfinished", "finished"]:
    """Say how far a folder is with a scenario. A folder that holds anything else is refused.

    Args:
        scenario: What the folder should be a run of.
        folder: The run's folder, which need not exist.
        parent: The run that it should be a fork of, if any.

    Example:
        status(scenario, Path("runs/naming")) == "finished"
    """
    if is_unused(folder):
        if parent is not None:
            _lineage(parent, scenario)
        return "new"
    if not (folder / "scenario.json").exists():
        refuse_used(folder)
    manifest = read_manifest(folder)
    refuse_stale(folder, manifest, scenario)
    stored = manifest["parent"] or {}
    wanted = _lineage(parent, scenario) if parent else {}
    if any(stored.get(key) != wanted.get(key) for key in ("game", "fingerprint")):
        raise InputError(f"{folder} started from another saved state. Use a new folder.")
    if _is_finished(folder, manifest, scenario):
        return "finished"
    if (folder / "summary.json").exists():
        summary = read_json(folder / "summary.json")
        _refuse_shorter(folder, scenario, summary["games"], summary["time"], summary["agents"])
    return "unfinished"


def complete(
    scenario: Scenario, folder: Path, *, parent: Path | None = None, progress: Watcher = None
) -> None:
    """Start, resume or extend a run as needed, so that the folder holds it finished.

    It writes no report. `scenario`, `folder` and `parent` are as for `status`, and `progress` as
    for `run`.

    Example:
        complete(scenario, Path("runs/naming"))
    """
    state = status(scenario, folder, parent=parent)
    if state == "unfinished":
        with locked(folder):
            manifest = read_manifest(folder)
            if not _is_finished(folder, manifest, scenario):
                _continue(folder, manifest, scenario, progress)
    elif state == "new" and parent:
        _fork(parent, folder, scenario, progress)
    elif state == "new":
        run(scenario, folder, report=False, progress=progress)


class _Prepared:
    """A simulation that has passed every check, before anything is written."""

    def __init__(
        self,
        scenario: Scenario,
        origin_seed: int,
        source: Path | None = None,
        saved: dict[str, Any] | None = None,
    ) -> None:
        describe(scenario)
        self.engine = engine = Engine(scenario, Origin(origin_seed))
        sim = engine.sim
        self.graph = sim.society.statistics(sim.origin.generator("statistics"))
        self.edges = sim.society.edges()
        if source and saved:
            counters = saved["counters"]
            _refuse_shorter(source, scenario, counters["game"], counters["time"], sim.plan.founders)
            require_history(source, saved)
            engine.restore(saved, functools.partial(stored_world, source))
        else:
            engine.start()

    def play(self, folder: Path, progress: Watcher) -> None:
        engine = self.engine
        engine.store_in(folder)
        write_inputs(folder, engine.scenario)
        write_beginning(folder, engine.sim.society.communities, self.edges)
        Session(engine, folder, progress).play(self.graph)


def _continue(
    folder: Path, manifest: dict[str, Any], scenario: Scenario, progress: Watcher
) -> None:
    if manifest["parent"] and last_state(folder) is None:
        _branch_again(folder, manifest["parent"], scenario)
    last = last_state(folder)
    kept = read_checkpoint(last) if last else None
    prepared = _Prepared(scenario, manifest["origin_seed"], folder, kept)
    rewind(folder, kept)
    del kept  # A large state would otherwise be held twice for the whole run.
    write_manifest(folder, scenario, manifest["origin_seed"], continuing=manifest)
    prepared.play(folder, progress)


def _branch_again(folder: Path, parent: dict[str, Any], scenario: Scenario) -> None:
    """Start a fork that has no state over, from its parent."""
    source = Path(parent["folder"])
    state = _parent_state(source)
    if _lineage(source, scenario, state) != parent:
        raise InputError(f"{source} has moved on since {folder} was forked. Fork it again.")
    with state.open("rb") as held:
        saved = read_checkpoint(state)
        require_history(source, saved)
        rewind(folder, None)
        branch(source, saved, held, folder)


def _fork(parent: Path, folder: Path, scenario: Scenario, progress: Watcher) -> None:
    manifest, state = read_manifest(parent), _parent_state(parent)
    # Held open, because a parent that is still running deletes its older checkpoints.
    with state.open("rb") as held:
        saved = read_checkpoint(state)
        lineage = _lineage(parent, scenario, state)
        prepared = _Prepared(scenario, manifest["origin_seed"], parent, saved)
        with locked(folder):
            refuse_used(folder)
            inherited = {key: manifest[key] for key in ("checksums", "first_format")}
            inherited["parent"] = lineage
            write_manifest(folder, scenario, manifest["origin_seed"], continuing=inherited)
            branch(parent, saved, held, folder)
            del saved
            prepared.play(folder, progress)


def _parent_state(parent: Path) -> Path:
    read_manifest(parent)
    if (state := last_state(parent)) is None:
        raise InputError(f"{parent} has no saved state yet. Resume it first.")
    return state


def _lineage(parent: Path, scenario: Scenario, state: Path | None = None) -> dict[str, Any]:
    """What a fork's manifest says of its parent. Refuses changes that a fork cannot make."""
    manifest, state = read_manifest(parent), state or _parent_state(parent)
    # The fork may come from another script: the code that it shares has checksums of its own.
    shared = manifest | {"script": None} if scenario.script else manifest
    try:
        refuse_stale(parent, shared, scenario, free=FORKABLE)
    except InputError as error:
        raise InputError(f"{error} A fork can change only: {', '.join(FORKABLE)}.") from None
    if scenario.keep_log and not manifest["scenario"]["keep_log"]:
        raise InputError(f"keep_log: {parent} did not keep its log, so a fork of it cannot.")
    game = manifest["parent"]["game"] if state == fork_point(parent) else int(state.stem)
    return {"folder": str(parent.resolve()), "game": game, "fingerprint": fingerprint(manifest)}


def _is_longer(scenario: Scenario, lengths: dict[str, Any], folder: Path) -> bool:
    """Whether a script that is passed again asks for more than the folder, which it then gets."""
    old, new = lengths["games"], scenario.games
    if old and new and old != new:
        summary = folder / "summary.json"
        agents = (
            read_json(summary)["agents"] if summary.exists() else Engine(scenario).sim.plan.founders
        )
        if in_games(new, agents) > in_games(old, agents):
            return True
    return (scenario.duration or 0) > (lengths["duration"] or inf)


def _is_finished(folder: Path, manifest: dict[str, Any], scenario: Scenario) -> bool:
    same_length = all(manifest["scenario"][name] == getattr(scenario, name) for name in LENGTH)
    return same_length and (folder / "summary.json").exists()


def _refuse_shorter(folder: Path, scenario: Scenario, games: int, now: float, agents: int) -> None:
    if scenario.games is not None and in_games(scenario.games, agents) < games:
        raise InputError(
            f"games: {folder} has already played {games:,}. Give the whole length, from the start."
        )
    if scenario.duration is not None and scenario.duration <= now:
        raise InputError(
            f"duration: {folder} is already at time {now:,.1f}. Give the whole length."
        )


def _fresh_folder() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = Path("runs", stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"Cannot make {folder}: {error.strerror}. Give `--out`.") from error
        break
    return folder


def _results(folder: Path, report: bool) -> Results:
    results = Results(folder)
    if report:
        results.report()
    return results
