"""`score` against plain second implementations, and `fit` on records whose rule is known."""

import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from learning import UNKNOWN, Grounded, Learner, NameGame, Naming, Policy, StepError
from sim import Commit, InputError, Scenario, Who, fit, import_games, run, score, sweep
from topology import Full


def played(learner, **settings):
    return Scenario(learner=learner, topology=Full(agents=12), games=300, test_games=0, **settings)


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    scenario = played(NameGame(memory=5, choice="sample"))
    return sweep(scenario, tmp_path_factory.mktemp("groups"), seeds=6, jobs=1, report=False)


def by_hand(games, memory, choice):
    heard, chances = defaultdict(list), []
    for one, other, word, reply in games.select("speaker", "listener", "word", "reply").rows():
        for agent, said in (one, word), (other, reply):
            counts = Counter(heard[agent][-memory:])
            if choice == "commonest":
                counts = Counter(w for w in counts if counts[w] == max(counts.values()))
            chances.append(counts[said] / max(counts.total(), 1))
        heard[one].append(reply)
        heard[other].append(word)
    return chances


class InPython(NameGame):
    def speak(self, state, turn):
        return NameGame.speak(self, state, turn)


@pytest.mark.parametrize("kind", [NameGame, InPython])
@pytest.mark.parametrize("choice", ["sample", "commonest"])
def test_each_probability_is_exact(groups, kind, choice):
    one = groups.runs()[0]
    scores = score(kind(memory=7, choice=choice), one)
    assert scores.columns == ["game", "agent", "word", "probability"]
    expected = by_hand(one.games().collect(), 7, choice)
    assert scores["probability"].to_list() == pytest.approx(expected, abs=1e-6)


def test_further_random_numbers_and_neighbours_count(groups):
    class Coins(Learner):
        default_world = None

        def start(self, setup):
            return {}

        def speak(self, state, turn):
            assert turn.partner in turn.neighbours
            return int(turn.random() < 0.5 and turn.shared_draw < 0.5)

        def interpret(self, state, turn, word):
            return UNKNOWN

        def align(self, state, turn, word, outcome):
            pass

    record = run(played(Coins()).model_copy(update={"games": 40}), report=False)
    truth = np.where(record.games().collect()["word"] == 1, 0.25, 0.75)
    assert score(Coins(), record)["probability"].to_numpy() == pytest.approx(truth, abs=0.06)


def test_an_inventor_keeps_the_word_that_it_said():
    record = run(played(Naming()), report=False)
    held, expected = defaultdict(set), []
    for one, other, word in record.games().collect().select("speaker", "listener", "word").rows():
        expected.append(1 / len(held[one]) if held[one] else 0)
        held[one].add(word)
        if word in held[other]:
            held[one], held[other] = {word}, {word}
        held[other].add(word)
    assert score(Naming(), record)["probability"].to_list() == pytest.approx(expected, abs=1e-6)


def test_committed_agents_are_heard_but_not_scored():
    events = [Commit(at_game=0, who=Who(count=3), word="chai")]
    record = run(played(NameGame(preset="tea", choice="sample"), events=events), report=False)
    scores = score(NameGame(preset="tea", choice="sample"), record)
    assert scores["agent"].n_unique() == 9
    assert "chai" in scores["word"]
    assert scores["probability"].min() > 0


def test_fit_recovers_the_rule_and_the_memory(groups):
    rules = {choice: NameGame(choice=choice) for choice in ("commonest", "sample")}
    found = fit(rules, groups, vary={"memory": range(1, 11)})
    assert (found.preferred, found.best.choice, found.best.memory) == ("sample", "sample", 5)
    assert found.table["answers"].to_list() == [score(found.best, groups).height] * 3
    assert found.settings.filter(pl.col("learner") == "sample")["support"][4] > 0.9


def test_fit_prefers_none_of_two_equal_rules(groups):
    rules = [NameGame(choice="sample", memory=5, stop_at_consensus=stop) for stop in (True, False)]
    found = fit(rules, groups)
    assert found.preferred is None
    assert found.table["gain_low"][0] > 0


