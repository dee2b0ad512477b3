"""A compiled class means what its Python means, or stops and says where the two part."""

import enum
import math
import sys
from types import ModuleType

import numba
import numpy as np
import pytest

from learning import NO_WORD, UNKNOWN, AgentLists, Learner, Outcome, code
from sim import Channel, InputError, Scenario, run
from topology import Blocks, Full

LATE = 1500
"""A game that no trial reaches."""


class Quiet(Learner):
    default_world = None

    def start(self, setup):
        return {"x": 0}

    def speak(self, state, turn):
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass


class Probe(Quiet):
    """Says what one computation gives, from game `first` on."""

    compiled = True

    case: str = ""
    first: int = LATE

    def start(self, setup):
        arrays = {"a": np.ones(2), "b": np.full(2, 2.0), "yes": np.ones(2, bool)}
        small = {"u": np.zeros(2, np.uint8), "bytes": AgentLists(1, np.int8)}
        return {"lists": AgentLists(1), **arrays, **small}

    def speak(self, state, turn):
        case, own = self.case, state["lists"][0]
        if turn.game < self.first:
            return 0
        if case == "short list" or case == "long list":
            for item in range(3 if case == "short list" else 200):
                own.append(item)
            for _, item in enumerate(own):
                if item != 2:
                    own.remove(item)
            return len(own)
        if case == "swap":
            state["a"], state["b"] = state["b"], state["a"]
            return int(10 * state["a"][0] + state["b"][0])
        if case == "replace":
            old = state["a"]
            part = old[1:]
            if turn.game >= 0:
                state["a"] = state["a"] + 3.0
            return int(100 * state["a"][0] + 10 * old[0] + part[0])
        if case == "in place":
            same = state["a"]
            state["a"] += 1.0
            same[0] = 7
            return int(state["a"][0])
        if case == "minus power":
            return int(1000 * (2**-1 + 2 ** -(len(own) + 2) + 2 ** -(len(own) + 3)))
        if case == "negative power":
            return int(1000 * 2 ** (len(own) - 1))
        if case == "unassigned":
            for item in own:
                best = item
            return best
        if case == "too large":
            state["u"][0] = 256 + len(own)
        if case == "too large an item":
            state["bytes"][0].append(128)
        if case == "booleans":
            return int(state["yes"][0] + state["yes"][1])
        if case == "unsigned":
            state["a"][0] = state["u"][0] - 1
        if case == "logarithm":
            return int(math.log(len(own)) < 0)
        if case == "false":
            return len(own) > 0 and 7
        if case == "rounding":
            # NumPy multiplies these as float32, and numba as float64.
            state["a"][0] = np.float32(turn.draw) * 0.1
        return 0


def words(learner, folder, games=1, **settings):
    scenario = Scenario(learner=learner, games=games, test_games=0, **settings)
    return run(scenario, folder, report=False).games().collect()["word"].to_list()


@pytest.fixture
def untried():
    from sim.games import trial

    trial._spent.clear()
    return trial._spent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "word"),
    [
        ("short list", 1),
        ("long list", 1),
        ("swap", 21),
        ("replace", 411),
        ("in place", 7),
        ("minus power", 875),
    ],
)
def test_compiled_code_computes_as_python_does(case, word, tmp_path):
    assert words(Probe(case=case), tmp_path, LATE + 1)[-1] == word


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("negative power", "needs a float as its base"),
        ("unassigned", "'best' is used before it has a value"),
        ("too large", "does not fit uint8"),
        ("too large an item", "does not fit int8"),
    ],
)
def test_what_numba_would_get_wrong_stops_the_run_in_any_game(case, message, tmp_path):
    with pytest.raises(InputError, match=rf"(?s)speak failed in game 1,500, at line.*{message}"):
        words(Probe(case=case), tmp_path, LATE + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("booleans", "`word` is 1 in Python, and 2 compiled"),
        ("unsigned", r"different values in state\['a'\]"),
        ("logarithm", "Python stops with ValueError"),
        ("false", "returned False"),
    ],
)
def test_other_differences_stop_each_run_with_their_step_and_game(case, message, tmp_path, untried):
    for engine in "auto", "messages":
        with pytest.raises(InputError, match=rf"Probe.speak gives .* in game 3\. .*{message}"):
            words(Probe(case=case, first=3), tmp_path / engine, 10, engine=engine)


@pytest.mark.slow
def test_rounding_is_no_difference_and_a_class_is_not_tried_for_each_seed(tmp_path, untried):
    learner, counts = Probe(case="rounding", first=0), []
    for seed in 1, 2:
        assert set(words(learner, tmp_path / str(seed), 1200, seed=seed)) == {0}
        counts.append(sum(each.games for tried in untried.values() for each in tried.values()))
    assert 0 < counts[0] == counts[1]


class Names(Quiet):
    def start(self, setup):
        return {"words": AgentLists(setup.agents)}

    def speak(self, state, turn):
        own = state["words"][turn.agent]
        if not own and turn.learning:
            own.append(turn.agent)
        return own[int(turn.draw * len(own))] if own else NO_WORD

    def interpret(self, state, turn, word):
        return 0 if word in state["words"][turn.agent] else UNKNOWN

    def align(self, state, turn, word, outcome):
        own = state["words"][turn.agent]
        if outcome == Outcome.SUCCESS:
            for other in own:
                if other != word and other in own:
                    own.remove(other)
        elif not turn.speaking:
            own.append(word)


