"""What a sweep's page says, on made runs whose truth is known."""

import json
import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

from learning import Naming
from sim import ChangeChannel, LearningOn, Scenario, Turnover, Who, replay, sweep
from sim.analysis import Results
from sim.analysis.report import conditions as ranking
from sim.analysis.report.conditions import NAME, TIME, Conditions, Measure, p_text, with_names
from sim.analysis.report.sweep import failure_sections, headline, sweep_sections
from tests.support.made_folders import games_of, make_sweep

SUCCESS, SPEED = Measure("test.success", "", ""), Measure(TIME, "", "")


def verdict(runs, measure):
    return ranking.verdict(runs, measure)[1]


def scores(**conditions):
    rows = [(name, i, x) for name, values in conditions.items() for i, x in enumerate(values)]
    return pl.DataFrame(rows, [NAME, "seed", "test.success"], orient="row")


def times(watched, **conditions):
    bound = pl.when(pl.col(TIME).is_null()).then(pl.col(NAME).replace_strict(watched))
    runs = scores(**conditions).select(NAME, "seed", pl.col("test.success").cast(int).alias(TIME))
    return runs.with_columns(bound.alias(f"{TIME}_at_least"))


def ending(near, anyone):
    rest = {"coherence": 0.5, "inventory": None, "chance": None}
    summary = {"test": {"success": near, **rest}, "any_two": {"success": anyone, **rest}}
    return {"games": games_of(9), "summary": summary}


def top_of(folder, runs):
    selection = Results(make_sweep(folder, runs))._runs
    return headline(Conditions(selection, selection.table()))


def test_a_lead_is_tested_by_seed_and_adjusted_for_every_pair():
    a, b, c = [0.62, 0.70, 0.66, 0.75], [0.58, 0.64, 0.61, 0.71], [0.3, 0.38, 0.35, 0.42]
    said = verdict(scores(c=c, a=a, b=b), SUCCESS)
    assert said.startswith("the best is “a” with 68.2%")
    # Holm leaves the larger of two p-values as it is, and three pairs could have been the two.
    assert f"clearly ahead ({p_text(1.5 * ttest_rel(a, b).pvalue)}) of “b” with" in said


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 20])
def test_with_no_effect_a_lead_is_rarely_claimed(count):
    random, claims = np.random.default_rng(0), 0
    for _ in range(200):
        runs = scores(**{f"c{i}": random.normal(0.5, 0.05, 10) for i in range(count)})
        claims += "clearly" in verdict(runs, SUCCESS)
    assert claims <= 16  # Of 200 tests at 5%, 98% find no more.


def test_what_cannot_be_told_is_said_so():
    close = verdict(scores(a=[0.8, 0.7, 0.9], b=[0.82, 0.75, 0.8], c=[0.2, 0.11, 0.29]), SUCCESS)
    assert "cannot tell which is best. It does not set “a” with 80.0%" in close
    assert "“a” is clearly ahead (p < 0.001) of “c” with 20.0%" in close
    assert "cannot tell a lead from chance" in verdict(scores(a=[0.9], b=[0.1]), SUCCESS)
    assert "none leads" in verdict(scores(a=[1.0, 1.0], b=[1.0, 1.0]), SUCCESS)


def test_runs_that_never_agreed_are_not_fast():
    quick, never = [10, 11, 12, 13, 14, 15], [None] * 6
    said = verdict(times({"a": 99, "b": 99}, a=[1, *never[1:]], b=quick), SPEED)
    assert "fastest is “a”" not in said
    assert "fastest is “b”" in verdict(times({"a": 99, "b": 99}, a=never, b=quick), SPEED)
    assert "cannot tell" in verdict(times({"a": 5, "b": 99}, a=never, b=quick), SPEED)
    assert "no run got there" in verdict(times({"a": 5, "b": 9}, a=never, b=never), SPEED)


