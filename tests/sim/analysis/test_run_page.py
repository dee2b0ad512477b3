"""What a run's page says in sentences, against the run's own log."""

import re

import polars as pl
import pytest

from learning import Competition, Naming
from sim import (
    ChangeChannel,
    ChangeLearner,
    Channel,
    LearningOn,
    Newcomers,
    Record,
    Scenario,
    SensorFailure,
    Turnover,
    When,
    Who,
    run,
    sweep,
)
from sim.analysis.comparing.curves import hit_by
from sim.analysis.pages.wording import cell, percent
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report.effects import effect_sections
from sim.analysis.report.language import (
    concept_sections,
    failed_sensor_sections,
    traveller_sections,
)
from sim.analysis.report.played import run_headline
from sim.analysis.report.run import learner_tables
from topology import Communities, Full, Ring


def naming(folder, *events, **settings):
    settings = {"topology": Full(agents=40), "games": 12_000, "test_games": 0} | settings
    scenario = Scenario(learner=Naming(stop_at_consensus=False), events=events, **settings)
    return run(scenario, folder, report=False), RunFolder(folder)


def effects(folder):
    (section,) = effect_sections(folder)
    return section.text, section.table.rows()


def test_the_page_says_what_was_played_and_shows_no_internal_table(tmp_path):
    channel = Channel(loss=0.05)
    _, folder = naming(tmp_path, topology=Ring(agents=12), channel=channel, games=300)
    text = run_headline(folder).text
    for part in ("12 agents played 300 games", "name one object", "in a ring", "5% were lost"):
        assert part in text
    assert "Success is the share of games" in text
    assert folder.has("founders")
    assert not list(learner_tables(folder))


def test_a_turnover_is_measured_among_its_newcomers_and_overall(tmp_path):
    trigger = When(above=1, window=2000)
    results, folder = naming(tmp_path, Turnover(when=trigger, who=Who(count=8)))
    text, (hit, everyone) = effects(folder)
    assert "once success had been at least 1 for 2,000 games" in text
    assert "replaced 8 of the 40 agents" in text
    spans = re.findall(r"\(games (\d+) to (\d+)", text.replace(",", ""))
    games = results.games().collect()
    newcomers = games.filter(pl.max_horizontal("speaker", "listener") >= 40)
    for row, own, span in zip((hit, everyone), (newcomers, games), spans, strict=True):
        outcomes = own.filter(pl.col("game").is_between(*map(int, span), "left"))["outcome"]
        assert row[2:] == ("100%", f"{(outcomes == 'success').mean():.0%}", "100%")


@pytest.mark.parametrize("keep_log", [True, False])
def test_a_lasting_loss_is_told_at_both_ends_and_is_no_dip_in_success(tmp_path, keep_log):
    loss = ChangeChannel(name="storm", at_game=6000, for_games=3000, loss=0.2)
    text, rows = effects(naming(tmp_path, loss, keep_log=keep_log)[1])
    assert rows == [
        ("storm, game 6,000", "all agents", "100%", "no clear dip", "100%"),
        ("end of storm, game 9,000", "all agents", "100%", "no clear dip", "100%"),
    ]
    peak = re.search(r"were 0% before, rose to (\d+)%", text)
    assert int(peak[1]) / 100 == pytest.approx(1 - 0.8**3, abs=0.06)


def test_a_run_without_a_log_shows_a_dip_in_its_curve(tmp_path):
    turnover = Turnover(at_game=6321, who=Who(count=20))
    results, folder = naming(tmp_path, turnover, keep_log=False, games=9000)
    ((*_, before, lowest, after),) = effects(folder)[1]
    truth = results.curves().filter(pl.col("game") > 6321)["success"].min()
    assert (before, after) == ("100%", "100%")
    assert int(lowest[:-1]) / 100 == pytest.approx(truth, abs=0.02)


def test_repeats_are_one_paragraph_and_overlapping_events_are_named(tmp_path):
    steady = Turnover(name="steady", at_game=5000, every=100, who=Who(count=1))
    idle, guests = LearningOn(name="idle", at_game=8000), Newcomers(at_game=11_995, count=2)
    first, second, third, _ = effects(naming(tmp_path, steady, idle, guests)[1])[0].split("\n\n")
    assert "first of 70 times, up to game 11,900" in first
    assert "also affected by “steady”" in second
    assert "no dip beyond chance" in second
    assert "too few games followed" in third


def test_failed_sensors_are_named_and_marked_in_concepts(tmp_path):
    failure = SensorFailure(at_game=900, sensors=2, who=Who(labels=["7"]))
    results = run(Scenario(games=1000, test_games=0, events=[failure]), tmp_path, report=False)
    folder, lost = RunFolder(tmp_path), set(results.unsensed().filter("failed")["sensor"])
    (sensors,), (concepts,) = failed_sensor_sections(folder), concept_sections(folder)
    assert set(sensors.table["sensor"]) == lost
    assert set(results.events()["detail"][0].split("among ")[1].split(", ")) == lost
    assert "agent “7”" in concepts.text
    parts = [part for concept in concepts.table["concept"] for part in concept.split("; ")]
    assert {part.split()[0] for part in parts if "FAILED" in part} == lost
    assert all("FAILED" in part for part in parts if part.split()[0] in lost)


