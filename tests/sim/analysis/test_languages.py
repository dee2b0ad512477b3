"""Languages and their divergences, from folders whose test games are written out here."""

import json
from functools import partial
from math import log

import numpy as np
import polars as pl
import pytest

from learning import Grounded
from scenarios.builtin.multilingual_2_2_1 import scenario as paper
from sim import InputError, run
from sim.analysis import Results
from sim.analysis.language.divergence import divergence_summary, labelled_games
from sim.analysis.reading.run_folder import RunFolder
from sim.folder import OUTCOMES

# Counts of (cat, word 0), (cat, word 1), (dog, word 0), (dog, word 1).
ONE, OPPOSITE, VAGUE = (3, 0, 0, 3), (0, 3, 3, 0), (2, 1, 1, 2)
REPEATS = 1000
# A share of 0 counts as exp(-UNSAID), and the others as they are.
UNSAID = sum(1 / j for j in range(1, 21))
FAR = 2 * UNSAID
NEAR = (log(3 / 2) + UNSAID - log(3)) / 3
MIDDLING = 2 * (UNSAID - log(3 / 2) + log(3)) / 3
close = partial(pytest.approx, abs=0.005)
HOMES = {"a": 0, "b": 0, "c": 1, "d": 1, "hears": 0, "harks": 0, "heeds": 1, "t": None, "u": None}
LOCALS = {("a", "hears"): ONE, ("b", "hears"): VAGUE, ("c", "heeds"): OPPOSITE}


def divergences(folder):
    games = labelled_games(RunFolder(folder), "test")
    return divergence_summary(games)