def test_agreement_between_neighbours_does_not_lead(tmp_path):
    truth = {"ring": (0.97, 0.54), "full": (0.9, 0.9)}
    runs = [
        ("c", seed, {"kind": kind}, ending(near + seed / 200, anyone * (1 + seed / 90)))
        for kind, (near, anyone) in truth.items()
        for seed in range(5)
    ]
    varied, first, *_ = top_of(tmp_path, runs).text.split("\n\n")
    assert "varies kind (ring and full): 2 conditions and 5 seeds" in varied
    assert first.startswith("On success between any two agents")
    assert "best is “full”" in first


def test_unfinished_work_is_not_ranked(tmp_path):
    runs = [("a", 1, {}, ending(1, 1)), ("b", 1, {}, ending(0.5, 0.5)), ("b", 2, {}, None)]
    assert "best" not in top_of(tmp_path, runs).text.replace("picking the best", "")


def test_a_lone_survivor_and_every_cause_are_named(tmp_path):
    trace = 'Traceback\n  File "x.py", line 1\n    f()\nValueError: cause {}\nsame last line\n'
    runs = [("broken", n, {}, trace.format(n)) for n in range(12)]
    selection = Results(make_sweep(tmp_path, [*runs, ("whole", 0, {}, ending(1, 1))]))._runs
    top = headline(Conditions(selection, selection.table()))
    assert "Runs failed in “broken”" in top.text
    assert "“whole” has 100.0%" in top.text
    assert top.table["condition", "runs finished"].rows() == [
        ("broken", "0 of 12"),
        ("whole", "1 of 1"),
    ]
    causes = next(failure_sections(Conditions(selection, selection.table()))).table["cause"]
    assert causes.to_list() == [f"ValueError: cause {n}\nsame last line" for n in range(12)]


def test_conditions_that_read_alike_stay_apart():
    table = pl.DataFrame({"loss": [0.10000001, 0.10000002]})
    assert with_names(table, ["loss"])[NAME].to_list() == ["loss 0.1 (1)", "loss 0.1 (2)"]


def test_a_logarithmic_axis_shortens_no_interval(tmp_path):
    games = {"a": [100, 300], "b": [5000, 5100]}
    runs = [
        (name, seed, {}, {"games": games_of(9), "summary": {TIME: game}})
        for name in games
        for seed, game in enumerate(games[name])
    ]
    (axes,) = Results(make_sweep(tmp_path, runs)).plot_convergence("condition").axes
    assert axes.get_yscale() == "log"
    # 200 less and plus 12.706 times 100.
    assert axes.collections[0].get_segments()[0][:, 1] == pytest.approx([-1070.6, 1470.6], abs=0.1)


def sections_of(results):
    return {section.title: section for section in sweep_sections(results._runs)}


def test_an_event_is_told_against_its_control(tmp_path):
    def played(failing, seed, events):
        outcomes = np.where(np.isin(np.arange(6000), failing), "misunderstood", "success")
        return ending(1, 0.9 - len(events) * (0.3 + seed / 100)) | {
            "games": games_of(outcome=outcomes.tolist()),
            "events": events,
        }

    runs = [("control", seed, {}, played([], seed, [])) for seed in (1, 2, 3)]
    hit = [(2000, 200.0, "storm")]
    runs += [("hit", seed, {}, played(range(2000, 3000, 2), seed, hit)) for seed in (1, 2, 3)]
    folder = make_sweep(tmp_path, runs)
    for number in (3, 4, 5):
        path = folder / f"runs/n=[{number}]" / "scenario.json"
        record = json.loads(path.read_text())
        record["scenario"]["events"] = [{"kind": "sensor-failure"}]
        path.write_text(json.dumps(record))
    text = sections_of(Results(folder))["What the events did"].text
    assert "In “hit”: “storm” fired at game 2,000." in text
    assert "was 100.0% before, fell to 50.0% and was 100.0% after" in text
    assert "any two agents was 32 points lower than in “control” (p < 0.001)" in text


