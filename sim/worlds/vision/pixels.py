"""The 20 sensors, measured on the pixels of a picture with OpenCV."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from sim.errors import InputError
from sim.worlds.vision.camera import HEIGHT, WIDTH, fit_cameras, surface_pixels
from sim.worlds.vision.scene_files import Picture, objects_of
from sim.worlds.vision.sensors import MAX_CORNERS, SENSORS, fullness

Pixels = NDArray[Any]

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
        content = path.read_bytes()
        # Pillow reads the size without unpacking the pixels, and OpenCV checks their checksums.
        size = Image.open(BytesIO(content)).size
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(damaged) from error
    if size != (WIDTH, HEIGHT):
        raise InputError(
            f"The picture {path} has {size[0]} × {size[1]} pixels, and CLEVR's have "
            f"{WIDTH} × {HEIGHT}. Use the original, or remove it."
        )
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    if (image := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is None:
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


def outlined(picture: Picture) -> Image.Image:
    """The picture at twice its size, with a line around the measured pixels of each object."""
    image = read_picture(picture.path).repeat(2, axis=0).repeat(2, axis=1)
    owners = next(segment([picture])).repeat(2, axis=0).repeat(2, axis=1)
    image[cv2.erode(owners, np.ones((3, 3), np.uint8)) != owners] = 255
    return Image.fromarray(image[:, :, ::-1])
