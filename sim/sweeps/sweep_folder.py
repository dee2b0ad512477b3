"""Taking a folder for one sweep, and listing its runs there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from sim.errors import InputError
from sim.folder import FORMAT, read_json, refuse_links, write_json
from sim.runs.manifest import Busy
from sim.sweeps.plan import PlannedRun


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


def list_runs(out: Path, runs: Sequence[PlannedRun], parent: Path | None) -> list[str]:
    """Write `sweep.json`, and return a notice about runs on the disk that it leaves out."""
    content = {
        "format": FORMAT,
        "parent": parent and str(parent),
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