def test_many_conditions_get_few_lines_and_every_run_its_folder(tmp_path):
    runs = [(f"c{n}", 1, {}, ending(1, n / 12)) for n in range(12)]
    sections = sections_of(Results(make_sweep(tmp_path, runs)))
    legend = sections["Dynamics"].figures[0].legend()
    assert len(set(legend.values())) == len(legend) == 8
    assert {"c0", "c11"} <= set(legend)
    assert sections["Every run"].table["#link"].to_list() == [f"runs/n=[{n}]" for n in range(12)]


def test_a_light_run_is_replayed_by_the_call_in_its_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenario, vary = Scenario(learner=Naming(), games=40), {"learner.beta": [0.1 + 0.2, 1]}
    study = sweep(scenario, "s", seeds=2, vary=vary, keep="summary", jobs=1, report=False)
    call = sections_of(study)["Every run"].table["replay"][1]
    again = eval(call, {"replay": partial(replay, report=False), "study": study})
    assert (again.scenario["learner"]["beta"], again.scenario["seed"]) == (0.1 + 0.2, 2)


def test_one_setting_of_a_whole_grid_is_ranked_by_itself(tmp_path):
    random = np.random.default_rng(1)
    runs = [
        ("c", seed, {"kind": kind, "loss": loss}, ending(1, level + random.normal(0, 0.02)))
        for kind, level in (("ring", 0.4), ("full", 0.8))
        for loss in (0, 1)
        for seed in range(5)
    ]
    _, _, kind, loss, *_ = top_of(tmp_path / "a", runs).text.split("\n\n")
    assert kind.startswith("By kind alone")
    assert "the best is “full”" in kind
    assert "cannot tell" in loss
    assert "alone" not in top_of(tmp_path / "b", runs[1:]).text


@pytest.mark.parametrize(
    ("chances", "said"), [((0.2, 0.2), "in 20% of"), ((0.5, 0.2), "in 20% to 50% of")]
)
def test_the_page_says_what_guessing_would_give(tmp_path, chances, said):
    runs = [("sweep", 1, {"n": n}, ending(0.7, 0.7)) for n in (1, 2)]
    for (*_, run), chance in zip(runs, chances, strict=True):
        run["summary"]["test"]["chance"] = chance
    assert f"Pointing at random would succeed {said} games." in top_of(tmp_path, runs).text


@pytest.mark.parametrize(
    ("keep", "whom"),
    [
        ("all", "replaced 3 of the"),
        ("summary", "with kind = turnover, at_game = 100 and who.count = 3."),
    ],
)
def test_the_page_names_the_learner_and_whom_an_event_hit(tmp_path, keep, whom):
    arms = {"control": {}, "hit": {"events": [Turnover(at_game=100, who=Who(count=3))]}}
    scenario = Scenario(learner=Naming(), games=300)
    study = sweep(scenario, tmp_path, seeds=1, conditions=arms, keep=keep, jobs=1, report=False)
    sections = sections_of(study)
    assert sections["Result"].text.count("The learner was “naming”.") == 1
    assert whom in sections["What the events did"].text


def timed(name, seed, game, near=0.9, anyone=0.9):
    run = ending(near, anyone)
    run["summary"][TIME] = game
    return name, seed, {}, run


def test_censored_times_have_a_chart_and_counts_no_decimals(tmp_path):
    games = {"quick": [2, 3, 5], "slow": [7, 8, None], "vast": [500, 501, 503]}
    runs = [timed(name, *run) for name in games for run in enumerate(games[name])]
    sections = sections_of(Results(make_sweep(tmp_path, runs)))
    (chart,) = sections["Conditions by games to consensus"].figures
    # The run that never agreed played 9 games.
    assert chart.frame.filter(name="slow")["mean", "low", "high"].row(0) == (None, 8, None)
    assert chart.runs.filter("bound").rows() == [("slow", 9, True)]
    assert chart.frame.filter(name="vast")["text"].item() == "501 [498, 505]"
    assert "Conditions by reaching consensus" in sections