class CompiledNames(Names):
    compiled = True


@pytest.mark.slow
def test_a_naming_game_that_removes_in_a_loop_has_one_log(tmp_path):
    channel = Channel(latency=0.05, loss=0.1)
    settings = {"topology": Full(agents=60), "channel": channel, "bystanders": 2}
    python = words(Names(), tmp_path / "python", 2000, **settings)
    assert words(CompiledNames(), tmp_path / "compiled", 2000, **settings) == python


@pytest.mark.parametrize("step", ["speak", "interpret"])
def test_false_is_no_word_and_no_position(step, tmp_path):
    model = type("Denier", (Quiet,), {step: lambda *_: False, "__module__": __name__})
    with pytest.raises(InputError, match=f"{step} returned False in game 0"):
        words(model(), tmp_path)


@pytest.mark.parametrize(
    ("cell", "expression"),
    [
        ("W = {v}", "W"),
        ("lab.config.WORD = {v}", "lab.config.WORD"),
        ("class Mode(enum.Enum):\n A = 1\n B = 2\nMODE = Mode({v})", "MODE == Mode.A"),
        ("class Mode(enum.IntEnum):\n A = {v}", "Mode.A"),
        ("@numba.vectorize\ndef f(x): return {v}", "f(1)"),
        ("W = {v}\n@numba.njit\ndef f(x): return W", "f(1)"),
        ("def f(x, *, y={v}): return y", "f(1)"),
        ("f = [np.sin, np.cos][{v} - 1]", "f(1)"),
        ("f = [math.floor, math.ceil][{v} - 1]", "f(0.5)"),
        ("f, g = [lambda: 1, lambda: 2][::[1, -1][{v} - 1]]", "f() - g()"),
        ("T = np.dtype(['f4', 'f8'][{v} - 1])", "np.ones(1, T)[0]"),
        ("Quiet.LIMIT = {v}", "Quiet.LIMIT"),
        ("Quiet.LIMIT = {v}", "(other := Quiet) and other.LIMIT"),
        ("T = [numba.float32, numba.float64][{v} - 1]", "T(0.1)"),
        ("class Mode(enum.Enum):\n A = {v}\nMODE = Mode.A", "MODE.value"),
        ("R = np.zeros(1, [('a', ['f8', 'i8'][{v} - 1])])", "R[0].a"),
        ("make = lambda n: lambda: n\nf, g = make({v}), make(3 - {v})", "f() - g()"),
    ],
)
def test_a_class_is_compiled_again_when_and_only_when_what_it_reads_changes(cell, expression):
    lab = ModuleType("lab")
    lab.config = ModuleType("lab.config")
    base = type("Quiet", (Quiet,), {"__module__": __name__})
    notebook = {"enum": enum, "math": math, "np": np, "numba": numba, "lab": lab, "Quiet": base}
    notebook["__name__"] = "__main__"

    def fingerprint(value):
        exec(cell.format(v=value), notebook)
        exec(f"class L(Quiet):\n def speak(self, state, turn): return {expression}", notebook)
        return code.fingerprint(notebook["L"])

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)


@pytest.mark.slow
def test_a_value_in_a_package_reaches_the_next_run(tmp_path, monkeypatch):
    (tmp_path / "lab_folder").mkdir()
    (tmp_path / "lab_folder/config.py").write_text("WORD = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    import lab_folder.config

    class Reader(Quiet):
        compiled = True

        def speak(self, state, turn):
            return lab_folder.config.WORD

    assert words(Reader(), tmp_path / "1") == [1]
    lab_folder.config.WORD = 2
    assert words(Reader(), tmp_path / "2") == [2]
    del sys.modules["lab_folder"], sys.modules["lab_folder.config"]


class Copier(Quiet):
    field: str = "community"
    copies: bool = False

    def start(self, setup):
        given = getattr(setup, self.field)
        return {"word": given.copy() if self.copies else given}

    def speak(self, state, turn):
        return int(state["word"][turn.agent])

    def align(self, state, turn, word, outcome):
        state["word"][turn.agent] = 0


@pytest.mark.parametrize("field", ["community", "speaks", "listens", "degree", "group"])
def test_a_learner_cannot_change_the_society_through_its_setup(field, tmp_path):
    topology = Blocks(agents=10, p_in=1, p_out=0.5)
    careful, careless = (
        run(
            Scenario(learner=Copier(field=field, copies=copies), topology=topology, games=300),
            tmp_path / str(copies),
            report=False,
        )
        for copies in (True, False)
    )
    assert careless.agents()["community"].to_list() == ["0"] * 5 + ["1"] * 5
    assert careless.games().collect().equals(careful.games().collect())


@pytest.mark.parametrize("name", ["forget", "update_every", "teach"])
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_setting_cannot_have_the_name_of_a_method(name):
    body = {"__annotations__": {name: int}, name: 1, "__module__": __name__}
    with pytest.raises(TypeError, match=f"has a setting named {name}, .* Rename"):
        type("Clash", (Quiet,), body)


def test_a_trial_is_charged_for_its_steps_but_not_for_compiling(monkeypatch):
    from sim.core import code_cache
    from sim.games import trial

    spent, clock = trial._Spent(), [0.0]
    monkeypatch.setattr(trial.time, "thread_time", lambda: clock[0])
    with trial._charged(spent):
        code_cache.announce()
        clock[0] += 8
    with trial._charged(spent):
        clock[0] += 0.125
    assert spent.seconds == 0.125