def folder_of(path, speech, homes=HOMES, label="class", repeats=REPEATS):
    """Word 0 always succeeds, and word 1 never."""
    ids = {name: number for number, name in enumerate(homes)}
    rows = [
        (ids[speaker], ids[listener], homes[listener], 0, cell // 2, cell % 2)
        for (speaker, listener), counts in speech.items()
        for cell in np.repeat(range(4), np.multiply(counts, repeats)).tolist()
    ]
    schema = dict.fromkeys(["speaker", "listener", "place", "world", "topic", "word"], pl.Int32)
    outcome = pl.col("word").replace_strict({0: "success", 1: "misunderstood"}).cast(OUTCOMES)
    games = pl.DataFrame(rows, schema | {"world": pl.Int16}, orient="row")
    names = ["north", "$south$"]
    tables = {
        "evaluations/test": games.with_columns(outcome=outcome),
        "evaluations": {"name": ["test"], "table": ["test"]},
        "worlds/0": {"entity": [0, 1], f"label:{label}": ["cat", "$dog^$"]},
        "communities": {"place": pl.Series([0, 1], dtype=pl.Int32), "community": names},
        "agents": {
            "agent": pl.Series(list(ids.values()), dtype=pl.Int32),
            "label": list(homes),
            "community": [None if home is None else names[home] for home in homes.values()],
            "role": ["traveller" if home is None else "both" for home in homes.values()],
        },
    }
    for name, table in tables.items():
        (path / name).parent.mkdir(exist_ok=True)
        pl.DataFrame(table).write_parquet(path / f"{name}.parquet")
    (path / "scenario.json").write_text(json.dumps({"scenario": {"learner": {"vocabulary": 2}}}))
    (path / "summary.json").write_text("{}")
    return Results(path)


def test_the_four_divergences_equal_values_worked_out_by_hand(tmp_path):
    visits = {("t", "hears"): ONE, ("t", "harks"): OPPOSITE, ("t", "heeds"): OPPOSITE}
    results = folder_of(tmp_path, LOCALS | {("d", "heeds"): OPPOSITE} | visits)
    found = divergences(tmp_path)
    assert found["intra_local"] == close((NEAR + 0) / 2)
    assert found["inter_local"] == close((FAR + MIDDLING) / 2)
    assert found["intra_travel"] == close(FAR)
    assert found["intra_travel_js"] == pytest.approx(1)
    # In the north the traveller's two manners add up to the uniform distribution.
    assert found["inter_travel"] == close(UNSAID / 2)
    assert found["inter_travel_js"] == close(0.311278)
    assert results.divergences().row(0, named=True) == found


def test_several_travellers_are_compared_with_each_other_and_with_the_locals(tmp_path):
    visits = {("t", "hears"): ONE, ("t", "heeds"): OPPOSITE, ("u", "harks"): VAGUE}
    results = folder_of(tmp_path, LOCALS | visits)
    found = divergences(tmp_path)
    assert (found["intra_travel"], found["inter_travel"]) == close((NEAR, FAR))
    closeness = results.traveller_closeness().filter(speaker="t")
    assert closeness["local"].to_list() == [True, False, False, True]
    assert closeness["divergence"].to_list() == close([NEAR / 2, FAR, (FAR + MIDDLING) / 2, 0])


def test_what_is_undefined_is_null(tmp_path):
    folder_of(tmp_path, {("a", "hears"): ONE, ("b", "hears"): VAGUE})
    defined = [name for name, value in divergences(tmp_path).items() if value is not None]
    assert defined == ["intra_local", "intra_local_js"]
    results = folder_of(tmp_path, LOCALS, label="colour")
    assert divergences(tmp_path) is None
    assert set(results.languages()["class"]) == {"cat", "$dog^$"}
    results = folder_of(tmp_path, LOCALS, repeats=1)
    assert set(divergences(tmp_path).values()) == {None}
    results.plot_divergence().savefig(tmp_path / "too few games.png", dpi=30)
    pl.DataFrame({"entity": [0, 1]}).write_parquet(tmp_path / "worlds" / "0.parquet")
    with pytest.raises(InputError, match="no labels"):
        results.languages()


def test_a_large_population_is_thinned_and_keeps_its_communities(tmp_path):
    homes = {f"agent {n}": n % 2 for n in range(1000)}
    speech = {(name, name): OPPOSITE if home else ONE for name, home in homes.items()}
    results = folder_of(tmp_path, speech, homes, repeats=100)
    assert results.divergence_matrix().height == 200**2
    found = divergences(tmp_path)
    assert (found["intra_local"], found["inter_local"]) == pytest.approx((0, FAR), abs=0.01)
    assert results.plot_languages().get_suptitle() == "10 of 1000 languages"


def test_languages_and_success_by_class_are_the_counts(tmp_path):
    results = folder_of(tmp_path, LOCALS | {("t", "heeds"): ONE})
    vague = results.languages().filter(speaker="b").filter(pl.col("class") == "cat")
    assert vague["probability"].to_list() == pytest.approx([2 / 6, 1 / 6])
    assert vague["share"].to_list() == pytest.approx([2 / 3, 1 / 3])
    sharp = results.languages().filter(speaker="a").select("uses", "probability", "share")
    assert sorted(sharp.rows()) == [(0, 0, 0)] * 2 + [(3 * REPEATS, 0.5, 1)] * 2
    cats = results.class_success().filter(pl.col("class") == "cat")
    assert cats.filter(agent="hears").select("side", "games", "success").row(0) == (
        ("listener", 6 * REPEATS, pytest.approx(5 / 6))
    )
    matrix = results.plot_divergence()
    assert matrix.axes[0].images[0].get_array()[0].tolist() == close([0, NEAR, FAR, 0])
    assert matrix.axes[0].images[0].get_clim() == close((0, FAR))
    for chart in (matrix, results.plot_languages()):
        chart.savefig(tmp_path / "dollars stay text.png", dpi=30)


def test_the_analysis_works_for_the_grounded_learner(tmp_path):
    scenario = paper.changed({"learner": Grounded(), "games": 2500, "test_games": 1000})
    results = run(scenario, tmp_path, report=False)
    assert results.divergences()["inter_local_js"][0] > 0.5
    games = results.games(labels=True).collect()
    classes = pl.read_parquet(tmp_path / "worlds" / "0.parquet")["label:class"]
    last = games.filter(classes.gather(games["topic"]) == "class 2", speaker="traveller-0")
    last = last.filter(pl.col("game") >= 2000)
    curve = results.class_curves(1000).filter(pl.col("class") == "class 2", agent="traveller-0")
    assert curve["game"].to_list() == [1000, 2000, 2500]
    assert curve["success"][-1] == pytest.approx((last["outcome"] == "success").mean())
    lines = results.plot_class_success("class 2", 1000).axes[0].lines
    assert lines[-1].get_ydata().tolist() == curve["success"].to_list()
    with pytest.raises(InputError, match="Did you mean"):
        results.plot_class_success("class2")


def unlabelled(path, speech, repeats=100):
    folder_of(path, speech, repeats=repeats)
    pl.DataFrame({"entity": [0, 1]}).write_parquet(path / "worlds" / "0.parquet")
    return Results(path)


SPEECH = {("a", "hears"): ONE, ("b", "hears"): VAGUE, ("c", "heeds"): OPPOSITE}
SPEECH |= {("t", "hears"): ONE, ("t", "heeds"): OPPOSITE}


def test_the_same_words_for_other_topics_overlap_but_are_not_close(tmp_path):
    found = unlabelled(tmp_path, SPEECH).traveller_closeness()
    assert found["closeness"].to_list() == pytest.approx([5 / 6, 0, 1 / 6, 1])
    assert found["baseline"].to_list() == pytest.approx([2 / 3, None] * 2)
    assert found["word_overlap"].to_list() == [1] * 4
    assert found["divergence"].null_count() == 4


def test_communities_with_their_own_worlds_are_compared_by_their_words(tmp_path):
    results = unlabelled(tmp_path, SPEECH)
    games = pl.read_parquet(path := tmp_path / "evaluations" / "test.parquet")
    own = games.with_columns(
        world=pl.col("place").cast(pl.Int16), word=pl.sum_horizontal("word", 2 * pl.col("place"))
    )
    own.write_parquet(path)
    pl.DataFrame({"entity": [0, 1]}).write_parquet(tmp_path / "worlds" / "1.parquet")
    found = results.traveller_closeness()
    assert found["closeness"].to_list() == pytest.approx([5 / 6, None, None, 1])
    assert found["word_overlap"].to_list() == [1, 0, 0, 1]


def test_a_few_utterances_give_nulls_and_no_traveller_a_refusal(tmp_path):
    found = unlabelled(tmp_path, SPEECH, repeats=1).traveller_closeness()
    assert found["closeness"].count() == found["word_overlap"].count() == 0
    with pytest.raises(InputError, match="no traveller"):
        unlabelled(tmp_path, {("a", "hears"): ONE}).traveller_closeness()
