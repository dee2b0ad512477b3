"""What an animation shows, on made logs."""

import re
import shutil
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from made_folders import add_evaluation, add_labels, add_words, everyone_plays, games_of, make_run
from PIL import Image

from learning import Naming
from sim import Scenario, run
from sim.analysis import Results
from sim.analysis.plots.layout import Map, invented, strongest
from sim.errors import InputError
from topology import Ring


@pytest.fixture
def naming(tmp_path):
    """Agent 0 teaches word 0 to agent 1, and 2 fails with word 1. Then 2 converts both."""
    games = games_of(
        speaker=[0, 2] * 5 + [2] * 10,
        listener=[1, 3] * 5 + [0, 1] * 5,
        word=[0, 1] * 5 + [1] * 10,
        outcome=["success", "unknown-word"] * 5 + ["success"] * 10,
        topic=[None] * 20,
    )
    folder = make_run(
        tmp_path / "r",
        games,
        agents=4,
        left={3: 15},
        communities=list("nnss"),
        events=[(15, 1.5, "exit")],
    )
    add_words(folder, ["tea", "chai"])
    return Results(folder)


def by_game(frame, column):
    return [part[column].to_list() for part in frame.partition_by("game")]


def test_agents_take_the_colour_of_the_word_that_they_use(naming):
    animation = naming.animate(frames=[0, 10, 20])
    assert by_game(animation.frame, "word") == [[None] * 4, [0, 0, 1, None], [1, 1, 1]]
    last = "Game 20 · 15 of the last 20 games won · exit"
    assert animation.captions == ["Game 0", "Game 10 · 2 words", last]
    assert list(animation.society.palette.legend) == ["tea", "chai", "no word used yet"]


def test_frames_stand_at_events_and_where_words_change(tmp_path):
    """Words change only in games 500 to 700 of 50,000, and the event at 30,001 changes nothing."""
    unsettled = [500 <= game < 700 for game in range(50_000)]
    games = games_of(
        speaker=[0] * 50_000,
        word=[game if failed else 0 for game, failed in enumerate(unsettled)],
        outcome=["unknown-word" if failed else "success" for failed in unsettled],
        topic=[None] * 50_000,
    )
    events = [(500, 50.0, "split"), (30_001, 3000.1, "rejoin")]
    animation = Results(make_run(tmp_path / "r", games, agents=2, events=events)).animate()
    shown = [moment.game for moment in animation.society.moments]
    assert [game for game in shown if not 500 < game < 720] == [0, 500, 30_001, 50_000]
    assert 25 < len(shown) <= 40
    assert animation.captions[1] == "Game 500 · 1 word · split"


def test_no_frame_repeats_the_one_before(tmp_path):
    """Games fail throughout, but both agents have said their only word by game 2."""
    games = games_of(speaker=[0, 1] * 100, word=[3, 4] * 100, outcome=["unknown-word"] * 200)
    moments = Results(make_run(tmp_path / "r", games, agents=2)).animate().society.moments
    assert len(moments) <= 4
    assert (moments[0].game, moments[-1].game) == (0, 200)


def test_one_word_for_everything_at_chance_is_not_called_one_word(tmp_path):
    games = games_of(
        speaker=[0, 1] * 150,
        topic=[0, 1, 2] * 100,
        word=[5] * 300,
        outcome=["success", "misunderstood"] * 150,
    )
    captions = Results(make_run(tmp_path / "r", games, agents=2)).animate().captions
    assert captions[-1] == "Game 300 · 50 of the last 100 games won"
    assert not any("word" in caption for caption in captions)


def test_a_word_has_the_colour_of_its_line_in_the_competition(naming):
    chart = naming.plot_competition()
    lines = zip(chart.frame["form"].unique(maintain_order=True), chart.axes[0].lines, strict=False)
    drawn = {form: line.get_color() for form, line in lines}
    for frames in ([10], [20], 40):
        legend = naming.animate(frames=frames).society.palette.legend
        legend.pop("no word used yet", None)
        assert legend.items() <= drawn.items()


@pytest.mark.slow
def test_a_word_has_one_colour_on_the_whole_page(tmp_path):
    scenario = Scenario(topology=Ring(agents=30), learner=Naming(), games=2000, test_games=0)
    results = run(scenario, tmp_path / "r")
    page = (tmp_path / "r" / "report.html").read_text("utf-8")
    keys = re.findall(r'<i style="background: (#\w+)"></i>([^<]+)', page)
    keys = [key for key in keys if key[1] in results.words()["form"]]
    inks, forms = zip(*keys, strict=True)
    assert len(set(keys)) == len(set(inks)) == len(set(forms)) < len(keys)


def test_only_the_end_of_a_settled_run_shows_everyone_with_the_winning_word(tmp_path):
    scenario = Scenario(topology=Ring(agents=12), learner=Naming(), games=9000, test_games=0)
    results = run(scenario, tmp_path / "r", report=False)
    end = results.summary["games"]
    early, last = by_game(results.animate(frames=[8, end]).frame, "word")
    assert last == [results.games().collect()["word"][-1]] * 12
    assert results.animate(frames=[8]).frame["word"].to_list() == early
    assert len(set(early)) > 2


