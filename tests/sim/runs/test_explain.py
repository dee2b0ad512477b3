"""Replaying to one game."""

import pytest
from small_runs import log, small, stored, table

from learning import Naming
from sim import ChangeSensors, Channel, InputError, explain, fork


@pytest.mark.parametrize("channel", [Channel(), Channel(latency=0.5, loss=0.1)])
def test_the_story_agrees_with_the_log(channel, play):
    results = play(small(channel=channel))
    forms = dict(stored(results, "words").select("word", "form").rows())
    for row in log(results)[[0, 7, 1500, 1501, 1502, 2999]].rows(named=True):
        story = explain(results.folder, row["game"])
        assert (story.speaker.label, story.listener.label, story.outcome, story.time) == (
            str(row["speaker"]),
            str(row["listener"]),
            row["outcome"],
            row["time"],
        )
        assert story.speaker.word == forms.get(row["word"])
        assert story.scene.row(story.topic) == table().frame.row(row["topic"])


def test_the_first_game_is_an_invention_and_an_adoption(play):
    story = explain(play(small()).folder, 0)
    word, text = story.speaker.word, str(story)
    assert f"{word}: new, score 0.5" in story.speaker.changes
    assert f"{word}: score 0.5 -> 0.4" in story.speaker.changes
    assert f"{word}: new, score 0.5" in story.listener.changes
    assert "The listener does not know the word." in text


def test_a_fork_is_explained_on_both_sides_of_its_start(play, tmp_path):
    changes = {"games": 2000, "seed": 9, "events": [ChangeSensors(at_game=1200, noise=0.1)]}
    child = fork(play(small(games=1000)).folder, tmp_path / "child", changes, report=False)
    for game in 500, 1000, 1700:
        row, story = log(child).row(game, named=True), explain(child.folder, game)
        assert (story.time, story.outcome) == (row["time"], row["outcome"])


def test_a_game_that_was_never_played_is_refused(play):
    results = play(small(learner=Naming(), world=None))
    assert "Outcome: success" in str(explain(results.folder, results.summary["games"] - 1))
    for game in -1, results.summary["games"], 3000:
        with pytest.raises(InputError, match="`game=`"):
            explain(results.folder, game)
