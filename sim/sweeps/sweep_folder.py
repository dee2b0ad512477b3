"""Taking a folder for one sweep, and listing its runs there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from sim.core.survey import code_in
from sim.errors import InputError
from sim.folder import FORMAT, inside, read_json, refuse_links, write_json
from sim.runs.manifest import LENGTH, Busy, read_manifest, refuse_stale
from sim.runs.stored_origin import draws_another_graph
from sim.runs.versions import differing, installed, listed
from sim.scenario import Scenario
from sim.sweeps.plan import PlannedRun, label


def check_unused(out: Path) -> None:
    """Refuse a folder that holds anything but a sweep."""
    if (out / "sweep.json").is_file():
        refuse_links(out)
        read_json(out / "sweep.json")
    elif out.exists():
        ours = (".lock", ".running-", ".sweep.json")
        if not out.is_dir() or any(not file.name.startswith(ours) for file in out.iterdir()):
            raise InputError(f"{out} holds other files than a sweep's. Choose a new folder.")
        refuse_links(out)


@contextmanager
def locked_sweep(out: Path) -> Iterator[Path]:
    """Lock the folder, and yield the file whose presence tells this sweep's workers to go on."""
    running_file = out / f".running-{uuid4().hex}"
    with ExitStack() as held:
        try:
            out.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(out / ".lock", blocking=False))
            # A killed sweep leaves that file, and on a cluster its runs go on until it is gone.
            for old in out.glob(".running-*"):
                old.unlink()
            running_file.touch()
        except Timeout as error:
            raise Busy(f"Another sweep is writing {out}. Wait for it, or stop it.") from error
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Choose another.") from error
        held.callback(running_file.unlink, missing_ok=True)
        yield running_file


def under_earlier_names(runs: Sequence[PlannedRun], out: Path) -> list[PlannedRun]:
    """Give runs the folders that they had before their project moved or koinesim was upgraded.

    A folder is named after its varied values, and a path or a checksum among them then changes.
    """
    entries = read_json(out / "sweep.json")["runs"] if (out / "sweep.json").is_file() else []
    planned = {run.combination.stem: run.combination for run in runs}
    earlier: dict[str, dict[str, Path]] = defaultdict(dict)
    try:
        for entry in entries:
            folder = inside(out, entry["folder"])
            stem = folder.name.removesuffix(f"-seed-{entry['seed']}")
            if stem not in planned and (folder / "scenario.json").is_file():
                earlier[_pattern(entry["condition"], entry["settings"])][stem] = folder
    except (KeyError, TypeError, AttributeError) as error:
        path = out / "sweep.json"
        raise InputError(f"{path} is damaged, or was not written by koinesim.") from error
    begun = {run.combination.stem for run in runs if (out / run.path).exists()}
    for name, combination in planned.items():
        others = earlier[_pattern(combination.condition, combination.settings)]
        fitting = (s for s, folder in others.items() if _holds(folder, combination.scenario))
        if name not in begun and (found := next(fitting, None)):
            planned[name] = replace(combination, stem=found)
            del others[found]
    return [replace(run, combination=planned[run.combination.stem]) for run in runs]


def _pattern(condition: str, settings: dict[str, Any]) -> str:
    """A combination's name, without the values that hold a path or a checksum."""
    steady = {k: v for k, v in settings.items() if not re.search(r"[/\\#]", str(v))}
    return repr([label(condition, dict(sorted(steady.items()))), sorted(settings)])


def _holds(folder: Path, scenario: Scenario) -> bool:
    with suppress(InputError):
        return bool(refuse_stale(folder, read_manifest(folder), scenario, (*LENGTH, "seed")))
    return False


def check_versions(
    out: Path, runs: Sequence[PlannedRun], pending: Sequence[PlannedRun], mix: bool
) -> tuple[list[str], list[str]]:
    """Refuse to pool runs of several versions of koinesim, unless that is or was asked for.

    Returns those versions, and a notice if the runs differ in the versions of any package.
    """
    folders = {out / run.path for run in runs} | {run.parent for run in pending if run.parent}
    started = (folder for folder in sorted(folders) if (folder / "scenario.json").is_file())
    stretches = [each for folder in started for each in read_manifest(folder)["played_by"]]
    stretches += [installed()] if pending else []
    versions = sorted({str(stretch.get("koinesim")) for stretch in stretches})
    before = read_json(out / "sweep.json") if (out / "sweep.json").is_file() else {}
    if len(versions) > 1 and not mix and not set(versions) <= set(before.get("versions") or ()):
        raise InputError(
            f"The runs of {out} would come from koinesim {' and '.join(versions)}, whose results "
            "can differ, so nothing was played. Use a new folder, or pool them all the same with "
            "mix_versions=True (--mix-versions)."
        )
    changed = differing(stretches)
    return versions, [f"The runs come from several versions: {listed(changed)}."] * bool(changed)


def check_graphs(out: Path, runs: Sequence[PlannedRun]) -> None:
    """Refuse to pool runs whose graphs come from other data. One run of each condition is tried."""
    finished = (run for run in reversed(runs) if (out / run.path / "summary.json").is_file())
    for run in {run.combination.stem: run for run in finished}.values():
        folder, topology = out / run.path, run.combination.scenario.topology
        if draws_another_graph(folder, read_manifest(folder), topology):
            raise InputError(
                f"In condition {run.combination.label!r}, your topology now builds another graph "
                f"for seed {run.seed} than {folder} has, so nothing was played. Put back the data "
                "that it reads, or use a new folder."
            )


def check_opened(out: Path, runs: Sequence[PlannedRun]) -> None:
    """Refuse the results of runs whose code read one file before and after an edit."""
    scenarios = {run.combination.stem: run.combination.scenario for run in runs}
    if not any(code_in(scenarios)):
        return
    seen: dict[str, str] = {}
    for path in filter(Path.is_file, (out / run.path / "scenario.json" for run in runs)):
        for name, known in read_json(path).get("opened", {}).items():
            if seen.setdefault(name, known) != known:
                raise InputError(
                    f"The file {name}, which your code reads, changed while the sweep played, so "
                    f"the runs in {out} cannot be pooled. Play it again in a new folder."
                )


def list_runs(
    out: Path, runs: Sequence[PlannedRun], parent: Path | None, versions: list[str]
) -> list[str]:
    """Write `sweep.json`, and return a notice about runs on the disk that it leaves out."""
    content = {
        "format": FORMAT,
        "parent": parent and str(parent),
        "versions": versions,
        "runs": [run.entry() for run in runs],
    }
    write_json(out / "sweep.json", content)
    (out / "runs").mkdir(exist_ok=True)
    others = {path.name for path in (out / "runs").iterdir() if path.is_dir()}
    others -= {run.name for run in runs}
    if not others:
        return []
    return [
        f"{len(others):,} earlier runs in {out / 'runs'} are not part of this sweep. They are "
        "kept, and count in its results again once their seeds and values are asked for."
    ]
