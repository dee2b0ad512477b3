import json
import re
import subprocess
import sys
import zlib
from base64 import b64decode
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

from scenarios.commands.closing import show_run, show_sweep
from sim.analysis import Results, Section, colour, plain, write_page
from sim.analysis.pages.page import png
from sim.errors import InputError

ODD = r"_<b>$\x$"
"""Markup in a page, broken mathematics in a plot, and hidden in a legend."""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.cells, self.text = [], [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if rows := dict(attributes).get("data-rows"):  # All of a table, with its rows' details.
            (columns,) = json.loads(zlib.decompress(b64decode(rows)))
            self.cells += [cell for column in columns.values() for cell in column if cell]

    def handle_data(self, data):
        self.text += "" if self.cdata_elem else data  # Scripts and styles are not read.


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


@pytest.mark.slow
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
    assert page.tags.count("input") == 1
    for expected in (f"Left out {ODD}.", f"{ODD} 12.3 ± 1.4", f"agent {ODD}0", "1 dialect"):
        assert expected in page.text
    assert (odd.folder / "dynamics.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("games", [0, 1])
def test_the_tiniest_runs_have_reports(tmp_path, games):
    folder = make_run(tmp_path / "r", games_of(games))
    assert f"played {games} game" in Page(Results(folder).report()).text


def test_a_condensed_run_has_a_report(tmp_path):
    folder = make_run(tmp_path / "r", random_games(1, 50))
    condense(folder)
    assert "communicative success" in Page(Results(folder).report()).text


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


def test_without_scripts_a_long_table_says_how_much_is_left_out(tmp_path):
    section = Section("Rows", table=pl.DataFrame({"n": range(1700)}))
    assert re.search("1,650 more rows", Page(write_page(tmp_path / "p.html", "T", [section])).text)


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
        page = Page(results.report())
        text = page.text + " ".join(page.cells)
        for expected in ("mood.calm", "0.25", ODD, "7.5", "in trust", "in concepts"):
            assert expected in text


def boxes_overlap(texts):
    boxes = [text.get_window_extent() for text in texts]
    return any(one.overlaps(other) for i, one in enumerate(boxes) for other in boxes[:i])


def test_events_names_and_ticks_keep_apart(tmp_path):
    events = [(game, game / 10, "turnover") for game in range(0, 2000, 20)]
    events += [(900, 90.0, "a storm"), (910, 91.0, "a flood"), (1990, 199.0, "the very last")]
    chart = Results(make_run(tmp_path / "r", games_of(2000), events=events)).plot(metrics="success")
    chart.draw_without_rendering()
    ticks = [line for line in chart.axes[0].lines if line.get_marker() == "|"]
    assert len(ticks) == len(chart.axes[0].texts) == 4
    assert not boxes_overlap([*chart.axes[0].texts, *ticks, *chart.legends])


def test_an_arms_event_is_its_own_and_a_shared_burn_in_is_nobodys(tmp_path):
    def run(later, *events):
        outcome = ["success", "no-word"] * 50 + [later] * 100
        return {"games": games_of(outcome=outcome), "events": [(20, 2.0, "all"), *events]}

    split = run("no-word", (100, 10.0, "split"), (150, 15.0, "split", "end"))
    runs = [("control", 1, {}, run("success")), ("split", 1, {}, split)]
    (axes,) = Results(make_sweep(tmp_path, runs)).plot(metrics="success").axes
    assert not axes.patches
    assert {text.get_text(): text.get_color() for text in axes.texts} == {
        "all": "#444444",
        "split": colour(1),
    }
    curves = [line for line in axes.lines if len(line.get_xdata()) > 2]
    starts = {line.get_color(): line.get_xdata()[0] for line in curves}
    assert (starts.pop(colour(0)), starts.pop(colour(1)), *starts.values()) == (100, 100, 10)


def test_the_names_of_small_communities_do_not_overlap(tmp_path):
    names = [
        name
        for name, size in zip(["SDOC", "SCOM", "DG", "DMI"], [1, 1, 1, 57], strict=True)
        for _ in range(size)
    ]
    folder = make_run(tmp_path / "r", games_of(3), agents=60, communities=names)
    add_evaluation(folder, everyone_plays(range(60), lambda s, h: True, 1), "who", 3, "all")
    chart = Results(folder).plot_intelligibility()
    chart.draw_without_rendering()
    for labels in (chart.axes[0].get_xticklabels(), chart.axes[0].get_yticklabels()):
        assert len(labels) == 4
        assert not boxes_overlap(labels)


def test_a_page_takes_a_sample_of_many_measured_agents(tmp_path):
    folder = make_run(tmp_path / "r", games_of(3), agents=320)
    games = everyone_plays(range(320), lambda s, h: s % 2 == h % 2, 1)
    add_evaluation(folder, games, "who", 3, "all")
    text = Page(Results(folder).report()).text
    assert "uses 300 of the agents" in text
    assert "2 dialects" in text


def test_the_headline_gives_success_between_any_two_beside_that_between_neighbours(
    tmp_path, capsys
):
    scores = {"coherence": 0.5, "inventory": None, "chance": None}
    summary = {"test": {"success": 0.79, **scores}, "any_two": {"success": 0.33, **scores}}
    sweep = Results(
        make_sweep(tmp_path, [("a", 1, {}, {"games": games_of(9), "summary": summary})])
    )
    for results, show in ((sweep, show_sweep), (sweep.one(seed=1), show_run)):
        show(results)
        for text in (Page(results.report()).text, results._repr_html_(), capsys.readouterr().out):
            assert "any two" in text
            assert re.search(r"79[.%].*33[.%]|33%.*79%", text, re.DOTALL)


def test_a_run_of_a_sweep_is_titled_without_its_checksum(tmp_path):
    (tmp_path / "study" / "runs").mkdir(parents=True)
    folder = make_run(tmp_path / "study" / "runs" / "split-68aa3e060b-seed-3", games_of(9))
    assert "<h1>study, split, seed 3</h1>" in Results(folder).report().read_text()


def test_a_runs_picture_is_its_plot(tmp_path):
    results = Results(make_run(tmp_path / "r", random_games(1, 50)))
    results.report()
    assert (results.folder / "dynamics.png").read_bytes() == png(results.plot())


@pytest.mark.parametrize("lost", ["games/000000000000.parquet", "agents.parquet", "events.parquet"])
def test_a_report_names_what_was_deleted(tmp_path, lost):
    folder = make_run(tmp_path / "r", games_of(20))
    (folder / lost).unlink()
    with pytest.raises(InputError, match="deleted"):
        Results(folder).report()


def test_a_report_names_an_empty_summary(tmp_path):
    folder = make_run(tmp_path / "r", games_of(20))
    (folder / "summary.json").write_text("{}")
    with pytest.raises(InputError, match=r"summary\.json"):
        Results(folder).report()


@pytest.mark.parametrize("way", ["error file", "page", "listed folder", "evaluation"])
def test_a_page_neither_embeds_nor_overwrites_a_file_outside_its_folder(tmp_path, way):
    folder = make_sweep(tmp_path / "s", [("a", 1, {}, {"games": games_of(9)})])
    run, outside = folder / "runs" / "n=[0]", tmp_path / "x.error.txt"
    outside.write_text("private")
    if way == "error file":
        (folder / "runs" / "n=[0].error.txt").symlink_to(outside)
    elif way == "page":
        (folder / "report.html").symlink_to(outside)
    elif way == "listed folder":
        listed = folder / "sweep.json"
        listed.write_text(listed.read_text().replace("runs/n=[0]", "../x"))
    else:
        add_evaluation(run, everyone_plays(range(5), lambda s, h: True), "who", 9, "all")
        (run / "evaluations" / "who-9.parquet").rename(tmp_path / "x.parquet")
        table = pl.read_parquet(run / "evaluations.parquet", glob=False)
        table.with_columns(table=pl.lit("../../../../x")).write_parquet(run / "evaluations.parquet")
    with pytest.raises(InputError, match=r"link|outside"):
        Results(folder).report()
    assert outside.read_text() == "private"
