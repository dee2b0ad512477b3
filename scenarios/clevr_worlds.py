"""The worlds of the CLEVR scenarios: real pictures if the data folder has them, else generated."""

from pathlib import Path
from typing import Literal

from sim import Clevr, MissingData, Shapes, dataset


def clevr_world() -> Clevr | Shapes:
    """Scenes recombined from the objects of CLEVR's pictures, or `Shapes()` without pictures.

    The test is on the validation pictures. Where they number less than a tenth of the training
    pictures, as in a small sample, a tenth of those is held out instead.

    Example:
        Scenario(world=clevr_world(), games=1_000_000)
    """
    if not (images := _pictures("clevr-images")):
        return Shapes()
    train, val = (len([*images.rglob(f"CLEVR_{split}_*.png")]) for split in ("train", "val"))
    test_path = dataset("clevr-val") if 10 * val >= train else None
    return Clevr(path=dataset("clevr-train"), test_path=test_path, images=images, recombine=True)


def cogent_world(condition: Literal["A", "B"]) -> Clevr | Shapes:
    """Scenes recombined from CoGenT's pictures, or `Shapes(cogent=condition)` without pictures.

    Args:
        condition: "A" to train and test on, or "B", with the colours swapped, only to test on.

    Example:
        Evaluate(name="CoGenT B", world=cogent_world("B"))
    """
    if not (images := _pictures("cogent-images")):
        return Shapes(cogent=condition)
    if condition == "B":
        return Clevr(path=dataset("cogent-val-b"), test_share=1, images=images, recombine=True)
    train, val = dataset("cogent-train-a"), dataset("cogent-val-a")
    return Clevr(path=train, test_path=val, images=images, recombine=True)


def _pictures(name: str) -> Path | None:
    try:
        images = dataset(name)
    except MissingData:
        return None
    return images if any(images.rglob("*.png")) else None
