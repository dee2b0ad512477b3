"""Choosing, drawing and summing up a sweep that crosses conditions with whole topologies."""

import networkx as nx
import numpy as np
import pytest
from made_folders import games_of, make_sweep, rated_games

from scenarios.commands.closing import show_sweep
from sim import InputError
from sim.analysis import COLOURS, Results
from sim.analysis.plots.style import SHARED, named, plain
from topology import Ring, SmallWorld

RING, SMALL = "Ring(agents=77)", "SmallWorld(agents=77, neighbours=6, rewiring=0.2)"
UNFIRED = "The run ended before the event storm was due."


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    runs = []
    for condition in ("storm", "control"):
        for number, topology in enumerate([RING, SMALL]):
            for seed in (1, 2):
                fired = condition == "storm" and topology == RING
                rates = np.full(400, 0.6 + 0.3 * number)
                rates[200:] -= 0.4 * fired
                notices = ["Another notice.", *[UNFIRED] * (condition == "storm" and not fired)]
                content = {
                    "games": rated_games(seed, rates),
                    "window": 50,
                    "events": [(200, 20.0, "storm")] * fired,
                    "summary": {"notices": notices},
                }
                runs.append((condition, seed, {"topology": topology}, content))
    return Results(make_sweep(tmp_path_factory.mktemp("sweep"), runs))


def test_runs_are_chosen_by_the_part_that_was_varied(results):
    ring, small = Ring(agents=77), SmallWorld(agents=77, neighbours=6, rewiring=0.2)
    assert results.where(topology=ring).table()["topology"].to_list() == [RING] * 4
    assert results.where(topology=[ring, small]).table().height == 8
    by_part, by_text = (
        results.differences("train.success", control={"topology": one}) for one in (ring, RING)
    )
    assert by_part.equals(by_text)
    with pytest.raises(InputError, match=r"Nothing has topology = 'Ring\(agents=78\)'"):
        results.where(topology=Ring(agents=78))
    with pytest.raises(InputError, match="networkx graph by its text"):
        results.where(topology=nx.path_graph(3))


def test_the_closing_table_says_once_that_an_event_never_fired(results, capsys):
    show_sweep(results)
    printed = capsys.readouterr().out
    assert f"In 2 of 8 runs (storm, {SMALL}): {UNFIRED}" in printed
    assert printed.count(UNFIRED) == 1
    assert "Another notice" not in printed


def test_a_value_has_a_colour_and_a_condition_a_line_style(results):
    chart = results.plot(metrics="success")
    lines = [line for line in chart.axes[0].lines if len(line.get_xdata()) > 10]
    inks = [line.get_color() for line in lines]
    assert inks[0] == inks[2] != inks[1] == inks[3]
    assert SHARED not in inks
    assert [line.get_linestyle() for line in lines] == ["--", "--", "-", "-"]
    labels = [text.get_text() for text in chart.legends[0].get_texts()]
    assert labels[:4] == [RING, SMALL, "control", "storm"]


@pytest.mark.parametrize("x", [None, "topology"])
def test_long_names_are_wrapped_and_no_number_is_cut(results, x):
    label = results.plot_means("train.success", x).axes[0].get_xticklabels()[-1].get_text()
    assert "\n" in label
    assert "".join(label.split()).endswith("".join(SMALL.split()))
    assert plain(SMALL, 40).startswith("SmallWorld(agents=…")


def test_a_key_into_a_list_labels_its_axis_as_typed():
    assert named("events.0.who.fraction") == "events.0.who.fraction"
    assert named("channel.loss") == "channel loss"


@pytest.mark.parametrize("sizes", [[1], [1, 2]])
def test_of_many_unordered_conditions_eight_are_named_from_highest_to_lowest(tmp_path, sizes):
    """Condition c7 wins 7 of its 40 games. A number that is varied too does not colour them."""
    runs = [
        (f"c{won}", 1, {"n": n}, {"games": games_of(outcome=outcomes), "window": 40})
        for n in sizes
        for won in np.random.default_rng(0).permutation(36)
        for outcomes in [["success"] * won + ["no-word"] * (40 - won)]
    ]
    chart = Results(make_sweep(tmp_path, runs)).plot(metrics="success")
    *names, rest = (text.get_text() for text in chart.legends[0].get_texts())
    assert [name.split(",")[0] for name in names] == [f"c{won}" for won in range(35, -1, -5)]
    assert rest.startswith(f"{len(runs) - 8} others")
    lines = chart.axes[0].lines
    ends = {line.get_color(): 40 * line.get_ydata()[-1] for line in lines}
    assert [ends[ink] for ink in COLOURS] == pytest.approx(range(35, -1, -5))
    assert len(lines) == len(runs)
