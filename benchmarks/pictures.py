"""How fast CLEVR's pictures are measured, and how well the simulated sensors agree with them.

`speed` measures on one core, without the cache, and includes reading the scene files and the
pictures' checksums. `agreement` prints the table of docs/reference/clevr.md.
"""

import os
import tempfile

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ["LOKY_MAX_CPU_COUNT"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"

import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measuring import main, rounded, table

from sim import Clevr, dataset
from sim.worlds.vision import pictures
from sim.worlds.vision.scene_files import objects_of
from sim.worlds.vision.sensors import SENSORS, simulate


def short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def sources() -> tuple[tuple[Path, Path], Path]:
    return (dataset("clevr-train"), dataset("clevr-val")), dataset("clevr-images")


def measure_anew() -> list[str]:
    files, images = sources()
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.object(pictures, "user_cache_path", lambda name: Path(cache)),
    ):
        start = time.process_time()
        found = Clevr(path=files[0], test_path=files[1], images=images).measurements()
        seconds = time.process_time() - start
    count = found["scene"].n_unique()
    return [f"{count:,}", rounded(count / seconds)]


def speed(options) -> None:
    table(["Task", "Pictures", "Pictures per CPU-second"], {"Measuring CLEVR": measure_anew})


def agreement(options) -> None:
    files, images = sources()
    found = pictures.PicturedScenes(*files, images).pictures
    measured = pictures.measurements(found)
    objects = objects_of([picture.scene for picture in found.values()])
    visible = measured["area"].is_not_null()
    simulated = simulate(objects, np.random.default_rng(0)).filter(visible)
    measured = measured.filter(visible)
    area = measured["area"]
    print(f"{len(found):,} pictures, {len(area):,} objects.")
    print(f"Area: mean {area.mean():,.0f}, sd {area.std():,.0f}, median {area.median():,.0f}.\n")
    print(
        "| Sensor | Measured | Simulated | Median difference | Correlation |\n" + "|---" * 5 + "|"
    )
    for name in SENSORS:
        true, ours = measured[name].to_numpy(), simulated[name].to_numpy()
        cells = [f"{short(values.mean())} ± {short(values.std())}" for values in (true, ours)]
        cells += [short(np.median(abs(true - ours))), f"{np.corrcoef(true, ours)[0, 1]:.3f}"]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(__doc__, speed=speed, agreement=agreement)
