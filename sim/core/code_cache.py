"""The folder that keeps compiled code between processes: one file for each function.

numba's own cache looks only at the file of the cached function, so it would miss a change in a
function that this calls. It also runs damaged files, and never deletes any.
"""

import hashlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs

OUR_PACKAGES = ("topology", "learning", "sim")
MAX_BYTES = 2**28
"""Beyond this size, the files that have not been used for longest are deleted."""
CHECKSUM_BYTES = 32
WATCHERS: set[Callable[[], None]] = set()
"""Each is called before a function is compiled. A progress bar is one while it shows."""


@dataclass
class Slot:
    """What the cache has under one key, or None."""

    content: bytes | None


@contextmanager
def slot(key: str) -> Iterator[Slot]:
    """Look a key up. If it has no content, what the block sets is stored.

    Of several workers that miss at once, one runs its block, and the others wait for its content.
    """
    file = folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.code"
    found = Slot(_read(file))
    if found.content is not None or not _is_writable(file.parent):
        yield found
        return
    from filelock import FileLock

    # Keys share 256 locks, since a lock's file cannot be deleted safely.
    with FileLock(file.with_name(f"{file.name[:2]}.lock")):
        found.content = stored = _read(file)
        yield found
        if stored is None and found.content is not None:
            with suppress(OSError):  # A full disk costs only the next process's time.
                file.write_bytes(hashlib.sha256(found.content).digest() + found.content)
                _trim(file.parent)


def folder() -> Path:
    """Where compiled code is kept."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("koinesim")
    return Path(root, "compiled")


def announce() -> None:
    """Tell the user that a function is about to be compiled."""
    _explain_once()
    for watcher in list(WATCHERS):
        watcher()


@cache
def _explain_once() -> None:
    logging.getLogger("koinesim").warning(
        "Compiling the learner, which takes under a minute. %s",
        "Later runs skip this."
        if _is_writable(folder())
        else "Set NUMBA_CACHE_DIR to a writable folder, and later runs will skip this.",
    )


@cache
def announce_unkept() -> None:
    """Take back what `announce` has promised."""
    logging.getLogger("koinesim").warning(
        "Later runs must compile this learner again, since its steps read a large global array "
        "or call a function that numba compiles by itself."
    )


@cache
def sources_checksum(*modules: str) -> str:
    """The checksum of these modules, and of those of koinesim that they import at any depth."""
    waiting = list(modules)
    for name in waiting:
        waiting += sorted(_module(name)[1].difference(waiting))
    return hashlib.sha256(b"".join(_module(name)[0] for name in waiting)).hexdigest()


@cache
def _module(name: str) -> tuple[bytes, set[str]]:
    """A module's checksum, and the modules of koinesim that its top level takes anything from."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_data(module.__file__)
    # A package stands for all its modules, of which only those behind the imported names count.
    named = set(re.findall(r"^(?:from|import) ([\w.]+)", source.decode(), re.MULTILINE))
    for value in list(vars(module).values()):
        is_module = isinstance(value, ModuleType)
        named.add(str(getattr(value, "__name__" if is_module else "__module__", "")))
    ours = (
        each for each in named if each in sys.modules and each.partition(".")[0] in OUR_PACKAGES
    )
    imported = {each for each in ours if not hasattr(sys.modules[each], "__path__")}
    return hashlib.sha256(source).digest(), imported


def _read(file: Path) -> bytes | None:
    """A file's content, unless it is missing, damaged or still being written."""
    try:
        whole = file.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(file)
    checksum, content = whole[:CHECKSUM_BYTES], whole[CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _is_writable(path: Path) -> bool:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        return False
    return True


def _trim(path: Path) -> None:
    files, total = {file: file.stat() for file in path.glob("*.code")}, 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime_ns):
        total += files[file].st_size
        if total > MAX_BYTES:
            file.unlink(missing_ok=True)
