"""Starting, resuming, extending and forking runs."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from math import inf
from pathlib import Path
from typing import Any, Literal

from sim.analysis import Results
from sim.core.answers import remembering
from sim.core.dependencies import Dependencies, dependencies, edited_since_import, running_code
from sim.core.survey import code_in
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.folder import read_json
from sim.progress import RunNote
from sim.runs.checkpoints import last_state
from sim.runs.ending import notices
from sim.runs.folders import fresh_folder, locked, refuse_used, rewind
from sim.runs.manifest import (
    LENGTH,
    differing,
    installed,
    lengths_of,
    new_manifest,
    read_manifest,
    write_manifest,
)
from sim.runs.session import Session, Watcher
from sim.runs.stored_origin import StoredOrigin
from sim.runs.stored_run import StoredRun, as_played, at_start, write_inputs
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import describe

INHERITED = ("first_format", "origin_seed", "played_by", "checksums", "renamed", "ancestor")
TORCH_MEMORY = re.compile("(allocate|out of) memory")
"""torch has no MemoryError, on the processor or on a GPU."""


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
    return play(scenario, out, report=report, progress=progress)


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
    manifest = read_manifest(folder := Path(folder))
    scenario = as_played(folder, manifest, scenario)
    if games is not None or duration is not None:
        scenario = scenario.changed({"games": games, "duration": duration})
    elif not _is_longer(scenario, folder, manifest):
        scenario = scenario.changed(lengths_of(manifest))
    with locked(folder):  # Else the report could replace the page of a process that extends it.
        if StoredRun.open(folder, scenario).finished:
            read_json(folder / "summary.json")  # Refuses a damaged one.
            return results_of(folder, report)
    return play(scenario, folder, resuming=True, report=report, progress=progress)


def _is_longer(scenario: Scenario, folder: Path, manifest: dict[str, Any]) -> bool:
    """Whether a script that is passed again asks for more than the folder, which it then gets."""
    old, new, agents = manifest["scenario"]["games"], scenario.games, 0
    if old and new and old != new:
        if (summary := folder / "summary.json").exists():
            agents = read_json(summary)["agents"]
        elif isinstance(old, str) or isinstance(new, str):
            agents = StoredOrigin.of(folder, manifest).society(scenario.topology).size
        if in_games(new, agents) > in_games(old, agents):
            return True
    return (scenario.duration or 0) > (manifest["scenario"]["duration"] or inf)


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
    return play(scenario.changed(changes), folder, parent, report=report, progress=progress)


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
    if (state := status(scenario, folder, parent=parent)) == "finished":
        return
    with opened(scenario, folder, parent, resuming=state == "unfinished") as session:
        if (folder.parent.parent / "sweep.json").exists():
            session.tell(RunNote(folder))
        session.play(progress)


def play(
    scenario: Scenario,
    out: Path | str | None,
    parent: Path | None = None,
    *,
    resuming: bool = False,
    report: bool,
    progress: Watcher,
) -> Results:
    """Play a run that `opened` makes ready, and return its results."""
    with opened(scenario, out, parent, resuming=resuming) as session:
        if report:
            session.show_page()
        session.play(progress)
        return results_of(session.folder, report)


def results_of(folder: Path, report: bool) -> Results:
    """The results in a folder, with its report written if that is wanted."""
    results = Results(folder)
    if report:
        results.report()
    return results


@contextmanager
def opened(
    scenario: Scenario, out: Path | str | None, parent: Path | None = None, resuming: bool = False
) -> Iterator[Session]:
    """Make a run ready to play. All is checked before anything is written.

    Args:
        scenario: What to play.
        out: The folder, which stays locked in here. By default, a fresh one under `runs/`.
        parent: The run whose last saved state this one continues, if it is a new fork.
        resuming: Whether `out` holds the run already.
    """
    folder, own = None if out is None else Path(out), None
    with ExitStack() as held:
        if folder and resuming:
            held.enter_context(locked(folder))
            own = StoredRun.open(folder, scenario)
            # A fork that has lost its states begins again.
            forked = None if last_state(folder) else own.manifest["parent"]
            parent = Path(forked["folder"]) if forked else None
        elif folder:
            refuse_used(folder)
        source = StoredRun.to_fork(parent, scenario) if parent else own
        if source is None:
            scenario.require_start()
            describe(scenario)  # Refuses what cannot be stored.
        state = last_state(source.folder) if source else None
        link = source.link(state) if source and parent else None
        if own and link and not own.is_fork_of(link):
            raise InputError(f"{parent} has moved on since {out} was forked. Fork it again.")

        code = held.enter_context(building(scenario))
        answers = held.enter_context(remembering(parent, out=folder))
        built = source.restore(state) if source else at_start(scenario, StoredOrigin(scenario.seed))
        kept = own.manifest if own else _inherited(source, link) if source else {}
        manifest = new_manifest(scenario, code, built.engine.sim.game, kept)
        if source and (changed := differing([*kept["played_by"][-1:], installed()])):
            logging.getLogger("koinesim").warning(
                "%s goes on with other versions (%s), so it may differ from an unbroken run.",
                source.folder,
                changed,
            )

        folder = folder or fresh_folder()
        if own:
            rewind(folder, None if link else built.saved)
        else:
            held.enter_context(locked(folder))
            refuse_used(folder)
            write_manifest(folder, manifest)  # First: a folder with files says what it is.
        write_inputs(folder, scenario)
        answers.keep(folder, parent)
        built.origin.write(folder, built.engine.sim.stage.catalogue)
        if own:  # Only now, since a new manifest relies on those files.
            write_manifest(folder, manifest)
        if source and link:
            source.branch(built, folder)
        code["opened"].update(manifest["opened"])
        session = Session(built, folder, manifest, code)
        del built  # A large state would otherwise be held twice for the whole run.
        yield held.enter_context(session)


def _inherited(source: StoredRun, link: object) -> dict[str, Any]:
    """What a fork's manifest takes from its parent's."""
    parent, scenario = source.manifest, source.scenario
    old, new = parent["scenario"], describe(scenario)
    same_events, count = old["events"] == new["events"], len(old["events"])
    added = scenario.events[count:]
    # Played from the start, only events that name their moment leave the parent's games alone.
    from_start = (
        parent["from_start"]
        and all(old[name] == new[name] for name in ("seed", "channel", "processes"))
        and (scenario.stop is None or (same_events and old["stop"] == new["stop"]))
        and old["events"] == new["events"][:count]
        and all(e.at_game not in (None, "fork") or e.at_time is not None for e in added)
    )
    kept = {key: parent[key] for key in INHERITED if key in parent} | {"parent": link}
    return kept | {"from_start": from_start, "fired": parent["fired"] if same_events else 0}


@contextmanager
def building(scenario: Scenario) -> Iterator[Dependencies]:
    """Build and play a scenario in here. Yields what its code depends on, as it was before."""
    code = dependencies(scenario)
    if stale := edited_since_import(code["modules"]):
        code["modules"] |= stale
        logging.getLogger("koinesim").warning(
            "This process imported %s before your last edit, and plays the old code. Restart it, "
            "or use importlib.reload.",
            ", ".join(stale),
        )
    try:
        with running_code(scenario, code["opened"]):
            yield code
    except FileNotFoundError as error:
        if not any(code_in(scenario)):
            raise
        raise InputError(
            f"A file that your code opens is missing ({error}). A relative path is taken from the "
            f"current folder, {Path.cwd()}: start from the folder that it was written for."
        ) from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not TORCH_MEMORY.search(str(error)):
            raise
        size = f" ({str(error)[:200]})" if str(error) else ""
        raise InputError(
            f"This run needs more memory than the machine has{size}. Memory grows with the "
            "agents, and with the words and sensors that each has: lower topology.agents, or in a "
            "sweep use fewer jobs."
        ) from error
