"""Agents who overhear games, and agents with settings of their own."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
from small_runs import log, small, stored

from learning import UNKNOWN, Grounded, Learner, Naming
from sim import Channel, InputError, LearnerGroup, Newcomers, Turnover, Who, check
from topology import Communities, Full


class Ear(Learner):
    """Counts, for each game, who learnt from it as a listener."""

    default_world = None

    def start(self, setup):
        return {"heard": np.zeros((2000, setup.agents), int)}

    def speak(self, state, turn):
        return turn.game

    def interpret(self, state, turn, word):
        return UNKNOWN

    def align(self, state, turn, word, outcome):
        state["heard"][word, turn.agent] += not turn.speaking

    def tables(self, state, agents):
        game, agent = np.nonzero(state["heard"])
        return {
            "heard": pl.DataFrame(
                {"game": game, "agent": agent, "times": state["heard"][game, agent]}
            )
        }


def overheard(play, **settings):
    results = play(small(learner=Ear(), world=None, games=2000, test_games=0, **settings))
    heard = stored(results, "heard").join(log(results), on="game")
    assert log(results)["game"].to_list() == list(range(2000))
    assert heard["times"].max() == 1
    assert (heard["agent"] != heard["speaker"]).all()
    return heard.filter(pl.col("agent") != pl.col("listener"))


def test_all_of_the_speakers_other_neighbours_overhear(play):
    graph = nx.karate_club_graph()
    heard = overheard(play, topology=graph, bystanders="all")
    for speaker, listener, agents in (
        heard.group_by("game", "speaker", "listener").agg("agent").drop("game").rows()
    ):
        assert set(agents) == set(graph[speaker]) - {listener}


def test_a_number_of_them_are_drawn_evenly(play):
    heard = overheard(play, topology=Full(agents=10), bystanders=3)
    assert set(heard["game"].value_counts()["count"]) == {3}
    assert heard["agent"].value_counts()["count"].to_numpy().astype(float) == pytest.approx(
        600, abs=4 * 21
    )


def test_a_bystander_needs_the_word_and_the_feedback_to_arrive(play):
    """The speaker must have had its pointing too, which takes two more messages."""
    heard = overheard(play, bystanders=4, channel=Channel(loss=0.2, latency=1))
    assert len(heard) / 8000 == pytest.approx(0.8**4, abs=0.03)


def test_a_broadcast_word_is_known_to_all_after_one_game(play):
    results = play(small(learner=Naming(), world=None, bystanders="all"))
    assert (results.summary["games"], results.summary["consensus_game"]) == (1, 1)


def test_a_group_has_its_own_settings_and_keeps_them_through_turnover(play):
    deaf = LearnerGroup(who=Who(labels=["0", "1"]), settings={"adopt": False})
    events = [Turnover(at_game=1000, who=Who(labels=["0", "5"]))]
    results = play(small(learner_groups=[deaf], events=events))
    assert results.summary["engine"] == "blocks"
    coined = log(results).drop_nulls("word").unique("word", keep="first", maintain_order=True)
    known = stored(results, "lexicons").join(coined, on="word")
    assert set(known.filter(pl.col("agent") != pl.col("speaker"))["agent"]) == {2, 3, 4, 7}


def test_a_newcomer_joins_the_group_of_its_community(play):
    deaf = LearnerGroup(who=Who(community="0"), settings={"adopt": False})
    events = [Newcomers(at_game=10, who=Who(community=name)) for name in "01"]
    results = play(
        small(topology=Communities(agents=6, travellers=0), learner_groups=[deaf], events=events)
    )
    coined = log(results).drop_nulls("word").unique("word", keep="first", maintain_order=True)
    known = stored(results, "lexicons").join(coined, on="word")
    assert set(known.filter(pl.col("agent") != pl.col("speaker"))["agent"]) == {3, 4, 5, 7}


@pytest.mark.parametrize(
    ("learner", "settings", "message"),
    [
        (Grounded(), {"adpot": False}, "no setting 'adpot'"),
        (Naming(), {"stop_at_consensus": False}, "cannot differ"),
    ],
)
def test_a_setting_that_a_group_cannot_have_is_refused(learner, settings, message):
    with pytest.raises(InputError, match=rf"learner_groups.0: .*{message}"):
        check(small(learner=learner, learner_groups=[LearnerGroup(settings=settings)]))
