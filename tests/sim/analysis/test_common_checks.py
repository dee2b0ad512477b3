"""Every public statistic and plot, on every situation whose truth is known.

A new method of `Results` needs a row here: a function `check_<name>(case)`. In each situation of
`known_truths`, it must find the truth or a null. A refusal counts only where `REFUSALS` lists it.
"""

import inspect
import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from known_truths import (
    FLUENT,
    GAMES,
    OBJECTS,
    SEEDS,
    SHOCK,
    SITUATIONS,
    any_two,
    tongue_sizes,
    tongues,
)
from polars.testing import assert_frame_equal

from learning import Naming
from sim import InputError, RemoveAgents, Scenario, Who, fit, score, sweep
from sim.analysis import Results
from topology import Full

NO_STATISTICS = {"where", "one", "runs"}
"""These only choose runs."""
REFUSALS = {
    "lexicons": "keeps no lexicon",
    "concepts": "only the grounded learner",
    "plot_concepts": "only the grounded learner",
    "plot_drift": "keeps no lexicon",
    "plot_cutouts": "only a Clevr world",
    "plot_phases": "two of the varied settings",
    "traveller_closeness": "no traveller",
}
"""What scripted agents cannot show, and the reason that must be given."""
TOO_MANY = {"plot_class_success", "plot_divergence", "divergence_matrix", "plot_languages"}
"""These show each agent, or each pair, and may refuse 10,000."""


def close(values, truths, games, sigmas=5):
    """Whether each rate is null, or as near its truth as counting so many games allows."""
    values, truths, games = np.broadcast_arrays(
        *(np.asarray(one, float) for one in (values, truths, games))
    )
    slack = (
        sigmas * np.sqrt(truths * (1 - truths) / games) + 3 * (truths > 0) * (truths < 1) / games
    )
    return not (np.abs(values - truths) > slack + 1e-9).any()


def with_tongue(frame, run, column, name="tongue"):
    labels = tongues(run).select(pl.col("label").alias(column), pl.col("tongue").alias(name))
    return frame.join(labels, on=column)


def log_of(run):
    return run.games(labels=True).collect()


def drawn(figure):
    """All heights of a figure's first panel."""
    return np.concatenate([np.asarray(line.get_ydata(), float) for line in figure.axes[0].lines])


# Runs


def check_summary(case):
    summary = case.one.summary
    assert close(summary["any_two"]["success"], any_two(case.one), 3000)
    # Nearly all games are within a tongue.
    assert FLUENT - 0.04 < summary["test"]["success"] < FLUENT + 0.02
    assert summary["agents"] == case.one.agents().height
    if summary["graph"]["components"] > 1:
        assert any("components" in notice for notice in summary["notices"])


def check_notices(case):
    assert case.one.notices()["notice"].to_list() == case.one.summary["notices"]


def check_scenario(case):
    assert case.one.scenario["games"] == GAMES


def check_table(case):
    truths = [any_two(run) for run in case.results.runs()]
    assert close(case.results.table()["any_two.success"], truths, 3000)


def check_games(case):
    games = log_of(case.one)
    assert games["game"].to_list() == list(range(GAMES))
    assert close((games["outcome"][SHOCK:] == "lost").mean(), case.loss, GAMES - SHOCK)


def check_graph(case):
    graph, last = case.one.graph(), log_of(case.one).tail(200)
    assert len(graph) == tongue_sizes(case.one).sum()
    assert all(graph.has_edge(*pair) for pair in last.select("speaker", "listener").rows())


def check_agents(case):
    gone = case.one.agents().drop_nulls("left_game")
    later = log_of(case.one)[SHOCK:]
    assert set(gone["left_game"]) <= {SHOCK}
    assert not set(gone["label"]) & {*later["speaker"], *later["listener"]}


def check_events(case):
    shocks = case.results.events().filter(name="shock", phase="start")
    assert shocks.select("condition", "game").rows() == [("treated", SHOCK)] * SEEDS


def check_unsensed(case):
    assert case.results.unsensed().is_empty()