def test_one_group_has_no_held_out_score(groups):
    found = fit(NameGame(choice="sample"), groups.runs()[0], vary={"memory": [1, 5, 20]})
    assert (found.best.memory, found.preferred) == (5, None)
    assert found.table["held_out"].is_null().all()


@pytest.mark.parametrize(
    ("learner", "vary", "cause"),
    [
        (NameGame(), {"memroy": [1]}, "Did you mean 'memory'"),
        (NameGame(), {"memory": 3}, "list of values"),
        (NameGame(), {"memory": [0]}, "memory"),
        (NameGame, {}, "needs learners"),
        (Grounded(), {}, "no scenes"),
    ],
)
def test_bad_input_is_named(groups, learner, vary, cause):
    with pytest.raises(InputError, match=cause):
        fit(learner, groups, vary)


def test_missing_and_scripted_answers_have_no_row(tmp_path):
    rows = [("a", "bot", None, "x"), ("a", "b", "x", "y"), ("a", "b", "y", None)]
    rows += [("b", "a", "y", "x")]
    table = pl.DataFrame(rows, ["speaker", "listener", "word", "reply"], orient="row")
    record = import_games(table, tmp_path / "games", reply="reply", scripted=["bot"], report=False)
    assert score(NameGame(choice="sample"), record).rows() == [
        *[(1, "a", "x", 1), (1, "b", "y", 0), (2, "a", "y", pytest.approx(0.5))],
        *[(3, "b", "y", pytest.approx(0.5)), (3, "a", "x", pytest.approx(0.5))],
    ]


def test_a_table_gives_its_own_probabilities(tmp_path):
    (tmp_path / "table.csv").write_text("said,heard,x,y\n,,0.123,0.877\n")
    learner = Policy(path=tmp_path / "table.csv")
    scores = score(learner, run(played(learner), report=False))
    truth = np.where(scores["word"] == "x", 0.123, 0.877)
    assert scores["probability"].to_numpy() == pytest.approx(truth, abs=1e-6)


@pytest.mark.slow
@pytest.mark.skipif("KOINESIM_DATA" not in os.environ, reason="needs KOINESIM_DATA")
def test_the_sums_for_the_people_of_2015(tmp_path):
    path = Path(os.environ["KOINESIM_DATA"]) / "name-games" / "NameGame-2015-2018-all.tsv"
    games = pl.read_csv(path, separator="\t", infer_schema=False).filter(SourcePaper="CB2015")
    columns = {"speaker": "Agent_A_id", "word": "Agent_A_output", "group": "ExpID"}
    columns |= {"listener": "Agent_B_id", "reply": "Agent_B_output"}
    people = import_games(games, tmp_path / "people", **columns, missing=["na"], report=False)
    table = fit({rule: NameGame(choice=rule) for rule in ("sample", "commonest")}, people).table
    assert table["answers"].to_list() == [11_805] * 3
    sums = {"sample": 5570.4, "commonest": 7860.0, "own last answer": 8979}
    assert dict(table.select("learner", "predicted").rows()) == pytest.approx(sums, abs=0.05)


def test_answers_that_are_numbers_are_the_learners_own(tmp_path):
    class One(Learner):
        default_world = None
        start = lambda self, setup: {}  # noqa: E731
        speak = lambda self, state, turn: int(turn.draw < 0.25)  # noqa: E731
        interpret = align = lambda self, state, turn, *rest: 0

    table = pl.DataFrame({"speaker": ["a", "b"], "listener": ["b", "a"], "word": ["1", "0"]})
    record = import_games(table, tmp_path / "games", report=False)
    assert score(One(), record)["probability"].to_list() == pytest.approx([0.25, 0.75])


