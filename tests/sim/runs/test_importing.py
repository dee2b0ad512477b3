"""Recorded games as results, and learners on their pairing."""

import polars as pl
import pytest

from learning import NameGame, Naming
from scenarios.cli import main
from sim import (
    InputError,
    Results,
    Scenario,
    explain,
    fork,
    import_games,
    pairing,
    play_beside,
    resume,
    sweep,
)

GAMES = """room,speaker,listener,word,reply,bot_a,bot_b
../x,007,7,ada,bea,no,no
b,007,cy,<b>x</b>,<b>x</b>,no,no
../x,7,bot,bea,bea,no,yes
../x,bot,007,bea,na,yes,no
../x,007,7,,bea,no,no
../x,7,007,bea,bea,no,no
"""
BOTH = {"reply": "reply", "group": "room", "missing": ["na"]}


@pytest.fixture
def imported(tmp_path):
    def imported(text=GAMES, report=False, **settings):
        (path := tmp_path / "games.csv").write_text(text)
        return import_games(path, tmp_path / "people", report=report, **settings)

    return imported


def test_a_missing_answer_is_neither_a_failure_nor_a_word(imported):
    people = imported(**BOTH)
    assert people.table()["condition", "games", "agents"].rows() == [("../x", 5, 3), ("b", 1, 2)]
    run = people.one(condition="../x")
    games = run.games(labels=True).collect()
    assert games["speaker", "listener", "form", "reply_form", "outcome"].rows() == [
        ("007", "7", "ada", "bea", "misunderstood"),
        ("7", "bot", "bea", "bea", "success"),
        ("bot", "007", "bea", None, "lost"),
        ("007", "7", None, "bea", "lost"),
        ("7", "007", "bea", "bea", "success"),
    ]
    assert run.summary["train"]["success"] == run.curves()["success"][-1] == pytest.approx(2 / 3)
    assert run.words()["form", "uses"].sort("form").rows() == [("ada", 1), ("bea", 7)]
    assert run.graph()["007"]["7"]["weight"] == 3


def test_a_long_group_is_not_cut_at_the_end_of_a_short_one(imported):
    assert imported(**BOTH).table(equal_times=True)["train.success"].to_list() == [2 / 3, 1]


@pytest.mark.parametrize("scripted", [["bot"], "bot", ["bot_a", "bot_b"]])
def test_scripted_players_are_marked(imported, scripted):
    assert imported(**BOTH, scripted=scripted).agents().filter("scripted")["label"].item() == "bot"