def check_observations(case):
    seen = with_tongue(case.one.observations().filter(game=GAMES), case.one, "agent")
    assert seen.height == tongue_sizes(case.one).sum()
    assert seen.select("value", "tongue").n_unique() == seen["tongue"].n_unique()
    assert case.one.summary["observed"]["tongue"] == pytest.approx(seen["value"].mean())


def check_evaluations(case):
    row = case.one.evaluations().filter(name="any two").row(0, named=True)
    assert close(row["success"], any_two(case.one), row["games"])


def check_evaluation_games(case):
    games = with_tongue(case.one.evaluation_games(), case.one, "speaker")
    games = with_tongue(games, case.one, "listener", "other").filter(tongue=pl.col("other"))
    assert close((games["outcome"] == "success").mean(), FLUENT, games.height)


# Curves and comparisons


def true_curve(case, run, games, window):
    """The mean chance of success in the `window` games before each of these."""
    totals = np.concatenate([[0], np.cumsum(case.chances(run))])
    counts = np.minimum(games, window)
    return (totals[games] - totals[games - counts]) / counts, counts * (1 - case.loss)


def shows_the_dip(case, curve, column):
    """The lowest point after the shock is neither above nor far below the truth."""
    after = curve.filter(pl.col("game").is_between(SHOCK, SHOCK + 5000))[column]
    return abs(after.min() - (FLUENT - case.dip)) < 0.08


def check_curves(case):
    curves = case.one.curves(window=500)
    assert close(curves["success"], *true_curve(case, case.one, curves["game"].to_numpy(), 500))
    assert shows_the_dip(case, case.one.curves(), "success")


def check_mean_curves(case):
    curves = case.results.mean_curves().filter(metric="success")
    assert shows_the_dip(case, curves.filter(condition="treated"), "mean")
    control = curves.filter(pl.col("game") > SHOCK, condition="control")
    assert (control["mean"] - FLUENT).abs().max() < 0.05
    assert not (curves["low"] == curves["high"]).any()
    aligned = case.results.mean_curves(align="shock").filter(metric="success", condition="treated")
    assert shows_the_dip(case, aligned.with_columns(pl.col("game") + SHOCK), "mean")
    assert (aligned.filter(pl.col("game").is_between(-1000, 0))["mean"] > FLUENT - 0.05).all()


def check_plot(case):
    figure = case.results.where(condition="treated").plot(metrics="success")
    assert shows_the_dip(case, figure.frame.filter(metric="success"), "mean")
    assert np.isin(figure.frame.filter(metric="success")["mean"].min(), drawn(figure))
    aligned = case.results.where(condition="treated").plot(metrics="success", align="shock")
    assert shows_the_dip(case, aligned.frame.with_columns(pl.col("game") + SHOCK), "mean")


def check_means(case):
    treated = case.results.where(condition="treated")
    row = treated.means("any_two.success", confidence=0.999).row(0, named=True)
    assert row["low"] < np.mean([any_two(run) for run in treated.runs()]) < row["high"]
    # A community that only some runs have is missing in the others.
    sizes = treated.agents().group_by(*treated.keys, "seed", "community").len()
    found = treated.means("len", frame=sizes, by="community")
    assert (found["runs"] + found["missing"] == SEEDS).all()
    assert not (found["low"] == found["high"]).any()


def check_plot_means(case):
    heights = drawn(case.results.plot_means("any_two.success"))
    for arm in "control", "treated":
        truth = np.mean([any_two(run) for run in case.results.where(condition=arm).runs()])
        assert np.nanmin(np.abs(heights - truth)) < 0.02


def check_sensitivity(case):
    """Only the condition varies, so it explains all or, where it has no effect, nothing."""
    found = case.results.sensitivity("train.lost")
    assert found["setting", "first_order", "total"].rows() == [
        ("condition", *[1 if case.loss else None] * 2)
    ]


