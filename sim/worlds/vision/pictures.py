"""Measuring the 20 sensors on the pictures of scenes: with OpenCV, once, and on all cores."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import filelock
import numpy as np
import polars as pl
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray
from PIL import Image
from platformdirs import user_cache_path

from sim.core.checksums import checksum, digest
from sim.errors import InputError, counted
from sim.folder import write_table
from sim.worlds.vision.camera import HEIGHT, WIDTH, fit_cameras, surface_pixels
from sim.worlds.vision.scene_files import SceneFiles, SceneGraph, objects_of
from sim.worlds.vision.sensors import MAX_CORNERS, SENSORS, fullness

Pixels = NDArray[Any]

BATCH = 100
"""The pictures of this many scenes are measured and cached together."""
PICTURES_PER_WORKER = 250
"""Fewer are measured in less time than a process takes to start."""
MAX_CUT_OUT = 300
"""The objects in this many pictures of each scene file are kept as cut-outs for the report."""
PROGRESS_SECONDS = 5

MAX_CAMERA_ERROR = 2.0
"""In pixels. The official scenes, whose coordinates are rounded, stay below 1."""
FRACTION_BITS = 8
CORNER_TOLERANCE = 0.01
"""How far the polygon may stray from an outline, as a share of its length."""
WHITE = (0, 0, 179), (255, 127, 255)
"""The bounds of hue, saturation and value: saturation below 0.5, and value above 0.7."""
BLACK = (0, 0, 0), (255, 255, 50)
"""Value below 0.2."""
CUTOUT_WINDOW, CUTOUT_SIDE = 160, 80
"""The largest object fills the window. All share one scale, so that sizes can be compared."""

log = logging.getLogger("koinesim")


class Picture(NamedTuple):
    """A picture to measure."""

    path: Path
    scene: SceneGraph
    cut_out: bool = False
    """Whether to keep a small image of each object."""

    def outlined(self) -> Image.Image:
        """The picture at twice its size, with a line around the measured pixels of each object."""
        image = read_picture(self.path).repeat(2, axis=0).repeat(2, axis=1)
        owners = next(segment([self])).repeat(2, axis=0).repeat(2, axis=1)
        image[cv2.erode(owners, np.ones((3, 3), np.uint8)) != owners] = 255
        return Image.fromarray(image[:, :, ::-1])


class PicturedScenes(SceneFiles):
    """Scene files whose pictures are in `images` or the folders under it, found by name."""

    def __init__(self, path: Path, test_path: Path | None, images: Path) -> None:
        super().__init__(path, test_path)
        if not images.is_dir():
            state = "is a file" if images.exists() else "does not exist"
            raise InputError(f"world.images: {images} {state}. Give the folder of the pictures.")
        paths = _paths(images, {scene.picture for scene in self.scenes})
        self.pictures: dict[int, Picture] = {}
        """By the numbers of their scenes."""
        for source, numbers in self.files:
            if any(self.scenes[number].picture is None for number in numbers):
                raise InputError(
                    f"A scene of {source} lacks `image_filename` or an object's `pixel_coords`. "
                    "Measuring needs them: use the official scene file, or leave out world.images."
                )
            if not (found := [n for n in numbers if self.scenes[n].picture in paths]):
                raise InputError(
                    f"world.images: {images} holds no picture of the scenes of {source}, such as "
                    f"{self.scenes[numbers[0]].picture}."
                )
            self._left_out(source, len(numbers) - len(found), "without a picture")
            for rank, number in enumerate(found):
                scene = self.scenes[number]
                self.pictures[number] = Picture(paths[scene.picture], scene, rank < MAX_CUT_OUT)

    def observed(self, random: np.random.Generator) -> pl.DataFrame:
        return self.measured

    @cached_property
    def measured(self) -> pl.DataFrame:
        """What is observed of each visible object, with its cut-out as `jpeg`."""
        objects = objects_of([picture.scene for picture in self.pictures.values()])
        table = objects.labels().hstack(measurements(self.pictures))
        if hidden := table["area"].null_count():
            self.notices.append(f"Left out as wholly hidden: {counted(hidden, 'object')}.")
        return table.with_columns(scene=np.take([*self.pictures], objects.scene)).drop_nulls("area")


@lru_cache(maxsize=2)
def shared(_checksums: tuple[str, ...], *paths: Path) -> PicturedScenes:
    """The runs of a sweep share the measurements for as long as the checksums stay the same."""
    return PicturedScenes(*paths)


def _paths(images: Path, names: set[str | None]) -> dict[str | None, Path]:
    paths: dict[str | None, Path] = {}
    for folder, inner, files in os.walk(images, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in names.intersection(files):
            first = paths.setdefault(name, path := Path(folder, str(name)))
            if first != path and checksum(first) != checksum(path):
                raise InputError(
                    f"world.images holds two different pictures of one name, {first} and {path}. "
                    "Give a folder that holds only one of them."
                )
    return paths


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
    files = [*sorted(Path(__file__).parent.glob("*.py")), *(picture.path for picture in batch)]
    scenes = [(digest(picture.scene.objects.tobytes()), picture.cut_out) for picture in batch]
    try:
        return digest(repr([cv2.__version__, *map(checksum, files), scenes]))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _measure(batches: dict[Path, list[Picture]]) -> dict[Path, pl.DataFrame]:
    """Store each batch as soon as it is measured, so that an interrupted job keeps it."""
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


def measure_pictures(pictures: Sequence[Picture]) -> pl.DataFrame:
    """A row for each object, with the sensors and its cut-out as `jpeg`. Hidden ones are null."""
    rows: list[tuple[Any, ...]] = []
    for picture, owners in zip(pictures, segment(pictures), strict=True):
        image = read_picture(picture.path)
        for number in range(len(picture.scene.objects)):
            mask = (owners == number + 1).view(np.uint8)
            left, top, width, height = cv2.boundingRect(mask)
            box = np.s_[top : top + height, left : left + width]
            if width and (shape := _shape(mask[box], left, top)):
                jpeg = _cutout(image[box], mask[box]) if picture.cut_out else None
                rows.append((*shape, *_colour(image[box], mask[box]), jpeg))
            else:
                rows.append((None,) * (len(SENSORS) + 1))
    schema = pl.Schema([*((name, pl.Float64) for name in SENSORS), ("jpeg", pl.Binary)])
    return pl.DataFrame(rows, schema, orient="row")


def segment(pictures: Sequence[Picture]) -> Iterator[Pixels]:
    """For each picture, which object shows in each pixel: its number from 1, or 0 for none."""
    objects = objects_of([picture.scene for picture in pictures])
    cameras, errors = fit_cameras(objects)
    camera = cameras[:, objects.scene]
    # OpenCV counts from the middle of the first pixel, and CLEVR from its edge.
    points = (surface_pixels(objects, camera) - 0.5) * 2**FRACTION_BITS
    # Objects stand on separate discs of the floor, and a line of sight meets such discs in the
    # order of the lengths of their tangents from the camera's foot.
    tangents = ((objects.centre - camera)[:2] ** 2).sum(axis=0) - objects.centre[2] ** 2
    for scene, (picture, error) in enumerate(zip(pictures, errors, strict=True)):
        if not error <= MAX_CAMERA_ERROR:
            raise InputError(
                f"No position of CLEVR's camera fits the scene of {picture.path.name}: its "
                f"pixel_coords are missed by {error:.1f} pixels. Only pictures taken with that "
                "camera can be measured."
            )
        owners, here = np.zeros((HEIGHT, WIDTH), np.uint16), np.flatnonzero(objects.scene == scene)
        for number in np.argsort(-tangents[here], kind="stable").tolist():
            hull = cv2.convexHull(points[here[number]]).round().astype(np.int32)
            cv2.fillConvexPoly(owners, hull, (number + 1,), shift=FRACTION_BITS)
        yield owners


def read_picture(path: Path) -> Pixels:
    """Rows by columns by blue, green and red."""
    damaged = f"The picture {path} is damaged. Get it again, or remove it."
    try:
        # Pillow reads the size without unpacking the pixels, and OpenCV checks their checksums.
        with Image.open(path) as header:
            size = header.size
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(damaged) from error
    if size != (WIDTH, HEIGHT):
        raise InputError(
            f"The picture {path} has {size[0]} × {size[1]} pixels, and CLEVR's have "
            f"{WIDTH} × {HEIGHT}. Use the original, or remove it."
        )
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    if (image := cv2.imdecode(np.fromfile(path, np.uint8), flags)) is None:
        raise InputError(damaged)
    return image


def _shape(mask: Pixels, left: int, top: int) -> tuple[float, ...] | None:
    """The first twelve sensors, unless the outline encloses nothing."""
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    # A nearer object can cut this one in pieces, or leave a hole, whose area has the other sign.
    areas = np.array([cv2.contourArea(contour, oriented=True) for contour in contours])
    if not (area := abs(areas.sum())):
        return None
    points, largest = np.concatenate(contours), contours[np.abs(areas).argmax()]
    (x, y), radius = cv2.minEnclosingCircle(points)
    _, (width, height), angle = cv2.minAreaRect(points)
    # OpenCV's range of angles depends on its version. Width is the side nearer to the horizontal.
    if quarters := int(np.ceil((angle - 45) / 90)):
        angle -= 90 * quarters
        width, height = (height, width) if quarters % 2 else (width, height)
    tolerance = CORNER_TOLERANCE * cv2.arcLength(largest, closed=True)
    corners = min(len(cv2.approxPolyDP(largest, tolerance, closed=True)), MAX_CORNERS)
    filling = fullness(area, width, height, np.pi * radius**2)
    return left + x + 0.5, top + y + 0.5, width, height, angle, corners, *filling


def _colour(image: Pixels, mask: Pixels) -> tuple[float, ...]:
    """The last eight sensors."""
    tones = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
    counts = (cv2.countNonZero(cv2.inRange(tones, *bounds) & mask) for bounds in (WHITE, BLACK))
    levels = (count / cv2.countNonZero(mask) for count in counts)
    mean, deviation = cv2.meanStdDev(image, mask=mask)
    return (*levels, *mean[::-1, 0], *deviation[::-1, 0])


def _cutout(image: Pixels, mask: Pixels) -> bytes:
    """The object alone, in the middle of a white square."""
    height, width = mask.shape
    side = max(CUTOUT_WINDOW, height, width)
    square = np.full((side, side, 3), 255, np.uint8)
    middle = square[(side - height) // 2 :, (side - width) // 2 :][:height, :width]
    cv2.copyTo(image, mask, middle)
    small = cv2.resize(square, (CUTOUT_SIDE, CUTOUT_SIDE), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