def test_runs_that_share_a_seed_are_one_group(tmp_path):
    twins = {"one": {}, "other": {"learner.stop_at_consensus": False}}
    scenario = played(NameGame(choice="sample"))
    record = sweep(scenario, tmp_path / "twins", seeds=2, conditions=twins, jobs=1, report=False)
    found = fit(NameGame(), record)
    assert found.table.select("groups", "answers").row(0) == (2, 2400)


class Echo(Learner):
    """Says 1 with the chance `share`, after checking what its turn holds."""

    default_world = None
    share: float = 0.5

    def start(self, setup):
        return {"slips": np.zeros(setup.agents, np.int64)}

    def speak(self, state, turn):
        if state["slips"][turn.agent] or turn.partner not in turn.neighbours:
            return 2
        word = int(turn.draw < self.share)
        turn.memory = np.full(1, word)
        return word

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        if turn.speaking and turn.memory[0] != word:
            state["slips"][turn.agent] += 1


class CompiledEcho(Echo):
    compiled = True


@pytest.mark.parametrize("kind", [Echo, pytest.param(CompiledEcho, marks=pytest.mark.slow)])
def test_a_turn_remembers_the_answer_that_was_given(kind):
    record = run(played(Echo(share=0.3)), report=False)
    truth = np.where(record.games().collect()["word"] == 1, 0.3, 0.7)
    scores = score(kind(share=0.3), record)
    assert scores["probability"].to_numpy() == pytest.approx(truth, abs=1e-6)


class Astray(Echo):
    word: int = 0
    position: int = 0

    def speak(self, state, turn):
        return self.word

    def interpret(self, state, turn, word):
        return self.position

    def align(self, state, turn, word, outcome):
        pass


class CompiledAstray(Astray):
    compiled = True


@pytest.mark.parametrize("kind", [Astray, pytest.param(CompiledAstray, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("setting", "answer", "step"),
    [("word", -2, "speak"), ("word", 2**31, "speak"), ("position", 1, "interpret")],
)
def test_an_answer_out_of_range_is_refused(groups, kind, setting, answer, step):
    refusal = rf"Astray\.{step} returned {answer} in game 0"
    with pytest.raises(StepError, match=refusal):
        score(kind(**{setting: answer}), groups)
    with pytest.raises(StepError, match=refusal):
        fit(kind(), groups, vary={setting: [0, answer]})


class Half(Echo):
    """Is right about every other agent, and tosses a coin for the rest."""

    parity: int = 0

    def speak(self, state, turn):
        return int(turn.draw < (0.8 if turn.agent % 2 == self.parity else 0.5))

    def align(self, state, turn, word, outcome):
        pass


@pytest.mark.slow
def test_rules_that_are_equally_wrong_are_seldom_told_apart(tmp_path):
    game = np.arange(50 * 40)
    said = (np.random.default_rng(0).random(len(game)) < 0.8).astype(int)
    columns = {"speaker": game % 2, "listener": 1 - game % 2, "word": said, "room": game // 40}
    record = import_games(pl.DataFrame(columns), tmp_path / "games", group="room", report=False)
    studies = record.table()["condition"].reshape((10, 5)).to_list()
    found = [fit([Half(), Half(parity=1)], record.where(condition=rooms)) for rooms in studies]
    assert [one.preferred for one in found].count(None) >= 9


def test_a_table_with_none_of_the_recorded_names_is_refused(tmp_path):
    games = pl.DataFrame({"speaker": ["a", "b"], "listener": ["b", "a"], "word": ["x", "y"]})
    people = import_games(games, tmp_path / "people", report=False)
    with pytest.raises(InputError, match="there is no file"):
        score(Policy(path=(path := tmp_path / "table.csv")), people)
    path.write_text("said,heard,X,Y\n,,0.75,0.25\n")
    with pytest.raises(InputError, match="none of the words"):
        score(Policy(path=path), people)
    path.write_text("said,heard,X,y\n,,0.75,0.25\n")
    assert score(Policy(path=path), people)["probability"].to_list() == pytest.approx([0, 0.25])