def check_differences(case):
    metrics = ["any_two.success", "train.lost"]
    found = case.results.differences(metrics, confidence=0.999)
    arms = [case.results.where(condition=arm).runs() for arm in ("control", "treated")]
    gap = np.mean(
        [any_two(treated) - any_two(control) for control, treated in zip(*arms, strict=True)]
    )
    for row, truth in zip(found.rows(named=True), (gap, case.loss), strict=True):
        assert row["low"] < truth < row["high"]
        assert 0 < row["p"] <= row["p_adjusted"] <= 1
        assert (row["p_adjusted"] < 0.02) == (truth != 0)


def check_time_to(case):
    control = case.results.where(condition="control")
    found = control.time_to(0.7)
    # Under adaptive ties, partners must first be found.
    late = 2500 if case.everywhere else 2 * case.fluent_at
    assert found["game"].is_between(0.7 * case.fluent_at, late).all()
    assert not control.time_to(FLUENT + 0.02)["reached"].any()


def check_plot_convergence(case):
    control = case.results.where(condition="control")
    times = control.plot_convergence(threshold=0.7).frame["convergence"]
    assert times.to_list() == control.time_to(0.7)["game"].to_list()


def check_recovery(case):
    found = case.results.recovery(event="shock")
    assert found["dip"].to_numpy() == pytest.approx(case.dip, abs=0.05 if case.dip else 0.01)
    assert found["recovered"].fill_null(True).all()
    roomy = case.results.recovery(event="shock", tolerance=0.05)
    assert roomy["recovered"].all()
    assert roomy["recovery_games"].is_between(*((3500, 5500) if case.dip else (0, 0))).all()
    hit = case.results.recovery(event="shock", by="hit").filter("hit")
    if case.one.agents()["left_game"].count() and not case.dip:  # Those who left play no more.
        assert hit["dip"].to_list() == [None] * SEEDS
    else:
        assert hit["dip"].to_numpy() == pytest.approx(case.dip, abs=0.05 if case.dip else 0.01)
    # Harm raises these two.
    gauge = case.results.recovery(event="shock", metric="hardship")
    assert gauge["dip"].abs().to_numpy() == pytest.approx(100 * case.dip, abs=1)
    lost = case.results.recovery(event="shock", metric="lost")
    assert lost["dip"].abs().to_numpy() == pytest.approx(case.loss, abs=0.05)
    assert lost["recovered"].to_list() == [not case.loss] * SEEDS


# Words


def check_words(case):
    words, said = case.one.words(), log_of(case.one).drop_nulls("word")
    assert dict(words["word", "uses"].rows()) == dict(said["word"].value_counts().rows())
    assert words["died_game"].null_count() == words.height
    if case.fixed_vocabulary:
        # Everyone had these words from the start.
        shared = with_tongue(said, case.one, "speaker").group_by("word").agg(pl.n_unique("tongue"))
        both = words.join(shared.filter(pl.col("tongue") > 1), on="word")
        assert both.height > both["coined_by"].count() == 0


def check_word_shares(case):
    shares = case.one.word_shares()
    assert shares.group_by("game").agg(pl.sum("share"))["share"].to_numpy() == pytest.approx(1)
    assert shares["uses"].sum() == log_of(case.one)["word"].count()


def check_plot_competition(case):
    shown = case.one.plot_competition().frame.filter(pl.col("uses") > 0)
    both = shown.join(case.one.word_shares(), on=["form", "game"])
    assert both.height == shown.height > 0
    assert both["share"].to_list() == both["share_right"].to_list()


def check_word_origins(case):
    """Nobody ever borrows a word."""
    origins = case.results.word_origins()
    found = case.results.means("share", frame=origins, by=["community", "origin"])
    borrowed = found.filter(pl.col("origin") != pl.col("community"))
    assert (borrowed["mean"].fill_null(0) == 0).all()
    if not case.fixed_vocabulary:
        assert (found.filter(origin=pl.col("community"))["mean"] == 1).all()
        assert borrowed.filter(community="0", origin="1")["runs"].to_list() == [SEEDS] * 2


