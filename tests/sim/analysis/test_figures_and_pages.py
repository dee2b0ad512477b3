import re
import subprocess
import sys
from html.parser import HTMLParser
from io import BytesIO

import polars as pl
import pytest
from condensing import condense
from made_folders import (
    add_concepts,
    add_evaluation,
    add_labels,
    add_words,
    everyone_plays,
    games_of,
    make_run,
    make_sweep,
    random_games,
)
from matplotlib.text import Text

from sim.analysis import Results, Section, plain, write_page
from sim.errors import InputError

ODD = r"_<b>$\x$"
"""Markup in a page, broken mathematics in a plot, and hidden in a legend."""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def texts(chart):
    chart.savefig(BytesIO(), format="png", dpi=30)
    return "\n".join(text.get_text().replace(r"\$", "$") for text in chart.findobj(Text))


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    games = random_games(1, 200, words=2)
    folder = make_run(
        tmp_path_factory.mktemp("odd") / "r",
        games,
        labels=[f"{ODD}{i}" for i in range(5)],
        communities=[ODD, ODD, "s", "s", None],
        events=[(50, 5.0, ODD), (90, 9.0, ODD, "end")],
        summary={"notices": [f"Left out {ODD}."]},
    )
    add_words(folder, [ODD, "bo"])
    add_concepts(folder, [ODD, "mass", "island"])
    add_labels(folder, kind=[ODD])
    add_evaluation(folder, games)
    for game in (100, 200):
        played = everyone_plays(range(5), lambda s, h, game=game: game > 100 or s // 2 == h // 2)
        add_evaluation(folder, played, ODD, game, "all", [(0, 1), (1, 2), (2, 3)])
    return Results(folder)


@pytest.mark.parametrize(
    "draw",
    [
        lambda r: r.plot(),
        lambda r: r.plot(by="agent", metrics="success", x="time"),
        lambda r: r.plot_competition(),
        lambda r: r.plot_concepts(),
        lambda r: r.plot_intelligibility(),
        lambda r: r.plot_intelligibility("community", game=90),
    ],
)
def test_users_text_stays_text_in_figures(odd, draw):
    assert ODD in texts(draw(odd))


def test_a_figure_draws_its_frame_and_shows_in_a_notebook(odd):
    chart = odd.plot(metrics="success")
    assert chart.axes[0].lines[0].get_ydata().tolist() == odd.curves()["success"].to_list()
    assert chart.frame["mean"].to_list() == odd.curves()["success"].to_list()
    assert chart._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="Did you mean 'success'"):
        odd.plot(metrics="sucess")


def test_the_dialect_graph_keeps_agents_in_place(odd):
    early, late = odd.plot_dialects().frame.partition_by("game")
    assert early["dialect"].to_list() == [0, 0, 1, 1, None]
    assert late["dialect"].to_list() == [0] * 5
    assert early["x", "y"].equals(late["x", "y"])
    assert odd.plot_dialects([120]).frame["game"].unique().to_list() == [100]


