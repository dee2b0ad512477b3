"""The public data sets that the built-in scenarios use, none of which ships with the package."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from sim.errors import InputError, suggest


class MissingData(InputError):
    """A data set is not on this machine. The message says how to get it and where to put it."""


@dataclass(frozen=True)
class Dataset:
    """Where a public data set lies in the data folder, and how to get it."""

    files: tuple[str, ...]
    """Its names within the data folder, the preferred one first."""
    how: str
    """Instructions for getting it, which begin a sentence of the error message."""
    url: str | None = None
    """Where the first file can be fetched without a login."""
    sha256: str | None = None


WINE = (
    "https://archive.ics.uci.edu/ml/machine-learning-databases/wine-quality/winequality-white.csv"
)
CLEVR_SITE = "https://dl.fbaipublicfiles.com/clevr"
CLEVR = f"Unpack the scenes of {CLEVR_SITE}/CLEVR_v1.0_no_images.zip"
COGENT = f"Unpack the scenes of {CLEVR_SITE}/CLEVR_CoGenT_v1.0_no_images.zip"

DATASETS = {
    "wine": Dataset(
        ("wine/winequality-white.csv",),
        f"Download {WINE}",
        WINE,
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
    ),
    "credit": Dataset(
        ("credit/creditcard.csv", "credit/creditcard-50k.parquet"),
        "Download creditcard.csv from https://www.kaggle.com/datasets/mlg-ulb/creditcardfraud "
        "(it needs a login)",
    ),
    "cifar10": Dataset(
        ("cifar10/features-vgg16-128px-5classes.npz",),
        "Get CIFAR-10 from https://www.cs.toronto.edu/~kriz/cifar.html, save the images of five "
        "classes as IMAGES/train/CLASS/ and IMAGES/test/CLASS/, make their features with "
        "`koinesim features IMAGES`,",
    ),
    "clevr-train": Dataset(
        ("clevr/CLEVR_train_scenes.json", "clevr/CLEVR_train_scenes_1000.json"), CLEVR
    ),
    "clevr-val": Dataset(("clevr/CLEVR_val_scenes.json", "clevr/CLEVR_val_scenes_500.json"), CLEVR),
    "clevr-images": Dataset(("clevr/images",), f"Unpack the images of {CLEVR_SITE}/CLEVR_v1.0.zip"),
    "name-games": Dataset(
        ("name-games/NameGame-2015-2018-all.tsv",),
        "Get NameGame-2015-2018-all.tsv from https://github.com/scaplan/name-game",
    ),
    "name-policy": Dataset(
        ("name-games/policies/gpt-4o-more-less.csv",),
        "Get GPT-4o's choices between 'more' and 'less' from "
        "https://github.com/Ariel-Flint-Ashery/LLM-group-size, lay them out for `Policy`,",
    ),
    "cogent-train-a": Dataset(("cogent/CLEVR_trainA_scenes.json",), COGENT),
    "cogent-val-a": Dataset(("cogent/CLEVR_valA_scenes.json",), COGENT),
    "cogent-val-b": Dataset(("cogent/CLEVR_valB_scenes.json",), COGENT),
    "cogent-images": Dataset(
        ("cogent/images",), f"Unpack the images of {CLEVR_SITE}/CLEVR_CoGenT_v1.0.zip"
    ),
}


def data_folders() -> list[Path]:
    """The folder that `KOINESIM_DATA` names, if any, and then the user's cache."""
    own, cache = os.environ.get("KOINESIM_DATA"), user_cache_path("koinesim") / "data"
    return [Path(own).expanduser().absolute(), cache] if own else [cache]


def dataset(name: str) -> Path:
    """Return the path of a public data set, downloading it if it has an open address.

    The folder that `KOINESIM_DATA` names is searched first, and then the user's cache.

    Args:
        name: "wine", "credit", "cifar10", "clevr-train", "clevr-val", "cogent-train-a",
            "cogent-val-a", "cogent-val-b", "name-games" or "name-policy"; or "clevr-images" or
            "cogent-images", for a folder.

    Raises:
        MissingData: The data is absent. The message says how to get it.

    Example:
        Table(path=dataset("wine"), drop=["quality"])
    """
    if name not in DATASETS:
        raise InputError(f"There is no data set {name!r}. {suggest(name, DATASETS)}")
    wanted = DATASETS[name]
    folders = data_folders()
    cache, own = folders[-1], len(folders) > 1
    for path in (folder / file for folder in folders for file in wanted.files):
        if path.exists():
            return path
    failure = ""
    if wanted.url:
        import pooch

        path, downloader = cache / wanted.files[0], pooch.HTTPDownloader(timeout=20)
        try:
            pooch.retrieve(wanted.url, wanted.sha256, path.name, path.parent, downloader=downloader)
            return path
        except ValueError:
            failure = ", and what was downloaded has the wrong checksum"
        except Exception as error:  # Each HTTP library under pooch has errors of its own.
            failure = f", and the download failed ({type(error).__name__})"
    elsewhere = "" if own else f", or as {wanted.files[0]} in a folder that KOINESIM_DATA names"
    raise MissingData(
        f"The {name} data is not on this machine{failure}. {wanted.how} and save it as "
        f"{folders[0] / wanted.files[0]}{elsewhere}."
    )
