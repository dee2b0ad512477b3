"""Finding the pictures of scenes, and measuring each of them once, on all cores."""

import logging
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import filelock
import polars as pl
from platformdirs import user_cache_path

from sim.core.checksums import checksum, digest
from sim.errors import InputError
from sim.folder import write_table
from sim.worlds.vision.scene_files import Picture, SceneGraph

BATCH = 100
"""The pictures of this many scenes are measured and cached together."""
PICTURES_PER_WORKER = 250
"""Fewer are measured in less time than a process takes to start."""
MAX_CUT_OUT = 300
"""The objects in this many pictures of each scene file are kept as cut-outs for the report."""
PROGRESS_SECONDS = 5

log = logging.getLogger("koinesim")


def find_pictures(scenes: list[SceneGraph], images: Path, source: str) -> dict[int, Picture]:
    """The pictures in `images` and the folders under it, by the numbers of their scenes."""
    if not images.is_dir():
        state = "is a file" if images.exists() else "does not exist"
        raise InputError(f"world.images: {images} {state}. Give the folder of the pictures.")
    names = {scene.picture for scene in scenes}
    if None in names:
        raise InputError(
            f"A scene of {source} lacks its `image_filename` or an object's `pixel_coords`, which "
            "measuring needs. Use the official scene file, or leave out world.images."
        )
    paths: dict[str | None, Path] = {}
    for folder, inner, files in os.walk(images, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in names.intersection(files):
            path = Path(folder, str(name))
            if name in paths and checksum(paths[name]) != checksum(path):
                raise InputError(
                    f"world.images holds two different pictures of one name, {paths[name]} and "
                    f"{path}. Give a folder that holds only one of them."
                )
            paths.setdefault(name, path)
    numbers = [number for number, scene in enumerate(scenes) if scene.picture in paths]
    if not numbers:
        raise InputError(
            f"world.images: {images} holds no picture of the scenes of {source}, such as "
            f"{scenes[0].picture}."
        )
    return {
        number: Picture(paths[scenes[number].picture], scenes[number], cut_out=rank < MAX_CUT_OUT)
        for rank, number in enumerate(numbers)
    }


def measurements(pictures: dict[int, Picture]) -> pl.DataFrame:
    """What `measure_pictures` gives for these pictures, from the cache where it can be."""
    # Grouping by the scenes' numbers leaves the other batches as they are if a picture goes.
    batches = defaultdict(list)
    for number, picture in pictures.items():
        batches[number // BATCH].append(picture)
    cache = user_cache_path("koinesim") / "measurements"
    entries = [cache / f"{_key(batch)}.parquet" for batch in batches.values()]
    tables: dict[Path, pl.DataFrame] = {}

    def missing() -> dict[Path, list[Picture]]:
        for entry in set(entries) - tables.keys():
            # An entry that is absent or damaged is measured again.
            with suppress(OSError, pl.exceptions.PolarsError):
                tables[entry] = pl.read_parquet(entry.read_bytes())
        pairs = zip(entries, batches.values(), strict=True)
        return {entry: batch for entry, batch in pairs if entry not in tables}

    if missing():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            # Runs that start together wait here for the first, and then find its results.
            lock = filelock.FileLock(cache / ".lock").acquire()
        except OSError as error:
            raise InputError(
                f"Cannot keep measurements in {cache}: {error.strerror}. Fix its permissions, or "
                "on Linux name another folder with XDG_CACHE_HOME."
            ) from error
        with lock:
            tables |= _measure(missing())
    return pl.concat([tables[entry] for entry in entries], rechunk=False)


def _key(batch: list[Picture]) -> str:
    """A checksum of what a measurement depends on: its input, this folder's code, and OpenCV."""
    import cv2

    files = [*sorted(Path(__file__).parent.glob("*.py")), *(picture.path for picture in batch)]
    scenes = [(digest(picture.scene.objects.tobytes()), picture.cut_out) for picture in batch]
    try:
        return digest(repr([cv2.__version__, *map(checksum, files), scenes]))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _measure(batches: dict[Path, list[Picture]]) -> dict[Path, pl.DataFrame]:
    """Store each batch as soon as it is measured, so that an interrupted job keeps it."""
    from joblib import Parallel, cpu_count, delayed

    from sim.worlds.vision.pixels import measure_pictures

    total, done, told = sum(map(len, batches.values())), 0, time.monotonic()
    workers = max(1, min(cpu_count(), total // PICTURES_PER_WORKER))
    if total:
        log.warning("Measuring pictures, once: %s to do.", f"{total:,}")
    jobs = (delayed(measure_pictures)(batch) for batch in batches.values())
    tables = {}
    with Parallel(workers, return_as="generator", batch_size=1) as parallel:
        for (entry, batch), table in zip(batches.items(), parallel(jobs), strict=True):
            write_table(entry, table)
            tables[entry], done = table, done + len(batch)
            if time.monotonic() - told >= PROGRESS_SECONDS:
                told = time.monotonic()
                log.warning("Measured %s of %s pictures.", f"{done:,}", f"{total:,}")
    return tables
