"""Starting, resuming, extending and forking runs."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from math import inf
from pathlib import Path
from typing import Any, Literal

from sim.analysis import Results
from sim.engine.engine import Engine
from sim.folder import read_json
from sim.progress import Progress
from sim.runs.checkpoints import last_state
from sim.runs.folders import locked, refuse_used
from sim.runs.manifest import LENGTH, read_manifest
from sim.runs.playing import building, opened
from sim.runs.progress_bar import ProgressBar, watcher
from sim.runs.session import Session
from sim.runs.stored_origin import StoredOrigin
from sim.runs.stored_run import StoredRun, as_played
from sim.runs.summary import notices
from sim.scenario import Scenario
from sim.settings.counts import in_games

Watcher = Callable[[Progress], None] | None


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
        progress: A function that is given a `Progress` about ten times a second. Without
            one, a terminal or a notebook shows a progress bar.

    Raises:
        InputError: A setting or input file cannot be used. Nothing has been written.
        Interrupted: Ctrl-C, SIGTERM or SIGHUP stopped the run. `resume` continues it.

    Example:
        results = run(Scenario(learner=Naming(), games=50_000), "runs/naming")
    """
    return play_opened(opened(scenario, out), report, progress)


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
        scenario = as_played(folder, manifest, scenario)
        lengths = {name: manifest["scenario"][name] for name in LENGTH}
        if games is not None or duration is not None:
            lengths = {"games": games, "duration": duration}
        elif _is_longer(scenario, lengths, folder):
            lengths = {}
        own = StoredRun.open(folder, scenario.changed(lengths))
        if own.finished:
            read_json(folder / "summary.json")  # Refuses a damaged one.
            return _results(folder, report)
        return play_opened(opened(own.scenario, folder, own=own), report, progress)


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
    scenario = as_played(parent, read_manifest(parent), scenario)
    changes = dict(changes or {})
    if changes.keys() & set(LENGTH):
        # As in `resume`. The parent's other limit has been reached, and would end the fork at once.
        changes = dict.fromkeys(LENGTH) | changes
    return play_opened(opened(scenario.changed(changes), folder, parent), report, progress)


def check(scenario: Scenario, *, parent: Path | str | None = None) -> tuple[str, ...]:
    """Refuse bad input as `run` would, without playing or writing anything.

    Args:
        scenario: What would be played.
        parent: The folder of the run that it would be a fork of, if any.

    Returns:
        Lines that say how the scenario's input was understood.

    Example:
        print(*check(scenario), sep="\\n")
    """
    source = None if parent is None else StoredRun.to_fork(Path(parent), scenario)
    with building(scenario):
        if source:
            engine = source.restore(last_state(source.folder)).engine
        else:
            scenario.require_start()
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
    own = StoredRun.find(folder, scenario, parent)
    return "new" if own is None else "finished" if own.finished else "unfinished"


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
            if not (own := StoredRun.open(folder, scenario)).finished:
                play_opened(opened(scenario, folder, own=own), False, progress)
    elif state == "new":
        play_opened(opened(scenario, folder, parent), False, progress)


def play_opened(
    opening: AbstractContextManager[Session], report: bool, progress: Watcher
) -> Results:
    """Play a run that `opened` makes ready."""
    with opening as session, ExitStack() as stack:
        watchers = [stack.enter_context(watcher(progress, ProgressBar.of_run))]
        if report:
            from sim.analysis.report.live_page import LiveRunReport

            watchers.append(stack.enter_context(LiveRunReport(session.folder)).update)
        session.play(*watchers)
        return _results(session.folder, report)


def _is_longer(scenario: Scenario, lengths: dict[str, Any], folder: Path) -> bool:
    """Whether a script that is passed again asks for more than the folder, which it then gets."""
    old, new = lengths["games"], scenario.games
    if old and new and old != new:
        agents = _founders(scenario, folder) if isinstance(old, str) or isinstance(new, str) else 0
        if in_games(new, agents) > in_games(old, agents):
            return True
    return (scenario.duration or 0) > (lengths["duration"] or inf)


def _founders(scenario: Scenario, folder: Path) -> int:
    if (summary := folder / "summary.json").exists():
        return int(read_json(summary)["agents"])
    return StoredOrigin(folder, read_manifest(folder)).society(scenario.topology).size


def _results(folder: Path, report: bool) -> Results:
    results = Results(folder)
    if report:
        results.report()
    return results
