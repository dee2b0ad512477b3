"""Users' own torch modules: what they are given, what is refused, and what is exact."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from driving import make_setup
from neural_games import make_table, play
from pydantic import ValidationError
from small_runs import assert_same_run
from torch import nn

from learning import Neural
from sim import Attributes, Channel, InputError, Scenario, SwitchWorld, Turnover, resume, run
from topology import Communities


class Speaker(nn.Module):
    def __init__(self, inputs, vocabulary, length):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, 12), nn.Embedding(vocabulary, 5)
        self.gru, self.say = nn.GRUCell(5, 12), nn.Linear(12, vocabulary)

    def forward(self, topic, said):
        state = self.see(topic).tanh()
        for token in said.T:
            state = self.gru(self.embed(token), state)
        return self.say(state)


class Listener(nn.Module):
    def __init__(self, inputs, vocabulary, length):
        super().__init__()
        self.see, self.embed = nn.Linear(inputs, 12), nn.Embedding(vocabulary, 5)
        self.gru = nn.GRU(5, 12, batch_first=True)

    def forward(self, scene, message):
        _, state = self.gru(self.embed(message), torch.zeros(1, len(scene), 12))
        return (self.see(scene) * state[0, :, None]).sum(-1)


OWN = Neural(speaker=Speaker, listener=Listener, length=2, rollout=64, smallest_batch=8)


def trained(tampered=False):
    setup, random = make_setup(3, [0] * 4, largest_scene=4), np.random.default_rng(0)
    state = OWN.start(setup)
    play(OWN, state, make_table(random, setup, 90))
    for side in state.sides.values() if tampered else ():
        lessons = side.experience.lessons
        lessons["reward"] = abs((lessons["agent"] == 0) - lessons["reward"])
    OWN.update(state, None)
    return state.save()


def test_each_agent_has_a_module_of_its_own_and_nothing_crosses():
    plain, tampered = trained(), trained(tampered=True)
    for name in (
        "speakers.parameters.module.gru.weight_hh",
        "listeners.parameters.module.see.weight",
    ):
        assert not np.array_equal(plain[name][1], plain[name][2])
        assert not np.array_equal(plain[name][0], tampered[name][0])
        np.testing.assert_equal(plain[name][1:], tampered[name][1:])


def test_torch_is_left_as_it_was_found():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        generator = torch.get_rng_state()
        with torch.no_grad():
            arrays = trained()
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (2, torch.float32)
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.get_rng_state(), generator)
    np.testing.assert_equal(arrays, trained())


class Narrow(Speaker):
    def __init__(self, inputs, vocabulary, length):
        super().__init__(inputs, vocabulary - 1, length)


class Deaf(Listener):
    def forward(self, scene):
        return scene


def test_a_module_of_the_wrong_shape_is_refused_before_the_first_game(tmp_path):
    with pytest.raises(InputError, match=r"should return \(7, 5\), but it returned \(7, 4\)"):
        run(Scenario(learner=Neural(speaker=Narrow)), tmp_path / "run")
    setup = make_setup(2, [0])
    with pytest.raises(ValueError, match=r"learner.listener must map scene .* raised TypeError"):
        Neural(listener=Deaf).start(setup)
    with pytest.raises(ValueError, match=r"called with \(inputs, vocabulary, length\)"):
        Neural(listener=nn.ReLU).start(setup)
    with pytest.raises(ValidationError, match="without brackets"):
        Neural(speaker=Speaker(1, 5, 1))
    with pytest.raises(ValueError, match=r"learner.device is 'cuda:99'"):
        Neural(device="cuda:99").start(setup)


def test_a_travellers_module_reads_the_place_before_the_topic():
    seen = []

    class Watched(Speaker):
        def forward(self, topic, said):
            seen.append(topic[:, :2].unique(dim=0).tolist())
            return super().forward(topic, said)

    setup = make_setup(3, [0] * 4, largest_scene=3, community=[0, 1, -1])
    learner = Neural(speaker=Watched)
    state = learner.start(replace(setup, travels=np.array([False, False, True])))
    seen.clear()
    play(learner, state, make_table(np.random.default_rng(0), setup, 60))
    # The traveller also gives its own word as a listener, in games outside any community.
    assert seen[:3] == [[[0, 0]], [[0, 0]], [[0, 0], [0, 1], [1, 0]]]


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", [None, partial(torch.optim.Adafactor, lr=0.05)])
def test_engines_agree_and_resuming_is_exact_through_events(optimiser, tmp_path):
    scenario = Scenario(
        world=Attributes(values=(3, 3), candidates=3),
        topology=Communities(communities=2, agents=2, travellers=1),
        learner=OWN.model_copy(update={"optimiser": optimiser}),
        channel=Channel(latency=1.5, loss=0.05, distribution="exponential"),
        events=[Turnover(at_game=70), SwitchWorld(at_game=140, world=Attributes(values=(4, 3, 2)))],
        games=260,
        test_games=20,
    )
    whole = run(scenario, tmp_path / "whole", report=False)
    messages = run(scenario.changed({"engine": "messages"}), tmp_path / "messages", report=False)
    assert_same_run(whole, messages, but=["engine"])
    run(scenario.changed({"games": 151}), tmp_path / "parts", report=False)
    assert_same_run(whole, resume(tmp_path / "parts", scenario=scenario, games=260, report=False))


@pytest.mark.parametrize(
    "noise",
    [
        lambda scores: nn.functional.dropout(scores, 0.5),
        lambda scores: scores + 0 * torch.randn_like(scores),
        lambda scores: scores + np.random.default_rng().random(),
    ],
)
def test_a_module_that_draws_random_numbers_is_refused(noise):
    class Noisy(Speaker):
        def forward(self, topic, said):
            return noise(super().forward(topic, said))

    with pytest.raises(ValueError, match=r"learner\.speaker draws random numbers"):
        Neural(speaker=Noisy).start(make_setup(3, [0] * 4, largest_scene=4))
