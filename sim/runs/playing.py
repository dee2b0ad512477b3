"""Taking a folder for a new, resumed or forked run."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sim.core.answers import remembering
from sim.core.dependencies import Dependencies, dependencies, running_code
from sim.core.survey import code_in
from sim.core.user_code import edited_since_import
from sim.errors import InputError
from sim.runs.checkpoints import last_state
from sim.runs.folders import fresh_folder, locked, refuse_used, rewind
from sim.runs.manifest import new_manifest, write_manifest
from sim.runs.session import Session
from sim.runs.stored_origin import RecordedOrigin
from sim.runs.stored_run import StoredRun, at_start, write_inputs
from sim.runs.versions import warn_of_upgrade
from sim.scenario import Scenario
from sim.settings.description import describe

INHERITED = ("first_format", "origin_seed", "played_by", "checksums", "renamed", "ancestor")


@contextmanager
def opened(
    scenario: Scenario,
    out: Path | str | None,
    parent: Path | None = None,
    own: StoredRun | None = None,
) -> Iterator[Session]:
    """Make a run ready to play. All is checked before anything is written.

    Args:
        scenario: What to play.
        out: The folder, which stays locked in here. By default, a fresh one under `runs/`.
        parent: The run whose last saved state this one continues, if it is a new fork.
        own: What `out` holds already, if the run is resumed. The caller has its lock then.
    """
    if own is None and out is not None:
        refuse_used(Path(out))
    if own and own.manifest["parent"] and last_state(own.folder) is None:
        parent = Path(own.manifest["parent"]["folder"])  # A fork that has lost its states.
    source = StoredRun.to_fork(parent, scenario) if parent else own
    if source is None:
        scenario.require_start()
        describe(scenario)  # Refuses what cannot be stored.
    state = last_state(source.folder) if source else None
    link = source.link(state) if source and parent else None
    if own and link and not own.is_fork_of(link):
        raise InputError(f"{parent} has moved on since {out} was forked. Fork it again.")
    with building(scenario) as code, ExitStack() as held:
        answers = held.enter_context(remembering(parent, out=None if out is None else Path(out)))
        built = (
            source.restore(state) if source else at_start(scenario, RecordedOrigin(scenario.seed))
        )
        engine, origin = built.engine, built.origin
        if source:
            warn_of_upgrade(source.folder, source.manifest["played_by"])
        folder = fresh_folder() if out is None else Path(out)
        if own:
            rewind(folder, None if link else built.saved)
        else:
            held.enter_context(locked(folder))
            refuse_used(folder)
        kept = (
            own.manifest if own else _inherited(source.manifest, scenario, link) if source else {}
        )
        manifest = new_manifest(scenario, code, engine.sim.game, kept)
        if not own:  # First, so that a folder with files in it always says what it is.
            write_manifest(folder, manifest)
        write_inputs(folder, scenario)
        answers.keep(folder, parent)
        origin.write(folder, engine.sim.stage.catalogue)
        if own:  # Only now, since a new manifest relies on those files.
            write_manifest(folder, manifest)
        if source and link:
            source.branch(built, folder)
        del built  # A large state would otherwise be held twice for the whole run.
        code["opened"].update(manifest["opened"])
        yield Session(engine, folder, manifest, code, origin.statistics)


def _inherited(parent: dict[str, Any], scenario: Scenario, link: object) -> dict[str, Any]:
    """What a fork's manifest takes from its parent's."""
    old, new = parent["scenario"], describe(scenario)
    same_events, count = old["events"] == new["events"], len(old["events"])
    # Played from the start, only events that name their moment leave the parent's games alone.
    from_start = (
        parent["from_start"]
        and all(old[name] == new[name] for name in ("seed", "channel", "processes"))
        and (scenario.stop is None or (same_events and old["stop"] == new["stop"]))
        and old["events"] == new["events"][:count]
        and all(
            e.at_game not in (None, "fork") or e.at_time is not None
            for e in scenario.events[count:]
        )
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
