"""Taking a folder for a new, resumed or forked run, and playing the run into it.

Each `*_run` checks everything before it writes anything, and holds the folder's lock while its
block lasts.
"""

import itertools
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim.core.dependencies import Dependencies, dependencies, running_code
from sim.core.user_code import edited_since_import
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.runs.branching import branch, last_state, require_history, rewind
from sim.runs.checkpoints import blaming, checkpoint_bytes, fork_point
from sim.runs.manifest import (
    LENGTH,
    add_opened,
    fingerprint,
    locked,
    read_manifest,
    refuse_stale,
    refuse_used,
    write_inputs,
    write_manifest,
)
from sim.runs.restoring import restore, saved_state
from sim.runs.session import Progress, Session
from sim.runs.stored_origin import RecordedOrigin
from sim.runs.versions import differing, installed, listed
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.settings.description import describe

FORKABLE = (
    *LENGTH,
    "events",
    "processes",
    "channel",
    "seed",
    "stop",
    "test_games",
    "engine",
    "keep_log",
)
INHERITED = ("first_format", "origin_seed", "played_by", "checksums", "renamed", "ancestor")


@dataclass(frozen=True)
class OpenRun:
    """An engine that is ready to play, in a folder that holds the run's beginning."""

    engine: Engine
    folder: Path
    manifest: dict[str, Any]
    graph: dict[str, Any]
    """The statistics of the graph at the start."""
    files_read: dict[str, str]
    """The checksums of the files that the user's code has read. It grows as the run plays."""

    def play(self, progress: Callable[[Progress], None] | None) -> None:
        """Play to the end, and write the results."""
        record = partial(add_opened, self.folder, self.manifest, self.files_read)
        session = Session(self.engine, self.folder, self.manifest["ancestor"], progress, record)
        session.play(self.graph)


@contextmanager
def new_run(scenario: Scenario, out: Path | str | None) -> Iterator[OpenRun]:
    """Begin a run in `out`, or else in a fresh folder under `runs/`."""
    if out is not None:
        refuse_used(Path(out))
    scenario.require_start()
    describe(scenario)  # Refuses what cannot be stored.
    with building(scenario) as code:
        origin = RecordedOrigin(scenario.seed)
        engine = Engine(scenario, origin)
        engine.start()
        folder = _fresh_folder() if out is None else Path(out)
        with locked(folder):
            refuse_used(folder)
            manifest = write_manifest(folder, scenario, code)
            write_inputs(folder, scenario)
            origin.write(folder, engine.sim.stage.catalogue)
            yield _opened(engine, origin, folder, manifest, code)


@contextmanager
def continued_run(folder: Path, manifest: dict[str, Any], scenario: Scenario) -> Iterator[OpenRun]:
    """Go on from a folder's last saved state. The caller has its lock, and has checked it."""
    path = last_state(folder)
    if manifest["parent"] and path is None:
        with forked_run(Path(manifest["parent"]["folder"]), folder, scenario, manifest) as opened:
            yield opened
        return
    with building(scenario) as code:
        saved = saved_state(manifest, path) if path else None
        engine, origin = _restored(folder, manifest, scenario, path, saved)
        rewind(folder, saved)
        del saved  # A large state would otherwise be held twice for the whole run.
        # These go first, since the new manifest relies on them.
        write_inputs(folder, scenario)
        origin.write(folder, engine.sim.stage.catalogue)
        manifest = write_manifest(folder, scenario, code, engine.sim.game, manifest)
        yield _opened(engine, origin, folder, manifest, code)


@contextmanager
def forked_run(
    parent: Path, folder: Path, scenario: Scenario, own: dict[str, Any] | None = None
) -> Iterator[OpenRun]:
    """Continue a parent's last saved state in a new folder.

    `own` is the manifest of a fork that has lost its states, and whose lock the caller has.
    """
    path = _parent_state(parent)
    # Read at once, because a parent that is still running deletes its older checkpoints.
    content = checkpoint_bytes(path)
    manifest, link = lineage(parent, scenario, path)
    if own and link != own["parent"] | {"folder": link["folder"]}:
        raise InputError(f"{parent} has moved on since {folder} was forked. Fork it again.")
    with building(scenario) as code, ExitStack() as stack:
        saved = saved_state(manifest, path, content)
        engine, origin = _restored(parent, manifest, scenario, path, saved)
        if own:
            rewind(folder, None)
        else:
            stack.enter_context(locked(folder))
            refuse_used(folder)
        kept = own or _inherited(manifest, scenario) | {"parent": link}
        record = write_manifest(folder, scenario, code, engine.sim.game, kept)
        write_inputs(folder, scenario)
        origin.write(folder, engine.sim.stage.catalogue)
        branch(parent, saved, content, folder, manifest["renamed"])
        del saved, content
        yield _opened(engine, origin, folder, record, code)