def check_uses(case):
    uses = case.one.uses(["a", "b"]).filter(pl.col("uses") > 0)
    assert uses["uses"].sum() == log_of(case.one)["word"].count()
    assert case.fixed_vocabulary or (uses["share"] == 1).all()


def check_meanings(case):
    shares = case.one.meanings()["share"]
    assert shares.min() > 0.3 if case.fixed_vocabulary else shares.min() == 1


# Dialects


def check_intelligibility(case):
    pairs = with_tongue(case.one.intelligibility(), case.one, "speaker")
    pairs = with_tongue(pairs, case.one, "listener", "other")
    same = pairs.filter(tongue=pl.col("other"))
    assert close(same["success"].mean(), FLUENT, same["games"].sum())
    assert pairs.filter(pl.col("tongue") != pl.col("other"))["success"].mean() < 0.01


def check_plot_intelligibility(case):
    keys = ["speaker", "listener", "success"]
    shown = case.one.plot_intelligibility().frame
    assert sorted(shown[keys].rows()) == sorted(case.one.intelligibility()[keys].rows())


def check_intelligibility_by_distance(case):
    found = case.one.intelligibility_by_distance()
    apart, near = found.filter(pl.col("distance").is_null()), found.drop_nulls("distance")
    # An agent without any edge is apart from its own tongue too.
    if not case.one.summary["graph"]["isolates"]:
        assert (apart["success"].fill_null(0) == 0).all()
    if apart["games"].sum():
        assert close(near["success"], FLUENT, near["games"].clip(1))
    whole = (found["success"] * found["games"]).sum() / found["games"].sum()
    assert whole == pytest.approx(case.one.intelligibility()["success"].mean())


def dialects_are_tongues(frame, run):
    pairs = with_tongue(frame.drop_nulls("dialect"), run, "agent").select("dialect", "tongue")
    return pairs.n_unique() == pairs["dialect"].n_unique() == len(tongue_sizes(run))


def check_dialects(case):
    assert dialects_are_tongues(case.one.dialects(), case.one)


def check_plot_dialects(case):
    assert dialects_are_tongues(case.one.plot_dialects().frame, case.one)


def check_dialect_agreement(case):
    found = case.results.dialect_agreement()
    assert found["dialects"].to_list() == [len(tongue_sizes(run)) for run in case.results.runs()]
    assert (found["adjusted_rand"].fill_null(1) == 1).all()
    assert close(found["within"], FLUENT, 400)
    assert found["between"].max() < 0.01