def test_a_clear_lead_comes_first_unless_it_is_between_neighbours(tmp_path):
    anyone = {"a": [0.5, 0.6, 0.7, 0.8], "b": [0.8, 0.7, 0.6, 0.55]}
    runs = [
        timed(name, seed, game + seed * game // 50, near + seed * near / 99, anyone[name][seed])
        for name, game, near in (("a", 100, 0.9), ("b", 900, 0.6))
        for seed in range(4)
    ]
    _, first, second, third, *_ = top_of(tmp_path, runs).text.split("\n\n")
    assert first.startswith("On games to consensus, the fastest is “a”")
    assert second.startswith("On success between any two agents, this sweep cannot tell")
    assert third.startswith("On success between neighbours, the best is “a”")


def test_the_charts_follow_the_text_and_a_tie_comes_last(tmp_path):
    agreed = {"a": [100, 110, 125], "b": [900, 905, 930], "c": [9, 99, 999]}

    def page(folder, anyone):
        runs = [
            timed(name, seed, games[seed], anyone(seed), anyone(seed))
            for name, games in agreed.items()
            for seed in range(3)
        ]
        return sections_of(Results(make_sweep(tmp_path / folder, runs)))

    tied = page("tied", lambda seed: 1.0)["Result"].text.split("\n\n")
    assert tied[2].startswith("On test success, every run has 100.0%")
    charts = [title for title in page("noisy", lambda seed: 1 - seed / 9) if " by " in title]
    assert charts == ["Conditions by games to consensus", "Conditions by test success"]


@pytest.mark.slow
def test_each_event_that_the_control_lacks_is_told_with_its_lost_games(tmp_path):
    both = LearningOn(at_game=900, name="in both")
    storm = ChangeChannel(at_game=1000, for_games=300, loss=0.5, name="storm")
    shock = Turnover(at_game=1500, who=Who(fraction=0.8), name="shock")
    scenario = Scenario(learner=Naming(stop_at_consensus=False), games=3000, window=100)
    arms = {"control": {"events": [both]}, "hit": {"events": [both, storm, shock]}}
    study = sweep(scenario, tmp_path, seeds=2, conditions=arms, jobs=1, report=False)
    text = sections_of(study)["What the events did"].text
    assert "After “in both”" not in text
    assert "After “storm”, no run's success fell clearly behind “control”." in text
    assert "After “shock”, success fell behind “control” by more than chance explains in 2" in text
    assert ": loss 0.5." in text
    # A game has three messages, so 1 - 0.5 ** 3 of them are lost.
    lost = re.search(r"Lost games[^.]* were 0% before[^.]* were (\d+)% after", text)[1]
    assert int(lost) == pytest.approx(87.5, abs=8)


def test_one_run_without_consensus_does_not_hide_how_the_settings_move_its_time(tmp_path):
    games = {(0, 0): [1, 2], (0, 1): [3, 4], (1, 0): [5, 6], (1, 1): [7, None]}
    runs = [
        ("c", seed, {"a": a, "b": b}, timed("c", seed, game)[3])
        for (a, b), own in games.items()
        for seed, game in enumerate(own)
    ]
    sections = sections_of(Results(make_sweep(tmp_path, runs)))
    capped, reached = (one.figures[0] for title, one in sections.items() if "varies" in title)
    # The run that never agreed played 9 games.
    assert capped.frame["value"].to_list() == [1.5, 3.5, 5.5, 8]
    assert reached.frame["value"].to_list() == [1, 1, 1, 0.5]


def test_the_interval_of_pooled_counts_is_not_negative():
    pooled = pl.DataFrame({NAME: "a", "seed": [1, 2], TIME: [100.5, 900.5]})
    assert ranking.SPEED.means(pooled)["low"].item() == 0
