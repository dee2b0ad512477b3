"""A listener's word travels back with its pointing, and counts as a word that was said."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import NO_WORD, UNKNOWN, Learner, Naming
from sim import Channel, InputError, Scenario, explain, resume, run
from topology import Full

AGENTS, WINDOW = 8, 5
SLOW = Channel(latency=0.4, loss=0.1)


class Answering(Learner):
    """Replies with one of five words, or with none, and notes what its steps see."""

    default_world = None

    def start(self, setup):
        return {"last": np.arange(setup.agents)}

    def speak(self, state, turn):
        if not turn.speaking or turn.reply != NO_WORD:
            raise ValueError("only the speaker speaks, before any reply")
        return state["last"][turn.agent]

    def reply(self, state, turn, word):
        if turn.draw < 0.3:
            return word
        return NO_WORD if turn.draw > 0.9 else 100 + int(5 * turn.random())

    def interpret(self, state, turn, word):
        return 0 if turn.reply == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        if turn.reply != NO_WORD and turn.draw < 0.5:
            state["last"][turn.agent] = turn.reply if turn.speaking else word


class CompiledAnswering(Answering):
    compiled = True


def scenario(learner=None, **settings):
    usual = {"games": 600, "test_games": 50, "inventory_window": WINDOW, "window": 50}
    return Scenario(
        learner=learner or Answering(), topology=Full(agents=AGENTS), **usual | settings
    )


def said(games):
    for speaker, listener, word, reply in games["speaker", "listener", "word", "reply"].rows():
        yield speaker, word
        if reply is not None:
            yield listener, reply


def test_the_reply_decides_coherence_and_is_lost_with_its_messages(tmp_path):
    games = run(scenario(channel=SLOW), tmp_path / "run", report=False).games().collect()
    ended, lost = games.filter(pl.col("outcome") != "lost"), games.filter(outcome="lost")
    same = ended["word"].eq_missing(ended["reply"]).to_list()
    assert same == ended["coherent"].to_list() == (ended["outcome"] == "success").to_list()
    assert 0 < lost["reply"].null_count() < lost.height
    assert (games["word"] >= 100).any()  # Only a speaker who heard a reply can begin that.


def test_a_learner_without_a_reply_has_no_column(tmp_path):
    assert "reply" not in run(scenario(Naming()), tmp_path / "run", report=False).games().collect()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"channel": SLOW, "bystanders": 2}])
def test_both_paths_and_a_resume_give_one_log(tmp_path, settings):
    python = run(scenario(**settings), tmp_path / "python", report=False).games().collect()
    for engine in "blocks", "messages":
        whole = scenario(CompiledAnswering(), engine=engine.replace("blocks", "auto"), **settings)
        run(whole.changed({"games": 250}), tmp_path / engine, report=False)
        results = resume(tmp_path / engine, whole, report=False)
        assert results.summary["engine"] == engine
        assert_frame_equal(results.games().collect(), python)


def test_analyses_count_both_players_words(tmp_path):
    results = run(scenario(channel=SLOW), tmp_path / "run")
    games = results.games(labels=True).collect()
    assert games["reply_form"].null_count() == games["reply"].null_count()
    games = results.games().collect()
    uses = Counter(word for _, word in said(games))
    assert dict(results.words()["word", "uses"].rows()) == uses
    assert dict(results.word_shares().group_by("word").agg(pl.sum("uses")).rows()) == uses
    for game, inventory in results.curves()["game", "inventory"].drop_nulls().rows():
        turns = defaultdict(list)
        for agent, word in said(games.head(game)):
            turns[agent].append(word)
        sizes = [len(set(words[-WINDOW:])) for words in turns.values()]
        assert inventory == pytest.approx(np.mean(sizes))
    assert results.summary["train"]["inventory"] == pytest.approx(inventory)
    unlogged = scenario(channel=SLOW, keep_log=False)
    run(unlogged.changed({"games": 250}), tmp_path / "unlogged", report=False)
    resumed = resume(tmp_path / "unlogged", unlogged, report=False)
    assert_frame_equal(resumed.curves(), results.curves())
    assert resumed.summary["train"] == results.summary["train"]


def test_explain_tells_the_reply(tmp_path):
    games = run(scenario(), tmp_path / "run", report=False).games(labels=True).collect()
    game = games.filter(pl.col("reply") != pl.col("word")).row(3, named=True)
    story = str(explain(tmp_path / "run", game["game"], scenario()))
    assert f'The listener replies "{game["reply_form"]}".' in story
    assert "Warning" not in story


def test_a_bad_reply_is_named(tmp_path):
    class Rude(Answering):
        def reply(self, state, turn, word):
            return "no"

    with pytest.raises(InputError, match=r"Rude\.reply returned 'no' in game 0"):
        run(scenario(Rude()), tmp_path / "run", report=False)