def test_matplotlib_is_loaded_late_and_left_as_it_was(odd):
    script = f"""
import sys
from sim.analysis import Results
results = Results({str(odd.folder)!r})
results.curves()
assert "matplotlib" not in sys.modules
import matplotlib
before = dict(dict.items(matplotlib.rcParams))
results.plot()._repr_png_()
assert "matplotlib.pyplot" not in sys.modules
assert dict(dict.items(matplotlib.rcParams)) == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_repeated_events_are_one_row_of_ticks(tmp_path):
    events = [(game, game / 10, "turnover") for game in range(2000)]
    chart = Results(make_run(tmp_path / "r", games_of(2000), events=events)).plot(metrics="success")
    assert len(chart.axes[0].lines) == 2
    assert "turnover (2,000 times)" in texts(chart)


def test_convergence_finds_a_power_law_and_keeps_runs_that_never_converged(tmp_path):
    def run(size, consensus):
        return {"games": games_of(10), "summary": {"agents": size, "consensus_game": consensus}}

    runs = [(None, 1, {"topology.agents": n}, run(n, 3 * round(n**1.5))) for n in (4, 16, 64)]
    runs.append((None, 1, {"topology.agents": 100}, run(100, None)))
    chart = Results(make_sweep(tmp_path, runs)).plot_convergence()
    assert chart.frame["reached"].to_list() == [True, True, True, False]
    assert "slope 1.50" in texts(chart)
    assert "lower bound" in texts(chart)


def test_a_runs_report_is_one_file_in_which_text_stays_text(odd):
    page = Page(odd.report(ODD, [Section(ODD, ODD, pl.DataFrame({ODD: [ODD]}), code=ODD)]))
    assert "b" not in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert (page.tags.count("input"), page.tags.count("svg")) == (1, 2)
    for expected in (f"Left out {ODD}.", f"{ODD} 12.3 ± 1.4", f"agent {ODD}0", "2 dialects"):
        assert expected in page.text
    assert (odd.folder / "dynamics.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("games", [0, 1])
def test_the_tiniest_runs_have_reports(tmp_path, games):
    folder = make_run(tmp_path / "r", games_of(games))
    assert f"played {games} game" in Page(Results(folder).report()).text


def test_a_condensed_run_has_a_report(tmp_path):
    folder = make_run(tmp_path / "r", random_games(1, 50))
    condense(folder, 50)
    assert Page(Results(folder).report()).tags.count("img") == 1


def test_a_sweeps_report_shows_its_failures(tmp_path):
    runs = [
        (ODD, seed, {"n": n}, {"games": random_games(seed, 30 * seed)})
        for n in (1, 2)
        for seed in (1, 2)
    ]
    runs += [(ODD, 3, {"n": 1}, f"Traceback\nKeyError: {ODD}"), (ODD, 3, {"n": 2}, None)]
    results = Results(make_sweep(tmp_path, runs))
    page = Page(results.report())
    assert "b" not in page.tags
    assert "6 runs: 4 finished, 1 failed, 1 unfinished" in page.text
    assert f"KeyError: {ODD}" in page.text
    assert "KeyError" in Page(results.where(status="failed").report()).text


def test_a_long_table_says_how_much_is_left_out(tmp_path):
    section = Section("Rows", table=pl.DataFrame({"n": range(1700)}))
    assert re.search("1,200 more rows", Page(write_page(tmp_path / "p.html", "T", [section])).text)


def test_long_labels_that_differ_at_the_end_stay_apart():
    first, second = (plain(f"/a/long/path/{'x' * 80}/{name}.csv", 40) for name in ("one", "two"))
    assert (first[-7:], second[-7:], len(first)) == ("one.csv", "two.csv", 40)


def test_letters_that_the_font_lacks_get_one_notice(tmp_path, caplog, recwarn):
    folder = make_run(tmp_path / "r", games_of(20), events=[(10, 1.0, "张三李四")])
    write_page(tmp_path / "page.html", "", [Section("", figures=[Results(folder).plot()])])
    assert caplog.text.count("font.family") == 1
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_a_report_shows_whatever_a_learner_supplied(tmp_path):
    own = {"mood": {"calm": 0.25, "motto": ODD}, "divergence": 7.5}
    runs = [("a", 1, {}, {"games": games_of(20), "summary": own})]
    sweep = Results(make_sweep(tmp_path, runs))
    run = sweep.one(seed=1)
    for name in ("trust", "concepts"):
        table = pl.DataFrame({"agent": [0], "belief": [f"in {name}"]})
        table.write_parquet(run.folder / f"{name}.parquet")
    for results in (run, sweep):
        text = Page(results.report()).text
        for expected in ("mood.calm", "0.25", ODD, "7.5", "in trust", "in concepts"):
            assert expected in text