def _inherited(parent: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
    """What a fork's manifest takes from its parent's."""
    old, new = parent["scenario"], describe(scenario)
    same_events, count = old["events"] == new["events"], len(old["events"])
    # Played from the start, only events that name their moment leave the parent's games alone.
    from_start = (
        parent.get("from_start", not parent["parent"])
        and all(old[name] == new[name] for name in ("seed", "channel", "processes"))
        and (scenario.stop is None or (same_events and old["stop"] == new["stop"]))
        and old["events"] == new["events"][:count]
        and all(
            e.at_game not in (None, "fork") or e.at_time is not None
            for e in scenario.events[count:]
        )
    )
    kept = {key: parent[key] for key in INHERITED if key in parent}
    return kept | {"from_start": from_start, "fired": parent.get("fired", 0) if same_events else 0}


def check_fork(parent: Path, scenario: Scenario) -> Engine:
    """Refuse a fork as `forked_run` would, and return its engine. Nothing is written."""
    path = _parent_state(parent)
    manifest, _ = lineage(parent, scenario, path)
    with building(scenario):
        return _restored(parent, manifest, scenario, path, saved_state(manifest, path))[0]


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
    except (MemoryError, RuntimeError) as error:
        # torch has no MemoryError, on the processor or on a GPU.
        if isinstance(error, RuntimeError) and not re.search(
            "(allocate|out of) memory", str(error)
        ):
            raise
        size = f" ({str(error)[:200]})" if str(error) else ""
        raise InputError(
            f"This run needs more memory than the machine has{size}. Memory grows with the "
            "agents, and with the words and sensors that each has: lower topology.agents, or in a "
            "sweep use fewer jobs."
        ) from error


def lineage(
    parent: Path, scenario: Scenario, state: Path | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Refuse changes that a fork cannot make.

    Returns the parent's manifest, and what the fork's own says of the parent.
    """
    manifest, state = read_manifest(parent), state or _parent_state(parent)
    # The fork may come from another script: the code that it shares has checksums of its own.
    shared = manifest | {"script": None} if scenario.script else manifest
    try:
        manifest = refuse_stale(parent, shared, scenario, free=FORKABLE)
    except InputError as error:
        raise InputError(f"{error} A fork can change only: {', '.join(FORKABLE)}.") from None
    if scenario.keep_log and not manifest["scenario"]["keep_log"]:
        raise InputError(f"keep_log: {parent} did not keep its log, so a fork of it cannot.")
    with blaming(state):
        game = manifest["parent"]["game"] if state == fork_point(parent) else int(state.stem)
    link = {"folder": str(parent.resolve()), "game": game, "fingerprint": fingerprint(manifest)}
    return manifest, link


def refuse_shorter(folder: Path, scenario: Scenario, games: int, now: float, agents: int) -> None:
    """Refuse a length that a run of this many agents has already passed."""
    if scenario.games is not None and in_games(scenario.games, agents) < games:
        raise InputError(
            f"games: {folder} has already played {games:,}. Give the whole length, from the start."
        )
    if scenario.duration is not None and scenario.duration <= now:
        raise InputError(
            f"duration: {folder} is already at time {now:,.1f}. Give the whole length."
        )


def _restored(
    source: Path,
    manifest: dict[str, Any],
    scenario: Scenario,
    path: Path | None,
    saved: dict[str, Any] | None,
) -> tuple[Engine, RecordedOrigin]:
    def check(engine: Engine, saved: dict[str, Any]) -> None:
        counters = saved["counters"]
        refuse_shorter(
            source, scenario, counters["game"], counters["time"], engine.sim.plan.founders
        )
        require_history(source, saved)

    restored = restore(source, manifest, scenario, path, saved, check)
    if changed := differing([*manifest["played_by"][-1:], installed()]):
        logging.getLogger("koinesim").warning(
            "%s goes on with other versions (%s), so it may differ from an unbroken run.",
            source,
            listed(changed),
        )
    return restored


def _opened(
    engine: Engine,
    origin: RecordedOrigin,
    folder: Path,
    manifest: dict[str, Any],
    code: Dependencies,
) -> OpenRun:
    engine.store_in(folder)
    code["opened"].update(manifest["opened"])
    return OpenRun(engine, folder, manifest, origin.statistics, code["opened"])


def _parent_state(parent: Path) -> Path:
    read_manifest(parent)
    if (state := last_state(parent)) is None:
        raise InputError(f"{parent} has no saved state yet. Resume it first.")
    return state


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
