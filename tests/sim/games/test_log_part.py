"""Parts of the log, as polars reads them back."""

import io

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from sim.folder import OUTCOMES
from sim.games.log import LogColumns
from sim.games.log_part import write_part
from sim.metrics.log import NULL_IF_NEGATIVE, WITH_REPLY

COLUMNS = {name: empty.dtype for name, empty in LogColumns._field_defaults.items()}
del COLUMNS["reply"]
GAUGES = ["größe", "b", "c"]


def made(games, random):
    """Each column has a range of its own, from one value to all, and none, some or only nulls."""

    def integers(kind, least=0):
        most = np.iinfo(kind).max
        low = int(random.choice([least, 0, random.integers(most), most]))
        high = min(low + int(2 ** random.uniform(0, random.choice([2, 17, 33]))) - 1, most)
        return random.integers(low, high, games, kind, endpoint=True)

    columns = {name: integers(kind) for name, kind in COLUMNS.items() if kind != np.float64}
    columns |= {
        "time": random.exponential(size=games).cumsum(),
        "duration": random.random(games) * random.integers(2),
        "outcome": random.integers(5, size=games, dtype=np.uint8),
        "coherent": random.integers(2, size=games, dtype=np.int8),
        "reply": integers(np.int32),
        "gauges": np.stack([integers(np.int32, low) for low in (0, -5, -(2**31))], axis=1),
    }
    for name in NULL_IF_NEGATIVE:
        columns[name][random.random(games) < random.choice([0, 0.3, 1])] = -1
    return columns


def plainly(first, columns):
    games = pl.DataFrame({name: columns[name] for name in [*COLUMNS, "reply"]}).with_columns(
        *(pl.when(pl.col(name) >= 0).then(name) for name in NULL_IF_NEGATIVE),
        game=first + pl.int_range(pl.len()),
        outcome=OUTCOMES.categories.gather(columns["outcome"]),
    )
    gauges = pl.DataFrame(dict(zip(GAUGES, columns["gauges"].T, strict=True)))
    return games.select(WITH_REPLY.names()).cast(WITH_REPLY).hstack(gauges)


def written(first, columns):
    write_part(file := io.BytesIO(), first, columns, GAUGES)
    return file.getvalue()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.sampled_from([0, 1, 2, 7, 128, 129, 130, 1001, 5000]), st.integers(0, 10**12))
def test_a_part_reads_back_as_it_was(games, first):
    columns = made(games, np.random.default_rng(first))
    assert_frame_equal(
        pl.read_parquet(written(first, columns)), plainly(first, columns), check_exact=True
    )


def test_every_width_of_indices_reads_back():
    random = np.random.default_rng(1)
    columns = made(140_001, random)
    for bits in range(1, 18):
        columns["speaker"] = 65_000 + random.integers(2**bits, size=140_001, dtype=np.int32)
        speakers = pl.read_parquet(written(0, columns), columns=["speaker"])["speaker"]
        assert np.array_equal(speakers, columns["speaker"])


def test_filters_find_the_extremes_and_the_nulls_among_parts_of_polars_own():
    """Readers skip a file by its statistics, and an extended run has parts of both writers."""
    for seed in range(5):
        columns = made(300, np.random.default_rng(seed))
        (games := plainly(50, columns)).write_parquet(own := io.BytesIO())
        both = pl.scan_parquet([written(50, columns), own.getvalue()])
        for column in games.drop("outcome", "coherent"):
            extremes = column.drop_nulls().sort().gather([0, -1]) if column.count() else []
            tests = [pl.col(column.name) == value for value in extremes]
            for test in *tests, pl.col(column.name).is_null():
                assert both.filter(test).collect().height == 2 * games.filter(test).height
