from itertools import product

import numpy as np
import polars as pl
import pytest

import sim.state.simulation
from learning import Policy
from sim import (
    Channel,
    Commit,
    InputError,
    Scenario,
    Turnover,
    Who,
    check_learner,
    load_scenario,
    run,
    sweep,
)
from topology import Full, Ring

NAMES = ["tea", "NA", "7"]


def written(path, rule, memory=2):
    """Write the table of `rule(said, heard)`, in another order than the learner's."""
    rows = [
        [" ".join(said), " ".join(heard), *rule(said, heard)]
        for games in range(memory, -1, -1)
        for heard, said in product(product(NAMES, repeat=games), repeat=2)
    ]
    pl.DataFrame(rows, schema=["said", "heard", *NAMES], orient="row").write_csv(path)
    return path


def only(name):
    return [float(name == other) for other in NAMES]


def tangled(said, heard):
    """A certain choice, which depends on every place of the history."""
    if not said:
        return [0.5, 0.25, 0.25]
    weighted = sum((place + 1) * NAMES.index(name) for place, name in enumerate(said + heard[::-1]))
    return only(NAMES[(weighted + len(said) + (heard[0] == "7") + (said[-1] == "NA")) % 3])


def copying(said, heard):
    return only(heard[-1]) if heard else [0.5, 0.25, 0.25]


def played(path, preset=None, **settings):
    settings = {"games": 400, "test_games": 0} | settings
    return run(Scenario(learner=Policy(path=path, preset=preset), **settings), report=False)


def answers(results):
    games = results.games(labels=True).collect()
    return games.select("speaker", "listener", "form", "reply_form").iter_rows()


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_every_answer_is_that_of_the_players_own_history(tmp_path, engine):
    results = played(
        written(tmp_path / "p.csv", tangled),
        topology=Ring(agents=12),
        events=[Turnover(every=100, who=Who(count=2))],
        engine=engine,
    )
    assert results.summary["engine"] == ("blocks" if engine == "auto" else "messages")
    past = {}
    for speaker, listener, word, reply in answers(results):
        for agent, own, other in (speaker, word, reply), (listener, reply, word):
            said, heard = past.get(agent, ((), ()))
            assert tangled(said, heard)[NAMES.index(own)] > 0
            past[agent] = (*said, own)[-2:], (*heard, other)[-2:]
    assert len(past) > 12


def test_a_table_without_memory_gives_its_probabilities(tmp_path):
    results = played(written(tmp_path / "p.csv", copying, memory=0), games=20_000)
    said = [name for row in answers(results) for name in row[2:]]
    assert [said.count(name) / 40_000 for name in NAMES] == pytest.approx(
        [0.5, 0.25, 0.25], abs=0.01
    )


def test_committed_agents_keep_their_word_and_a_preset_is_only_a_history(tmp_path):
    path = written(tmp_path / "p.csv", lambda said, heard: only("7"))
    commit = Commit(at_game=0, who=Who(labels=["0"]), word="tea")
    for speaker, listener, word, reply in answers(played(path, "NA", events=[commit])):
        assert [word, reply] == ["tea" if agent == "0" else "7" for agent in (speaker, listener)]


@pytest.mark.parametrize(("slip", "stops"), [(0, True), (0.001, False)])
def test_only_a_consensus_that_cannot_break_ends_the_run(tmp_path, slip, stops):
    path = written(tmp_path / "p.csv", lambda *history: [p + slip for p in copying(*history)])
    assert (played(path, "tea").games().collect().height < 400) == stops


@pytest.mark.parametrize(
    "settings", [{"preset": "chai"}, {"events": [Commit(at_game=399, word="chai")]}]
)
def test_a_name_that_the_table_lacks_is_refused(tmp_path, settings):
    with pytest.raises(InputError, match="the table has no name 'chai'"):
        played(written(tmp_path / "p.csv", tangled), **settings)


