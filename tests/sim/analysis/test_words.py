from collections import Counter

import numpy as np
import polars as pl
import pytest
from made_folders import (
    add_concepts,
    add_evaluation,
    add_labels,
    add_words,
    games_of,
    make_run,
    random_games,
)

from sim import import_games
from sim.analysis import Results
from sim.errors import InputError
from sim.metrics import log


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(log, "CHUNK", 4)


def test_a_words_life(tmp_path):
    games = games_of(
        speaker=[1, 2, 0, 0, 1, 1, 2, 2],
        listener=[2, 0, 4, 1, 0, 2, 0, 0],
        word=[0, 0, 0, 1, None, 1, 1, 1],
        outcome=["unknown-word", "success", "lost", "success", "no-word", *["success"] * 3],
    )
    folder = make_run(tmp_path / "r", games, turns=1, part=3)
    add_words(folder, ["old", "new"])
    assert Results(folder).words().rows() == [
        (0, "old", "a1", 0, 0.0, 3, 1, 3, 3, None, 2, 2, 0.2),
        (1, "new", "a0", 3, 0.3, 4, 4, 3, 3, None, 7, None, None),
    ]


def test_a_word_is_dead_when_nobody_present_holds_it_or_says_it(tmp_path):
    games = games_of(speaker=[0, 1, 2], listener=[3, 3, 3], word=[0, 1, 2])
    folder = make_run(tmp_path / "r", games, left={1: 3})
    add_concepts(folder)
    words = Results(folder).words()
    assert words.select("holders", "died_game").rows() == [(1, None), (1, 1), (0, 2)]


def test_labels_in_the_log_and_the_events(tmp_path):
    games = games_of(speaker=[2, 0], word=[1, None])
    folder = make_run(tmp_path / "r", games, events=[(1, 0.1, "blow")])
    add_words(folder, ["ba", "bo"])
    named = Results(folder).games(labels=True).select("speaker", "listener", "form").collect()
    assert named.rows() == [("a2", "a1", "bo"), ("a0", "a1", None)]
    assert Results(folder).events()["agents"].to_list() == [["a0", "a1"]]


def test_concepts_in_the_datas_own_units(tmp_path):
    folder = make_run(tmp_path / "r", games_of(3))
    add_words(folder, ["zapose", "demoxu"])
    add_concepts(folder)
    assert Results(folder).concepts().select("agent", "form", "text").rows() == [
        ("a0", "zapose", "island Dream (75%)"),
        ("a0", "zapose", "sugar 12.3 ± 1.4"),
        ("a0", "zapose", "mass 510 ± 200"),
        ("a1", "demoxu", "sugar 24.00 ± 0.20"),
    ]
    assert Results(folder).lexicons().row(1) == ("a1", 1, "demoxu", 0.0)


def test_what_a_word_is_used_for(tmp_path):
    games = games_of(
        speaker=[0] * 4 + [1] * 12,
        listener=[2] * 16,
        word=[0] * 4 + [1] * 12,
        topic=[0, 0, 0, 1] + [1] * 2 + [2, 3] * 5,
    )
    folder = make_run(tmp_path / "r", games, part=5)
    labels = {"shape": ["sphere", "cube"] * 2, "size": ["small"] * 2 + ["large"] * 2}
    add_labels(folder, **labels)
    add_evaluation(folder, games.head(3))
    results = Results(folder)
    assert results.meanings().select("uses", "text").rows() == [(12, None), (4, None)]
    often = make_run(
        tmp_path / "often", pl.concat([games] * 10).with_columns(games_of(160)["game"])
    )
    add_labels(often, **labels)
    assert Results(often).meanings().select("word", "text", "baseline").rows() == [
        (1, "83% large objects", 10 / 16),
        (0, "75% small spheres", 3 / 16),
    ]
    assert results.uses("shape", agent="a0").drop("form").rows() == [
        (0, "sphere", 3, 0.75),
        (0, "cube", 1, 0.25),
    ]
    assert results.uses(["size", "shape"], evaluation="test")["share"].to_list() == [1.0]
    assert results.word_shares({"size": "small"})["uses"].to_list() == [4, 2]
    with pytest.raises(InputError, match="Did you mean 'shape'"):
        results.uses("shapes")
    with pytest.raises(InputError, match="No agent is labelled"):
        results.meanings(agent="nobody")


@pytest.mark.parametrize("uses", [2, 10, 50])
def test_words_that_are_said_at_random_mean_nothing(tmp_path, uses, monkeypatch):
    monkeypatch.setattr(log, "CHUNK", 10_000)
    random, count = np.random.default_rng(0), 100 * uses
    games = games_of(word=random.integers(100, size=count), topic=random.integers(24, size=count))
    folder = make_run(tmp_path / "r", games)
    add_labels(folder, a=list("abcd") * 6, b=sorted("uvwxyz" * 4))
    assert Results(folder).meanings()["meaning"].count() <= 5


def test_word_shares_count_each_span(tmp_path):
    games = random_games(1, 700)
    shares = Results(make_run(tmp_path / "r", games, part=90)).word_shares()
    start = 0
    for span in shares.partition_by("game", maintain_order=True):
        said = Counter(games[start : span["game"][0]]["word"].drop_nulls())
        expected = {word: said[word] / said.total() for word in range(12)}
        assert dict(span.select("word", "share").rows()) == pytest.approx(expected)
        start = span["game"][0]
    assert start == 700


def test_whose_words_won(tmp_path):
    games = games_of(
        speaker=[0, 2, 1, 3, 0, 2, 3, 3],
        listener=[1, 3, 2, 4, 3, 4, 4, 4],
        word=[0, 1, 0, 1, 0, 0, 0, 1],
    )
    results = Results(make_run(tmp_path / "r", games, part=3, communities=list("nnsss")))
    assert results.word_origins(4).drop("game", "uses").rows() == [
        ("n", "n", 1.0),
        ("n", "s", 0.0),
        ("s", "n", 2 / 3),
        ("s", "s", 1 / 3),
    ]
    early = results.word_origins(every=4).filter(pl.col("game") == 4)
    assert early["share"].to_list() == [1, 0, 0, 1]


def test_a_run_without_games_has_no_words(tmp_path):
    results = Results(make_run(tmp_path / "r", games_of(0), communities=list("nnsss")))
    assert results.words().height == results.word_shares().height == 0
    assert results.word_origins().height == 0


def test_words_that_were_coined_in_one_game_stand_in_the_order_of_their_numbers(tmp_path):
    pairs = np.arange(60).reshape(-1, 2)
    columns = {"speaker": 0, "listener": 1, "word": pairs[:, 0], "reply": pairs[:, 1]}
    people = import_games(pl.DataFrame(columns), tmp_path / "games", reply="reply", report=False)
    assert people.words()["form"].to_list() == [str(word) for word in range(60)]
