"""Labelled feature vectors in a NumPy archive, such as `koinesim features` writes."""

import math
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray

from sim.errors import InputError
from sim.inputs.tables import check_file
from sim.worlds.limits import check_size

ALIASES = {"x": "features", "y": "labels"}
ARRAYS = ("features", "labels", "class_names", "split")


def read_archive(path: Path) -> pl.DataFrame:
    """Return one column per feature, then `class`, and `split` if the file has one."""
    check_file(path, "world")
    try:
        with ZipFile(path) as archive:
            arrays = _arrays(archive, path.name)
    except InputError:
        raise
    except (BadZipFile, OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"world.path: cannot read {path} as a NumPy archive: {error}") from error
    features = arrays["features"]
    if features.dtype.kind not in "fiub":
        raise InputError(f"{path.name}: `features` must be numbers, not {features.dtype}.")
    by_feature = features.reshape(len(features), -1).T
    columns = [
        pl.Series(f"feature_{number}", values.astype(np.float64))
        for number, values in enumerate(by_feature, 1)
    ]
    labels = _per_row(arrays, "labels", path.name)
    if "class_names" in arrays and labels.dtype.is_numeric():
        names = pl.Series(arrays["class_names"].astype(str).ravel())
        if not labels.is_in(pl.Series(np.arange(len(names))).cast(labels.dtype).implode()).all():
            raise InputError(
                f"{path.name}: `labels` must be whole numbers from 0 to {len(names) - 1}, one for "
                "each of the `class_names`."
            )
        labels = names.gather(labels.cast(pl.Int64))
    columns.append(labels.alias("class"))
    if "split" in arrays:
        columns.append(_per_row(arrays, "split", path.name))
    return pl.DataFrame(columns)


def _arrays(archive: ZipFile, source: str) -> dict[str, NDArray[Any]]:
    stems = {Path(member).stem.lower(): member for member in archive.namelist()}
    members = {ALIASES[stem]: stems[stem] for stem in stems if stem in ALIASES} | stems
    if "features" not in members or "labels" not in members:
        raise InputError(
            f"{source} must hold the arrays `features` and `labels`, and has: {', '.join(stems)}. "
            "Save it with numpy.savez(path, features=..., labels=...)."
        )
    arrays = {}
    for name in (name for name in ARRAYS if name in members):
        with archive.open(members[name]) as file:
            first = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(
                file
            )
            if dtype.hasobject:
                raise InputError(
                    f"{source}: `{name}` holds Python objects, and loading those could run code. "
                    "Save it as numbers or text, with `.astype(str)` for instance."
                )
            if not shape or 0 in shape:
                raise InputError(f"{source}: `{name}` has the shape {shape}, so it holds no rows.")
            check_size(source, shape[0], math.prod(shape[1:]), "Save a part of it.")
            file.seek(0)
            arrays[name] = npy.read_array(file, allow_pickle=False)
    return arrays


def _per_row(arrays: dict[str, NDArray[Any]], name: str, source: str) -> pl.Series:
    values, rows = arrays[name], len(arrays["features"])
    if values.size != rows:
        raise InputError(
            f"{source}: `{name}` has the shape {values.shape}. It needs one value for each of the "
            f"{rows:,} rows of `features`."
        )
    return pl.Series(name, values.ravel().astype(np.float64 if values.dtype.kind in "fiu" else str))
