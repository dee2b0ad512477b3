"""Finding a run's input files again after its project was moved, or copied to another machine."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from sim.core.checksums import checksum
from sim.worlds.datasets import data_folders


def is_input(path: Path) -> bool:
    """Whether there is a file or a folder here. A device or a pipe could be read for ever."""
    with suppress(OSError, ValueError):
        return path.is_file() or path.is_dir()
    return False


def places(stored: str, folder: Path) -> Iterator[Path]:
    """Where a path that a run stored may be now, the likeliest first.

    After the path itself come its ever shorter endings, in the folders that hold the run, in the
    current folder and in the data folders.
    """
    yield Path(stored)
    parts = PureWindowsPath(stored).parts[1:]  # Read so, it may come from any system.
    roots = [*folder.resolve().parents, Path.cwd(), *data_folders()]
    for first in range(len(parts)):
        for root in roots:
            yield root.joinpath(*parts[first:])


def moved_files(
    stored: Mapping[str, str], folder: Path, given: Mapping[str, str]
) -> dict[str, str]:
    """The new path of each stored file that has one. A file is known by its checksum.

    Args:
        stored: The checksums that the run in `folder` recorded, by path.
        folder: The run's folder.
        given: The same for the scenario that the user passed, whose files are preferred.
    """
    moved: dict[str, str] = {}
    for name, known in stored.items():
        if given.get(name) == known:
            continue
        same = [path for path in given if given[path] == known and path not in stored]
        # Of two equal files, the one whose path ends most like the stored one.
        same.sort(key=lambda path: -_shared_ending(path, name))
        near = (path for path in places(name, folder) if is_input(path) and _is(path, known))
        found = same[0] if same else str(next(near, name))
        if found != name:
            moved[name] = found
    return moved


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(*(reversed(PureWindowsPath(path).parts) for path in (one, other)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _is(path: Path, known: str) -> bool:
    with suppress(OSError):
        return checksum(path) == known
    return False