def test_a_whole_community_is_named_without_its_members(tmp_path):
    events = [
        SensorFailure(at_game=300, sensors=1, who=Who(community="coast")),
        SensorFailure(at_game=600, sensors=1, who=Who(community="hill", count=2)),
    ]
    villages = Communities(names=["hill", "coast"], agents=[3, 3], travellers=0)
    run(Scenario(topology=villages, games=900, test_games=0, events=events), tmp_path, report=False)
    (section,) = effect_sections(RunFolder(tmp_path))
    assert "3 of the 6 agents (all of community coast)" in section.text
    assert "2 of the 6 agents (from community hill, labelled " in section.text


@pytest.mark.parametrize(
    ("share", "decimals", "text"),
    [
        (0, 0, "0%"),
        (0.004, 0, "0.4%"),
        (0.00002, 1, "0.002%"),
        (0.5, 1, "50.0%"),
        (0.996, 0, "99.6%"),
        (0.99997, 2, "99.997%"),
        (1 - 1e-16, 1, "100.0%"),
    ],
)
def test_only_none_is_0_percent_and_only_all_is_100(share, decimals, text):
    assert percent(share, decimals) == text


def test_a_number_has_no_exponent_for_thousands_and_is_not_rounded_up_to_one():
    assert [cell(one) for one in (12_345.0, 0.99999, 1.0)] == ["12,345", "0.9999", "1"]


def test_an_events_sentence_leaves_many_sensors_to_the_table(tmp_path):
    events = [SensorFailure(at_game=200, sensors=10)]
    results = run(Scenario(games=400, test_games=0, events=events), tmp_path, report=False)
    names, folder = set(results.unsensed()["sensor"]), RunFolder(tmp_path)
    (sensors,) = failed_sensor_sections(folder)
    text = effects(folder)[0]
    assert "agents: 10 of each agent's sensors. " in text
    assert set(sensors.table["sensor"]) == names
    assert not [name for name in names if f"{name}," in text + sensors.text]


def test_the_travellers_table_has_plain_names_and_no_blank_cell(tmp_path):
    villages = Communities(agents=[3, 3], travellers=3)
    scenario = Scenario(topology=villages, learner=Naming(), games=300, test_games=100)
    results = run(scenario, tmp_path, report=False)
    (section,) = traveller_sections(RunFolder(tmp_path))
    blank = results.traveller_closeness()["closeness"].is_null()
    assert 0 < blank.sum() < len(blank)
    assert (section.table["closeness"] == "too few games").to_list() == blank.to_list()
    assert not any(column.has_nulls() for column in section.table)
    assert "_" not in " ".join([section.text, *section.table.columns])


def test_only_a_notice_that_puts_the_result_in_doubt_is_a_warning(tmp_path):
    late = SensorFailure(when=When(above=1, window=100), sensors=1)
    results = run(Scenario(games=150, test_games=0, events=[late]), tmp_path, report=False)
    world, unfired = results.summary["notices"]
    top = run_headline(RunFolder(tmp_path))
    assert (top.remarks, top.notes) == ([world], [unfired])


def test_recovery_counts_as_hit_the_newcomers_whom_the_page_counts(tmp_path):
    # The control's own newcomers get the same labels, later.
    shock, later = (Turnover(at_game=at, who=Who(count=8)) for at in (3000, 5000))
    scenario = Scenario(learner=Naming(stop_at_consensus=False), games=6000, window=100)
    arms = {"control": {"events": [later]}, "shock": {"events": [shock]}}
    study = sweep(scenario, tmp_path, seeds=1, conditions=arms, jobs=1, report=False)
    name = study.one(condition="shock").events()["name"][0]
    found = study.recovery(by="hit", event=name).filter("hit")
    shocked, control = (RunFolder(study.one(condition=arm).folder) for arm in reversed(arms))
    lowest = effects(shocked)[1][0][3]
    assert found["dip"].item() > 0.2
    assert found["lowest"].item() == pytest.approx(int(lowest[:-1]) / 100, abs=0.15)
    hit = hit_by(shocked, name, 3000)
    joined = [one.grouped(hit)[0].filter("hit")["joined_game"] for one in (shocked, control)]
    assert [games.to_list() for games in joined] == [[0] * 8 + [3000] * 8, [0] * 8]


@pytest.mark.parametrize("records", [[], [Record(every=100)]])
def test_an_event_is_told_by_the_main_measures_or_by_how_to_get_them(tmp_path, records):
    events = [ChangeLearner(at_game=250, settings={"prestige": 1.0}), *records]
    scenario = Scenario(
        learner=Competition(), topology=Full(agents=100), events=events, games=9000, test_games=0
    )
    run(scenario, tmp_path, report=False)
    text, _ = effects(RunFolder(tmp_path))
    assert ("only_a, only_b and bilingual, add the event Record" in text) == (not records)
    assert bool(re.search(r"only_a was 0\.\d+ before, and 1 at the end", text)) == bool(records)