def check_animate(case):
    shown = with_tongue(case.one.animate(frames=5).frame.drop_nulls("word"), case.one, "agent")
    assert shown.height
    # An agent is shown with a word of its own tongue.
    assert case.fixed_vocabulary or (shown["word"] // OBJECTS == shown["tongue"]).all()
    gone = case.one.agents().drop_nulls("left_game")["label"]
    assert not set(shown.filter(game=GAMES)["agent"]) & set(gone)


# Languages


def has_one_word_for_each_class(languages):
    return set(languages["share"].drop_nulls()) - {0} == {1}


def check_languages(case):
    assert has_one_word_for_each_class(case.one.languages())


def check_plot_languages(case):
    assert has_one_word_for_each_class(case.one.plot_languages().frame)


def check_divergences(case):
    row = case.one.divergences().row(0, named=True)
    # Without communities, the speakers of both tongues are locals of one place.
    mixed = 0 if case.one.agents()["community"].count() else 1 - any_two(case.one) / FLUENT
    assert row["intra_local_js"] in (None, pytest.approx(mixed, abs=0.02))
    assert row["inter_local_js"] in (None, pytest.approx(1, abs=0.05))
    assert row["inter_travel"] is None


def is_the_true_matrix(matrix, run):
    pairs = with_tongue(with_tongue(matrix, run, "speaker"), run, "other_speaker", "other")
    errors = pairs["jensen_shannon"] - (pairs["tongue"] != pairs["other"]).cast(pl.Float64)
    return (errors.fill_null(0).abs() < 0.05).all()


def check_divergence_matrix(case):
    assert is_the_true_matrix(case.one.divergence_matrix(), case.one)


def check_plot_divergence(case):
    assert is_the_true_matrix(case.one.plot_divergence().frame, case.one)


def check_class_success(case):
    found = case.one.class_success().filter(side="listener")
    whole = (found["success"] * found["games"]).sum() / found["games"].sum()
    assert whole == pytest.approx(case.one.summary["test"]["success"])


def follows_the_skill(case, curves):
    spans = curves.group_by("game").agg(
        pl.sum("games"), success=(pl.col("success") * pl.col("games")).sum() / pl.sum("games")
    )
    truth, _ = true_curve(case, case.one, spans["game"].to_numpy(), 2000)
    return close(spans["success"], truth, spans["games"] / 2)


def check_class_curves(case):
    assert follows_the_skill(case, case.one.class_curves(2000))


def check_plot_class_success(case):
    assert follows_the_skill(case, case.one.plot_class_success(window=2000).frame)


def is_at_chance(measured):
    """One arbitrary word for each object has no structure beyond chance."""
    beyond = [measured[name] - measured[f"{name}_chance"] for name in ("posdis", "bosdis")]
    return all((gap.fill_null(0).abs() < 0.05).all() for gap in beyond)


def check_compositionality(case):
    assert is_at_chance(case.one.compositionality(evaluation="intelligibility"))


def check_plot_compositionality(case):
    assert is_at_chance(case.one.plot_compositionality(evaluation="intelligibility").frame)


def check_messages(case):
    messages = case.one.messages(evaluation="intelligibility")
    assert (messages["share"] == 1).all()
    assert messages.select("speaker", "word").n_unique() == messages.height


def check_report(case):
    page = case.one.report().read_text("utf-8")
    assert f"{case.one.summary['any_two']['success']:.2%}" in page


CHECKS = {
    name.removeprefix("check_"): check
    for name, check in list(globals().items())
    if name.startswith("check_")
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    return cache(lambda name: SITUATIONS[name].play(tmp_path_factory.mktemp("truth")))


def test_every_public_statistic_and_plot_has_a_row():
    public = {name for name, _ in inspect.getmembers(Results) if not name.startswith("_")}
    assert public - NO_STATISTICS == CHECKS.keys() | REFUSALS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("situation", SITUATIONS)
def test_it_gives_the_truth_or_a_null(played, situation, name):
    case = played(situation)
    try:
        CHECKS[name](case)
    except InputError as refusal:
        too_many = situation == "10,000 agents" and name in TOO_MANY and "limit" in str(refusal)
        no_communities = situation == "adaptive ties" and "communit" in str(refusal)
        if not (too_many or no_communities):
            raise


@pytest.mark.slow
@pytest.mark.parametrize("method", [score, fit])
@pytest.mark.parametrize("situation", SITUATIONS)
def test_no_learner_is_fitted_to_games_with_scenes(played, situation, method):
    """Records whose rule is known are in `tests/sim/runs/test_scoring.py`."""
    with pytest.raises(InputError, match="keeps no scenes"):
        method(Naming(), played(situation).results)


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSALS)
@pytest.mark.parametrize("situation", SITUATIONS)
def test_it_refuses_and_says_why(played, situation, name):
    with pytest.raises(InputError, match=REFUSALS[name]):
        getattr(played(situation).one, name)(*["games"] * (name in ("plot_phases", "plot_drift")))


# Light sweeps

ARGUMENTS = {
    "differences": [["consensus_game", "test.success", "games"]],
    "plot_drift": [0],
    "plot_means": ["consensus_game"],
    "plot_phases": ["consensus"],
    "sensitivity": ["games"],
    "time_to": [0.8],
    "uses": ["a"],
}
OF_ONE_RUN = {"summary", "scenario", "graph", "animate"} | {
    name for name in CHECKS.keys() | REFUSALS.keys() if name.startswith("plot_")
} - {"plot_means", "plot_phases", "plot_convergence"}
FROM_ROWS = {"summary", "scenario", "table", "means", "differences", "report", "sensitivity"}
FROM_ROWS |= {"notices", "plot_means", "plot_phases", "plot_convergence"}
FROM_CURVES = {"curves", "mean_curves", "plot", "time_to"}


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """One study under each `keep`. Some runs settle, and others end before consensus."""
    scenario = Scenario(
        topology=Full(agents=12),
        learner=Naming(),
        games=220,
        window=50,
        inventory_window=5,
        test_games=100,
    )
    plan = {
        "seeds": 4,
        "vary": {"topology.agents": [12, 20]},
        "conditions": {"control": {}, "treated": {"learner.beta": 0.5}},
    }
    return cache(
        lambda keep: sweep(
            scenario, tmp_path_factory.mktemp(keep), keep=keep, jobs=1, report=False, **plan
        )
    )


def answer(results, name):
    if name in OF_ONE_RUN:
        results = results.one({"topology.agents": 12}, condition="treated", seed=2)
    found = getattr(results, name)
    found = found(*ARGUMENTS.get(name, ())) if callable(found) else found
    if name == "report":
        return re.search("<table.*?</table>", found.read_text("utf-8"), re.DOTALL)[0].count("<tr")
    found = getattr(found, "frame", found)
    return found.drop("folder", strict=False) if isinstance(found, pl.DataFrame) else found


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CHECKS, *REFUSALS])
@pytest.mark.parametrize("keep", ["summary", "curves"])
def test_a_light_sweep_gives_the_whole_answer_or_says_what_to_do(kept, keep, name):
    assert set(kept("all").table()["ended"]) == {"settled", "length"}
    if name not in FROM_ROWS | (FROM_CURVES if keep == "curves" else set()):
        advice = 'with `keep="curves"`' if name in FROM_CURVES else 'replay|with `keep="all"`'
        with pytest.raises(InputError, match=advice):
            answer(kept(keep), name)
        return
    try:
        whole = answer(kept("all"), name)
    except InputError as refusal:
        with pytest.raises(InputError, match=re.escape(str(refusal))):
            answer(kept(keep), name)
    else:
        if isinstance(whole, pl.DataFrame):
            assert_frame_equal(answer(kept(keep), name), whole, rel_tol=1e-12)
        else:
            assert answer(kept(keep), name) == whole


