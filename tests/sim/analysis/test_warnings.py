"""Each notice that puts a result in doubt is provoked, and must stand out on the page."""

import networkx as nx
import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import (
    Classes,
    LearningOn,
    Scenario,
    Shapes,
    Split,
    Table,
    When,
    check,
    import_games,
    run,
)
from sim.analysis.pages.page import Section
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report.played import run_headline, with_notices
from sim.runs import migrations, stored_origin
from topology import Communities, Network

X, Y = np.random.default_rng(0).random((2, 300)).tolist()


def warnings_in(notices):
    return with_notices(Section(""), notices).notes


def table(**columns):
    return {"world": Table(frame=pl.DataFrame({"x": X, "y": Y} | columns))}


def test_plain_input_has_notices_but_no_warning():
    notices = check(Scenario(**table(kind=["red", "blue"] * 150, empty=[1] * 300)))
    assert len(notices) > 2
    assert not warnings_in(notices)


@pytest.mark.parametrize(
    "settings",
    [
        table(x=[1, 2, 3] * 100, y=[1, 2] * 150),
        table(x=[-1e9, *X[1:]]),
        table(x=[None, *X[1:]], y=[None, *Y[1:]]),
        table(row=range(300)),
        table(kind=["Red", "red", "blue"] * 100),
        table(kind=["1", "red", "blue", "green"] * 75),
        {
            "world": Classes(
                frame=pl.DataFrame(
                    {"x": X, "label": [*"abc" * 90, *"ab" * 15]}
                    | {"part": ["train"] * 270 + ["test"] * 30}
                ),
                split="part",
                candidates=2,
            )
        },
        {"learner": Naming(), "world": Shapes(scenes=20)},
        {"learner": Naming(), "topology": Network.of(nx.Graph([(0, 1), (2, 3)]))},
    ],
    ids=["seen", "extreme", "blank", "index", "alike", "mixed", "class", "unused", "parts"],
)
def test_doubtful_input_is_a_warning(settings):
    assert len(warnings_in(check(Scenario(**settings)))) == 1


def never(sim):
    yield sim.when(When(below=0, window=1000))


@pytest.mark.parametrize(
    "settings",
    [
        {"events": [LearningOn(when=When(below=0, window=1000))]},
        {"processes": [never]},
        {"events": [Split(at_game=10)], "topology": Communities(agents=[3, 3], travellers=1)},
    ],
    ids=["unfired", "waiting", "parts"],
)
def test_a_doubtful_ending_is_a_warning(tmp_path, settings):
    run(Scenario(learner=Naming(), games=1100, test_games=0, **settings), tmp_path, report=False)
    assert len(run_headline(RunFolder(tmp_path)).notes) == 1


def test_a_change_of_rules_is_a_warning():
    known = vars(migrations) | vars(stored_origin)
    changes = [text for name, text in known.items() if name.startswith("NEW_")]
    assert len(changes) >= 4
    assert warnings_in(changes) == changes


def test_recorded_games_without_outcomes_are_a_warning(tmp_path):
    games = pl.DataFrame({"speaker": [*"ab"], "listener": [*"ba"], "word": [*"xy"]})
    import_games(games, tmp_path, report=False)
    assert len(run_headline(RunFolder(tmp_path)).notes) == 1
