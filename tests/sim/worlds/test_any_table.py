"""Any table either runs, with scores and weights from 0 to 1, or is refused with a message."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from sim import InputError, Scenario, Table, run
from sim.inputs.tables import File, Layout, read_records
from sim.worlds import Catalogue
from topology import Full

CELLS = st.sampled_from(
    [
        st.floats(),
        st.floats(width=32, min_value=0, max_value=1),
        st.sampled_from([-1.7e308, 1.7e308, 0.0, 5e-324]),
        st.integers(0, 1),
        st.integers(-(2**63), 2**63 - 1),
        st.booleans(),
        st.dates(),
        st.sampled_from(["a", "b", "é", "<b>$", "NA", "?", " ", "1,5", "2"]),
        st.text(max_size=4),
    ]
)
PIECES = [
    *',,,;\t \n\n\n\r"#%.-01279aé',
    "NA",
    "1.5",
    "1,234",
    "\ufeff",
    "sep=",
    "Total",
    "$",
    "e9",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


@st.composite
def frames(draw):
    rows = draw(st.integers(6, 16))
    names = draw(st.lists(st.text(max_size=3), min_size=1, max_size=4, unique=True))
    columns = {}
    for name in names:
        cells = draw(CELLS)
        gappy = cells | st.none() if draw(st.booleans()) else cells
        columns[name] = draw(st.lists(gappy, min_size=rows, max_size=rows))
    return pl.DataFrame(columns)


def seeded(examples):
    options = settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(7)(options(test))


@pytest.mark.slow
def test_any_frame_runs_or_is_refused(tmp_path_factory):
    ran = []

    @seeded(30)
    @given(frames(), st.booleans())
    def check(frame, rank):
        world = Table(frame=frame, rank=rank, scene_size=(2, 3), test_share=0.5)
        scenario = Scenario(world=world, topology=Full(agents=3), games=400, test_games=50)
        folder = tmp_path_factory.mktemp("run")
        try:
            summary = run(scenario, folder, report=False).summary
        except InputError as error:
            refusal = str(error)
        else:
            concepts = pl.read_parquet(folder / "concepts.parquet")
            scores = pl.read_parquet(folder / "lexicons.parquet")["score"]
            assert scores.is_between(0, 1).all()
            assert concepts["weight"].is_between(0, 1).all()
            assert concepts["mean"].is_finite().all()
            assert concepts["sd"].is_finite().all()
            assert 0 <= summary["test"]["success"] <= 1
            ran.append(len(scores))
            return
        assert "world.frame" in refusal

    check()
    assert np.count_nonzero(ran) > 10


def percepts_or_refusal(path, **settings):
    try:
        entities = Table(path=path, **settings).load(np.random.default_rng(0))
    except InputError as error:
        return str(error)
    return Catalogue([entities])


@seeded(300)
@given(TEXT)
def test_any_text_gives_percepts_or_a_message_that_names_the_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    result = percepts_or_refusal(path)
    if isinstance(result, str):
        assert "any.csv" in result
    else:
        features = result.features[0]
        assert (
            (features >= 0) & (features <= np.maximum(result.categories, 1)) | (features == np.inf)
        ).all()
    try:
        records = read_records(File(path, Layout(), "topology"), ("a",))
    except InputError as error:
        result = str(error)
        assert "any.csv" in result
    else:
        assert len(records.lines) == records.cells.height > 0


@seeded(100)
@given(
    st.lists(
        st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from(["", "My table\n", "Results, day 2\n\n"]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, rows, separator, decimal, title):
    rows = [[0.5, 0.25, -1.5], [7.5, 1.75, 2.5], *rows]
    text = io.StringIO()
    cells = [[repr(number).replace(".", decimal) for number in row] for row in rows]
    csv.writer(text, delimiter=separator).writerows([["x", "y y", "z"], *cells])
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    path.write_bytes((title + text.getvalue()).encode())
    readings = Table(path=path).load(np.random.default_rng(0)).readings
    assert readings.columns == ["x", "y y", "z"]
    assert readings.rows() == list(map(tuple, rows))