@pytest.mark.slow
def test_train_scores_at_equal_times_are_the_whole_sweeps_or_refused(tmp_path):
    scenario = Scenario(topology=Full(agents=20), learner=Naming(), games=150, window=50)
    fewer = RemoveAgents(at_game=20, who=Who(count=10))
    conditions = {"control": {}, "shy": {"learner.beta": 0.5}, "slow": {"events": [fewer]}}
    whole, light = (
        sweep(scenario, tmp_path / keep, seeds=2, conditions=conditions, keep=keep, jobs=1)
        for keep in ("all", "summary")
    )
    same_pace = [both.where(condition=["control", "shy"]) for both in (whole, light)]
    assert_frame_equal(*(both.differences("train.success") for both in same_pace))
    assert not whole.table(equal_times=True).equals(whole.table())
    with pytest.raises(InputError, match="same stretch"):
        light.differences("train.success")
    with pytest.raises(InputError, match="same stretch"):
        light.plot_means("train.success")
    assert "They are left out here" in (light.folder / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_light_sweep_refuses_other_curves_and_the_page_of_one_row(kept):
    light = kept("curves")
    for arguments in {"window": 20}, {"by": "agent"}, {"every": 5}, {"inventory_window": 3}:
        with pytest.raises(InputError, match="replay"):
            light.curves(**arguments)
    assert light.curves(window=50).equals(light.curves())
    one = light.runs()[0]
    assert_frame_equal(one.curves(), kept("all").runs()[0].curves())
    assert "12 agents played" in one._repr_html_()
    assert "16 runs" in light._repr_html_()
    with pytest.raises(InputError, match="replay"):
        one.report()