def test_without_replies_success_is_unknown_or_as_recorded(tmp_path):
    table = pl.DataFrame(
        {"speaker": [1, 2, 1, 1], "listener": [2, 3, 3, 2], "word": ["a", "b", None, "a"]}
    ).with_columns(ok=pl.Series([True, False, False, True]), round=pl.Series([10, 9, 9, 2]))
    bare = import_games(table, tmp_path / "bare", report=False)
    assert bare.summary["train"]["success"] is bare.summary["train"]["lost"] is None
    assert bare.games().collect()["outcome"].null_count() == 4
    assert bare.curves()["lost"].is_null().all()
    assert bare.words()["successes"].is_null().all()
    assert bare.words()["form", "reach"].sort("form").rows() == [("a", 2), ("b", 2)]
    run = import_games(table, tmp_path / "ok", success="ok", time="round", report=False)
    assert run.games().collect()["time", "outcome"].rows() == [
        (0, "success"),
        (7, "misunderstood"),
        (7, "lost"),
        (8, "success"),
    ]


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ("b,cy,cy,a,a,no,no", {}, "line 8: the speaker is also the listener"),
        ("b,,cy,a,a,no,no", {}, "line 8: 'speaker' is missing"),
        (",7,cy,a,a,no,no", {}, "line 8: 'room' is missing"),
        ("b,7,cy,a,b,c,no,no", {}, "line 8: 8 cells"),
        ("b,7,cy,a,a,no,maybe", {"scripted": ["bot_a", "bot_b"]}, "line 8: 'bot_b' must be"),
        ("", {"missing": None}, "line 5: 'na' could be a word or a missing answer"),
        ("", {"word": "words"}, "no column 'words'. Did you mean 'word'"),
        ("", {"word": "reply"}, "given twice"),
        ("", {"scripted": ["robot"]}, "no player is called 'robot'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(imported, tmp_path, row, settings, message):
    with pytest.raises(InputError, match=message):
        imported(GAMES + row, **BOTH | settings)
    assert not (tmp_path / "people").exists()


def test_a_record_is_neither_overwritten_nor_played_on(imported, tmp_path):
    people = imported(**BOTH)
    with pytest.raises(InputError, match="already holds"):
        imported(**BOTH)
    with pytest.raises(InputError, match="already holds"):
        play_beside(NameGame(), people, people.folder)
    with pytest.raises(InputError, match="inside the record"):
        play_beside(NameGame(), people, people.folder / "both")
    with pytest.raises(InputError, match="imported games"):
        sweep(Scenario(learner=NameGame()), people.folder, jobs=1)
    for folder in people.folder, people.runs()[0].folder:
        for go_on in resume, lambda f: fork(f, tmp_path / "fork", {}), lambda f: explain(f, 0):
            with pytest.raises(InputError, match="imported games"):
                go_on(folder)


@pytest.mark.slow
def test_the_command_writes_reports_in_which_answers_stay_text(tmp_path, capsys):
    (path := tmp_path / "games.txt").write_text(GAMES.replace(",", "|"))
    options = [
        "--reply",
        "reply",
        "--group",
        "room",
        "--missing",
        "na",
        "--set",
        "separator=|",
        "--scripted",
        "bot",
    ]
    with pytest.raises(SystemExit) as stopped:
        main(["import", str(path), "--out", str(tmp_path / "people"), *options])
    assert stopped.value.code == 0
    assert "games: 6; players: 5; groups: 2" in capsys.readouterr().out
    page = Results(tmp_path / "people").one(condition="b").report().read_text()
    assert "as recorded" in page
    assert "The society over time" in page
    assert "<b>x</b>" not in page


@pytest.mark.slow
def test_a_learner_meets_the_same_partners_in_the_same_order_and_roles(imported, tmp_path):
    people = imported(**BOTH)
    for _ in range(2):
        both = play_beside(NameGame(), people, tmp_path / "both", seeds=2, jobs=1, report=False)
    assert both.table()["players"].to_list() == ["recorded"] * 2 + ["simulated"] * 4
    for name, real in zip(people.table()["condition"], people.runs(), strict=True):
        met = real.games(labels=True).select("speaker", "listener").collect()
        assert pairing(real).contacts["source", "target"].rows() == met.rows()
        for run in both.where(condition=name).runs():
            assert run.games(labels=True).select("speaker", "listener").collect().equals(met)
    assert set(both.where(condition="../x").plot().frame["players"]) == {"recorded", "simulated"}


def test_the_commonest_names_shares_in_the_experiments_of_2015(data, tmp_path):
    people = import_games(
        data / "name-games" / "NameGame-2015-2018-all.tsv",
        tmp_path / "people",
        speaker="Agent_A_id",
        listener="Agent_B_id",
        word="Agent_A_output",
        reply="Agent_B_output",
        group="OrigExpNum",
        missing=["na"],
        report=False,
    )
    # Two of the 14,028 rows have no partner and no answer, and so 4 of the 1,460 missing answers.
    games = people.games().collect()
    assert games.height == 14_028 - 2
    assert games["word"].null_count() + games["reply"].null_count() == 1_460 - 4
    shares = {55: 0.232, 56: 0.287, 70: 0.361, 72: 0.274, 73: 0.471, 75: 0.268}
    shares |= {65: 0.987, 71: 0.911, 77: 0.924, 83: 0.943, 86: 0.994}
    for group, share in shares.items():
        run = people.one(condition=str(group))
        last = run.games().collect().tail(2 * run.summary["agents"])
        answers = pl.concat([last["word"], last["reply"]]).drop_nulls()
        commonest = answers.value_counts()["count"].max()
        assert commonest / len(answers) == pytest.approx(share, abs=5e-4)
    assert people.one(condition="65").summary["train"]["success"] == pytest.approx(0.97, abs=5e-3)


@pytest.mark.slow
def test_a_learner_plays_on_after_consensus_and_says_whose_seats_it_takes(tmp_path, caplog):
    games = pl.DataFrame({"speaker": ["a", "bot"] * 50, "listener": ["bot", "a"] * 50})
    games = games.with_columns(word=pl.lit("x"))
    people = import_games(games, tmp_path / "people", scripted="bot", report=False)
    both = play_beside(Naming(), people, tmp_path / "both", seeds=1, jobs=1, report=False)
    assert both.table()["games"].to_list() == [100, 100]
    assert "seats of scripted players too (1)" in caplog.text


def test_whole_numbers_that_one_column_has_as_decimals_are_the_same(imported):
    run = imported("speaker,listener,word,reply\n1,2.0,7,7.0\n2,1.0,3.0,\n", reply="reply")
    games = run.games(labels=True).collect()
    assert games["speaker", "listener", "form", "outcome"].rows() == [
        ("1", "2", "7", "success"),
        ("2", "1", "3.0", "lost"),
    ]
