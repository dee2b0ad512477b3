"""Tables that get past the reader must also get through the report."""

from pathlib import Path

import numpy as np
import polars as pl

from sim.analysis import Results

RUN = ["run", "--out", "a", "--set", "games=1500", "--set", "test_games=2000"]
RUN += ["--set", "world.kind=table", "--set", "world.path=t.csv"]


def write(header, *more):
    rows = np.random.default_rng(0).normal(5, 2, (200, 3)).round(2).tolist()
    Path("t.csv").write_text("\n".join([header, *(f"{a},{b},{c}" for a, b, c in rows), *more]))


def test_names_that_polars_takes_for_patterns_are_renamed(koinesim):
    write("*,^a.*$,a")
    done = koinesim(*RUN)
    assert "'*' reads as a pattern, so it is now '*_'" in done.out
    assert set(Results("a").concepts()["sensor"]) == {"*_", "^a.*$_", "a"}


def test_the_largest_floats_as_no_data_codes_are_pointed_out_and_reported(koinesim):
    write("a,b,c", "1.79e308,1,2", "-1.79e308,2,3")
    done = koinesim(*RUN)
    assert (done.status, "1% of the range: a." in done.out) == (0, True)
    concepts = Results("a").concepts()
    assert concepts["mean"].is_finite().all()
    assert concepts["text"].str.len_chars().max() < 30


def test_a_code_for_a_gap_is_pointed_out_until_it_is_dealt_with(koinesim):
    write("a,b,c", "1,-999,2")
    short = [*RUN[3:], "--set", "window=10"]
    assert "1% of the range: b." in koinesim("run", *short).out
    for remedy in ("world.missing=[-999]", "world.rank=true"):
        done = koinesim("run", *short, "--set", remedy)
        assert (done.status, "Extreme" in done.out) == (0, False)


def test_a_label_that_explains_no_word_is_not_shown_as_a_meaning(koinesim):
    write("a,b,c")
    site = pl.Series("site", ["north"] * 190 + ["south"] * 10)
    pl.read_csv("t.csv").with_columns(site).write_csv("t.csv")
    koinesim(*RUN, "--set", "world.labels=site")
    cards = Results("a").plot_concepts().frame
    assert cards.height
    assert not cards["used_for"].str.contains("north").any()