GOOD = "said,heard,a,b\n,,0.5,0.5\na,a,1,0\na,b,0,1\nb,a,1,0\nb,b,0,1\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b,a,1,0\n", "", "no row for said = 'b' and heard = 'a'"),
        (",,0.5,0.5\n", "", "no row for said = '' and heard = ''"),
        ("b,a,1,0", "a,b,1,0", "line 5: this history is also in p.csv, line 4"),
        ("b,a,1,0", "b,c,1,0", "line 5: the name 'c' has no column"),
        ("b,a,1,0", "b b,a,1,0", "line 5: said and heard must hold equally many"),
        ("b,a,1,0", "b,a,0.6,0.6", "line 5: give each"),
        ("b,a,1,0", "b,a,1.5,-0.5", "line 5: give each"),
        ("b,a,1,0", "b,a,1,", "line 5: give each"),
        ("b,a,1,0", "b,a,all,0", "line 5: 'all' in the column 'a' is not a number"),
        ("said,", "own,", "needs the columns said and heard"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, old, new, message):
    (tmp_path / "p.csv").write_text(GOOD.replace(old, new))
    with pytest.raises(InputError, match=message):
        played(tmp_path / "p.csv")


def test_other_layouts_give_the_same_games(tmp_path):
    plain = written(tmp_path / "p.csv", tangled)
    (tmp_path / "p.txt").write_text("# A model\n" + plain.read_text().translate({44: ";", 46: ","}))
    pl.read_csv(plain, infer_schema=False).write_parquet(tmp_path / "p.parquet")
    (tmp_path / "s.toml").write_text(
        'games = 400\ntest_games = 0\n[learner]\nkind = "policy"\npath = "p.parquet"\n'
    )
    games = played(plain).games().collect()
    assert played(tmp_path / "p.txt").games().collect().equals(games)
    assert run(load_scenario(tmp_path / "s.toml"), report=False).games().collect().equals(games)


def test_a_sweep_reads_the_table_once_and_notices_an_edit(tmp_path, monkeypatch):
    reads, read = [], sim.state.simulation.read_table
    monkeypatch.setattr(
        sim.state.simulation, "read_table", lambda *a, **k: reads.append(a) or read(*a, **k)
    )
    path = written(tmp_path / "p.csv", tangled)
    scenario = Scenario(learner=Policy(path=path), games=50, test_games=0)
    options = {"keep": "summary", "jobs": 1, "report": False}
    sweep(scenario, tmp_path / "sweep", seeds=20, **options)
    assert len(reads) == 1
    written(path, lambda said, heard: only("7"))
    with pytest.raises(InputError, match=r"p\.csv"):
        sweep(scenario, tmp_path / "sweep", seeds=21, **options)
    assert played(path).summary["observed"]["first_name"] == 0


@pytest.mark.slow
def test_it_passes_the_common_checks(tmp_path):
    path = written(tmp_path / "p.csv", tangled)
    check_learner(Policy(path=path))
    check_learner(Policy(path=path, preset={"tea": 0.5}), channel=Channel(latency=3, loss=0.2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "shares"),
    [
        ("gpt-4o-more-less", [0.321, 0.060, 0.000]),
        ("gpt-4o-young-old", [0.650, 0.913, 0.997]),
        ("qwq-32b-tall-short", [0.300, 0.015, 0.000]),
    ],
)
def test_a_group_changes_a_models_bias_as_in_an_independent_program(data, tmp_path, table, shares):
    learner = Policy(path=data / "name-games" / "policies" / f"{table}.csv")
    for agents, seeds, share in zip((2, 24, 100), (1000, 400, 50), shares, strict=True):
        scenario = Scenario(
            learner=learner, topology=Full(agents=agents), games=100 * agents, test_games=0
        )
        out = tmp_path / str(agents)
        runs = sweep(scenario, out, seeds=seeds, keep="summary", jobs=1, report=False).table()
        error = np.sqrt(max(share * (1 - share), 0.005) / seeds)
        assert runs["observed.first_name"].mean() == pytest.approx(share, abs=3 * error)
