"""Where words came from, and means across runs in which some were never said."""

import polars as pl
import pytest
from made_folders import add_labels, add_words, games_of, make_run, make_sweep

from learning import Naming, Neural
from sim import Commit, InputError, Intelligibility, Scenario, Split, Who, run, sweep
from sim.analysis import Results
from sim.analysis.language import counting
from topology import Blocks


def one_word_wins(tmp_path):
    """The north's word is all that is said in the end in three runs, and the south's in one."""
    runs = []
    for seed, winner in enumerate([0, 0, 0, 1]):
        games = games_of(
            speaker=[0, 2] * 20,
            listener=[2, 0] * 20,
            word=[0, 1] + [winner] * 38,
            topic=[winner] * 40,
        )
        runs.append(("a", seed, {}, {"games": games, "communities": list("nnsss")}))
    results = Results(make_sweep(tmp_path, runs))
    for folder in sorted((tmp_path / "runs").iterdir()):
        add_words(folder, ["tea", "chai"])
        add_labels(folder, shape=["cube", "sphere"])
    return results


def test_means_across_runs_count_what_was_never_said(tmp_path):
    results = one_word_wins(tmp_path)
    frames = {
        "origin": results.word_origins().filter(community="s"),
        "form": results.word_shares().filter(game=40),
        "word": results.word_shares().filter(game=40),
        "shape": results.uses("shape").filter(form="tea"),
    }
    for by, frame in frames.items():
        means = results.means("share", frame=frame, by=by).sort("mean")
        assert means.select("runs", "mean").rows() == [(4, 0.25), (4, 0.75)], by


def test_too_many_zeros_are_cut_to_the_commonest_values(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(counting, "MAX_ROWS", 16)
    shares = one_word_wins(tmp_path).word_shares()
    assert shares.filter(form="tea").height == 16
    assert shares["uses"].sum() == 160
    assert "Only the 1 commonest of 2" in caplog.text


def test_a_word_that_two_agents_came_up_with_has_no_coiner(tmp_path):
    games = games_of(speaker=[0, 2, 3, 4], listener=[1, 3, 0, 0], word=[0, 0, 1, 1])
    results = Results(make_run(tmp_path / "r", games, communities=list("nnsss")))
    assert results.words()["coined_by"].to_list() == [None, None]
    spoken = results.word_origins().filter(pl.col("uses") > 0)
    assert spoken.select("community", "origin", "uses").rows() == [
        ("n", None, 1),
        ("s", "s", 2),
        ("s", None, 1),
    ]


def played(tmp_path, learner, **settings):
    usual = {"topology": Blocks(agents=(4, 4), p_in=1, p_out=1), "games": 1000, "test_games": 0}
    return run(Scenario(learner=learner, **usual | settings), tmp_path, report=False)


@pytest.mark.parametrize("bystanders", [0, 2])
@pytest.mark.parametrize(
    ("preset", "origins"),
    [(None, ["0", "1"]), (("tea", "chai"), ["0", "1"]), ("tea", [None, None])],
)
def test_communities_that_never_met_borrow_nothing(tmp_path, preset, origins, bystanders):
    learner = Naming(preset=preset, stop_at_consensus=False)
    results = played(tmp_path, learner, events=[Split(at_game=0)], bystanders=bystanders)
    assert results.word_origins().filter(share=1)["origin"].to_list() == origins
    assert results.words()["coined_by"].is_null().to_list() == [bool(preset)] * len(results.words())


@pytest.mark.parametrize("length", [1, 2])
def test_a_fixed_vocabulary_has_no_origins(tmp_path, length):
    results = played(tmp_path, Neural(length=length), games=100)
    with pytest.raises(InputError, match="fixed vocabulary"):
        results.word_origins()
    assert results.words()["coined_by"].count() == results.words()["coined_game"].count() == 0


def test_a_committed_word_is_from_where_the_committed_live(tmp_path):
    commit = Commit(at_game=0, word="new", who=Who(community="1"))
    results = played(tmp_path, Naming(preset="old"), events=[commit])
    assert results.word_origins(100).filter(share=1)["origin"].to_list() == ["1", "1"]
    assert results.words()["coined_by"].count() == 0


def test_a_later_commitment_does_not_change_where_an_invented_word_came_from(tmp_path):
    learner, split = Naming(stop_at_consensus=False), Split(at_game=0)
    plain = played(tmp_path / "plain", learner, events=[split])
    north = plain.words().filter(pl.col("coined_by").cast(int) < 4).sort("uses").row(-1, named=True)
    commit = Commit(at_game=500, word=north["form"], who=Who(community="1"))
    results = played(tmp_path / "commit", learner, events=[split, commit])
    assert results.words().filter(word=north["word"])["coined_by"].item() == north["coined_by"]
    assert results.word_origins(every=500).filter(share=1)["origin"].to_list() == list("0101")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_run_that_stops_at_consensus_has_the_shares_of_playing_on(tmp_path, seed):
    stopped, whole = (
        played(tmp_path / str(stop), Naming(stop_at_consensus=stop), games=3000, seed=seed)
        for stop in (True, False)
    )
    assert stopped.summary["games"] < 1000
    assert stopped.word_shares().equals(whole.word_shares())
    assert stopped.word_origins().drop("uses").equals(whole.word_origins().drop("uses"))
    ours, theirs = (results.word_origins(every=500) for results in (stopped, whole))
    assert ours["share"].to_list() == pytest.approx(theirs["share"].to_list(), abs=0.01)


def test_seeds_that_stop_at_consensus_still_count_in_later_measurements(tmp_path):
    scenario = Scenario(
        learner=Naming(),
        topology=Blocks(agents=(10, 10), p_in=1, p_out=0.1),
        events=[Intelligibility(every=500, games_per_pair=4)],
        games=3000,
        test_games=0,
    )
    varied = {"stopped": {}, "whole": {"learner.stop_at_consensus": False}}
    results = sweep(scenario, tmp_path, seeds=4, conditions=varied, jobs=1, report=False)
    stopped, whole = (results.where(condition=name) for name in varied)
    assert stopped.table()["games"].min() < 500 < 3000 == stopped.table()["games"].max()
    for call, columns in {
        "dialect_agreement": ["dialects", "alone", "largest", "adjusted_rand", "within"],
        "intelligibility": ["speaker", "listener", "success", "coherence"],
        "intelligibility_by_distance": ["distance", "pairs", "success"],
    }.items():
        ours, theirs = (
            getattr(runs, call)()["seed", "game", *columns] for runs in (stopped, whole)
        )
        assert ours.equals(theirs), call