def test_with_a_world_the_words_for_one_meaning_are_followed(tmp_path):
    games = games_of(speaker=[0, 0, 0, 1, 1, 1], topic=[0, 0, 1, 0, 0, 1], word=[5, 5, 6, 5, 5, 7])
    folder = make_run(tmp_path / "r", games, agents=2)
    add_labels(folder, shape=["cube", "sphere"])
    results = Results(folder)
    assert by_game(results.animate(frames=2).frame, "word")[-1] == [5, 5]
    assert by_game(results.animate(about={"shape": "sphere"}).frame, "word")[-1] == [6, 7]


def test_dialects_stay_as_last_measured(tmp_path):
    folder = make_run(tmp_path / "r", games_of(30), agents=6)
    for game, tongue in ((10, "aaabbb"), (30, "aaaaaa")):
        games = everyone_plays(range(6), lambda s, h, tongue=tongue: tongue[s] == tongue[h])
        add_evaluation(folder, games, "who", game, "all")
    assert [one.game for one in Results(folder).animate().society.moments] == [10, 30]
    animation = Results(folder).animate(frames=[10, 20, 30])
    assert animation.captions[1] == "Game 20 · 2 dialects at 10"
    assert by_game(animation.frame, "dialect") == [[0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1], [0] * 6]


def test_a_traveller_is_drawn_on_its_way(tmp_path):
    folder = make_run(tmp_path / "r", games_of(41), agents=5, communities=[*"nnss", None])
    agents = pl.read_parquet(folder / "agents.parquet")
    agents.with_columns(role=pl.Series(["both"] * 4 + ["traveller"])).write_parquet(
        folder / "agents.parquet"
    )
    places = pl.DataFrame({"place": [0, 1], "community": ["n", "s"]})
    places.write_parquet(folder / "communities.parquet")
    moves = {"time": [1.0, 3.0], "agent": [4, 4], "move": ["depart", "arrive"], "place": [0, 1]}
    pl.DataFrame(moves).write_parquet(folder / "moves.parquet")
    frame = Results(folder).animate(frames=3).frame
    start, middle, end = frame.filter(agent="a4")["x"]
    north, south = (frame.filter(community=name)["x"].mean() for name in "ns")
    assert north < start < middle < end < south


def test_travellers_who_wait_between_communities_do_not_hide_each_other(tmp_path):
    folder = make_run(tmp_path / "r", games_of(41), agents=7, communities=[*"nnss", *[None] * 3])
    agents = pl.read_parquet(folder / "agents.parquet")
    roles = pl.Series(["both"] * 4 + ["traveller"] * 3)
    agents.with_columns(role=roles).write_parquet(folder / "agents.parquet")
    society = Results(folder).animate(frames=2).society
    for one, other in combinations(society.moments[-1].places[4:], 2):
        assert abs(one - other).max() > 2 * society.radius


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_it_saves_as_a_film(naming, tmp_path, suffix):
    if suffix == "mp4" and not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not on the PATH.")
    film = naming.animate(frames=3).save(tmp_path / f"film.{suffix}", dpi=40)
    if suffix == "gif":
        with Image.open(film) as gif:
            assert (gif.n_frames, gif.width) == (3, 240)
    else:
        assert film.read_bytes()[4:8] == b"ftyp"


def test_wrong_calls_name_the_fix(naming, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for call, advice in (
        (lambda: naming.animate().save(tmp_path / "a.mp4"), "needs ffmpeg"),
        (lambda: naming.animate().save(tmp_path / "a.avi"), r"\.gif"),
        (lambda: naming.animate("dialect"), "Intelligibility"),
        (lambda: naming.animate("words"), "'word'"),
        (lambda: naming.animate(frames=1), "from 2"),
        (lambda: naming.animate(frames=[]), "between 0 and 20"),
        (lambda: naming.animate(frames=[5, 21]), "between 0 and 20"),
    ):
        with pytest.raises(InputError, match=advice):
            call()


def test_communities_of_any_sizes_do_not_overlap():
    community = np.repeat(list("abcdef"), [120, 1, 2, 60, 3, 30])
    agents = pl.DataFrame({"agent": range(216), "community": community, "role": "both"})
    agents = agents.with_columns(joined_game=0, left_game=None)
    positions = invented(agents, np.arange(216), [])
    atlas = Map(agents, [positions])
    places = atlas.places(positions)
    assert len(atlas.discs) == 6
    for disc in atlas.discs:
        inside = np.linalg.norm(places - disc.centre, axis=1) <= disc.radius
        assert (inside == (community == disc.name)).all()
    assert ((places > 0) & (places < 1)).all()


def test_a_dense_graph_is_drawn_by_its_strongest_edges():
    source, target = np.triu_indices(60, 1)
    ring = np.isin(target - source, (1, 59))
    edges = pl.DataFrame({"source": source, "target": target, "weight": 1.0 + ring})
    assert (
        strongest(edges, pl.Series(["one"] * 60))
        .sort("source", "target")
        .equals(edges.filter(ring))
    )
