"""Turn a folder of images, sorted by class, into the features that the `classes` world reads."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats32
from sim.errors import InputError, require_extra
from sim.worlds.columns import TEST, TRAIN

MODEL = "timm/vgg16.tv_in1k"
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
"""VGG16's convolutions, by their numbers in the weights file. A pooling ends each block."""
FEATURES = 512
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
"""Of ImageNet's pixels, on which the network was trained."""
SMALLEST, LARGEST = 32, 1024
PIXELS_PER_BATCH = 8 * 128 * 128

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
SPLITS = dict.fromkeys(TRAIN, "train") | dict.fromkeys(set(TEST) - {"dev"}, "test")


def extract_features(
    images: Path,
    out: Path,
    *,
    size: int = 128,
    weights: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[str]:
    """Write VGG16's last pooling layer, averaged over space, for each image. Return notices.

    Args:
        images: Holds a folder for each class, or `train` and `test` folders that do.
        out: The `.npz` file to write. It must not exist yet.
        size: Images are resized to this many pixels square.
        weights: A local copy of the model's safetensors file, in place of a download.
        progress: Called with the number of images done and the total.

    Example:
        extract_features(Path("photos"), Path("photos.npz"))
    """
    if out.suffix.lower() != ".npz":
        raise InputError(f"The name of the features file must end in .npz, and {out} does not.")
    _save(out, {})  # Whether the file can be written is best known before the work.
    out.unlink()
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The size must be from {SMALLEST} to {LARGEST} pixels, not {size}.")
    pictures, arrays, notices = _find(images)
    libraries = {"torch": "torch", "PIL": "Pillow", "safetensors": "safetensors"}
    require_extra("features", "Making features", **libraries, huggingface_hub="huggingface_hub")
    layers = _load(weights)

    features = np.empty((len(pictures), FEATURES), np.float32)
    batch = max(1, PIXELS_PER_BATCH // size**2)
    for start in range(0, len(pictures), batch):
        pixels = np.stack([_pixels(images / one, size) for one in pictures[start : start + batch]])
        features[start : start + batch] = _forward(layers, pixels)
        if progress:
            progress(start + len(pixels), len(pictures))
    _save(out, {"features": features} | arrays)
    counts = f"{len(pictures):,} images of {len(arrays['class_names']):,} classes"
    return [f"{counts}, with {FEATURES} features each.", *notices]


def _files(folder: Path) -> Iterator[Path]:
    """The visible files at any depth, in order. A link back to an outer folder is not followed."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any(map(path.samefile, path.absolute().parents)):
            yield from _files(path)


def _find(images: Path) -> tuple[list[Path], dict[str, NDArray[Any]], list[str]]:
    """The images' paths within their folder, the arrays that describe them, and notices."""
    if not images.is_dir():
        raise InputError(f"{images} is not a folder. Give the folder that holds one per class.")
    files = [path.relative_to(images) for path in _files(images)]
    # A class may be called `train`, so a split is a folder of that name that holds folders.
    nested = [path for path in files if path.parts[2:] and path.parts[0].lower() in SPLITS]
    split = {path: SPLITS[path.parts[0].lower()] for path in nested}
    in_classes = sorted(nested, key=lambda path: split[path] != "train") or files
    pictures = [path for path in in_classes if path.parts[1:] and path.suffix.lower() in SUFFIXES]
    classes = [path.parts[1 if nested else 0] for path in pictures]
    names, labels = np.unique(classes, return_inverse=True)
    if len(names) < 2:
        raise InputError(
            f"{images} has images of fewer than two classes. Arrange them as CLASS/image.jpg, or "
            "as train/CLASS/image.jpg and test/CLASS/image.jpg."
        )
    image = np.array([path.as_posix() for path in pictures])
    arrays = {"labels": labels, "class_names": names, "image": image}
    # Without both splits, the world holds out a share for the test.
    if len(set(map(split.get, pictures))) > 1:
        arrays["split"] = np.array([split[path] for path in pictures])
    if not (others := set(files) - set(pictures)):
        return pictures, arrays, []
    notice = f"Files left out, as no images of a class: {len(others):,}, such as {min(others)}."
    return pictures, arrays, [notice]


def _load(path: Path | None) -> dict[str, Any]:
    """Read the kernels and biases of the convolutions, and not the far larger classifier."""
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError, safe_open

    try:
        path = path or Path(hf_hub_download(MODEL, "model.safetensors"))
    except Exception as error:  # Each HTTP library under the hub has errors of its own.
        raise InputError(
            f"Cannot fetch {MODEL} from Hugging Face ({type(error).__name__}). Download "
            f"https://huggingface.co/{MODEL}/resolve/main/model.safetensors elsewhere, and give "
            "that file as the weights."
        ) from error
    try:
        with safe_open(path, framework="pt") as file:
            numbers = (number for block in BLOCKS for number in block)
            names = (f"features.{n}.{part}" for n in numbers for part in ("weight", "bias"))
            return {name: file.get_tensor(name).float() for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is not the safetensors file of {MODEL}: {error}") from error


def _pixels(path: Path, size: int) -> Floats32:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):
                # Pillow would cut these off at 255, not scale them.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            resized = image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Repair or remove it.") from error
    return np.asarray((np.asarray(resized) / 255 - MEAN) / DEVIATION, np.float32)


def _forward(layers: dict[str, Any], pixels: Floats32) -> Floats32:
    import torch
    from torch.nn.functional import conv2d, max_pool2d

    maps = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    for block in BLOCKS:
        for number in block:
            kernel, bias = layers[f"features.{number}.weight"], layers[f"features.{number}.bias"]
            maps = conv2d(maps, kernel, bias, padding=1).relu_()
        maps = max_pool2d(maps, 2)
    return maps.mean(dim=(2, 3)).numpy()


def _save(out: Path, arrays: dict[str, NDArray[np.generic]]) -> None:
    if out.exists():
        raise InputError(f"{out} exists and is not overwritten. Choose another name.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
    except OSError as error:
        if not isinstance(error, FileExistsError) and out.is_file():
            out.unlink()
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
