"""Bilingual, or a koine? Travellers whose speech is scripted."""

import pytest

from learning import Learner, Naming
from sim import Intelligibility, Scenario, Shapes, SwitchWorld, Who, run
from topology import Communities

VILLAGES = Communities(names=["hill", "coast"], agents=[4, 4], travellers=1)


class Scripted(Learner):
    """Each community has one word. The traveller says the coast's with a chance for each place."""

    coastal: tuple[float, float]
    same_words: bool = False

    def start(self, setup):
        return {"home": setup.community.copy()}

    def speak(self, state, turn):
        home = state["home"][turn.agent]
        word = int(turn.random() < self.coastal[turn.place]) if home < 0 else int(home)
        return 0 if self.same_words else word

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, *others):
        pass


@pytest.mark.parametrize(
    ("learner", "closeness", "overlap"),
    [
        pytest.param(Scripted(coastal=(0, 1)), [1, 0, 0, 1], [1, 0, 0, 1], id="bilingual"),
        pytest.param(Scripted(coastal=(0.5, 0.5)), [0.5] * 4, [2 / 3] * 4, id="koine"),
        pytest.param(Scripted(coastal=(0, 0)), [1, 0, 1, 0], [1, 0, 1, 0], id="monolingual"),
        pytest.param(Scripted(coastal=(0, 1), same_words=True), [1] * 4, [1] * 4, id="alike"),
    ],
)
def test_it_tells_the_kinds_of_traveller_apart(tmp_path, learner, closeness, overlap):
    scenario = Scenario(world=None, topology=VILLAGES, learner=learner, games=10, test_games=9000)
    found = run(scenario, tmp_path, report=False).traveller_closeness()
    assert found["community"].to_list() == ["hill", "hill", "coast", "coast"]
    assert found["local"].to_list() == [True, False, False, True]
    assert found["closeness"].to_list() == pytest.approx(closeness, abs=0.07)
    assert found["word_overlap"].to_list() == pytest.approx(overlap, abs=0.07)
    assert found["baseline"].to_list() == [1] * 4


@pytest.mark.parametrize(
    ("first", "name"), [("hill", "travellers"), ("travellers", "travellers (by role)")]
)
def test_travellers_are_named_and_are_no_community_of_the_graph(tmp_path, first, name):
    villages = Communities(names=[first, "coast"], agents=[4, 4], travellers=1)
    scenario = Scenario(
        topology=villages, learner=Naming(), events=[Intelligibility()], games=100, test_games=0
    )
    results, names = run(scenario, tmp_path, report=False), {first, "coast", name}
    for frame in results.agents(), results.curves(by="community"), results.word_origins():
        assert set(frame["community"]) == names
    assert set(results.intelligibility("community")["speaker"]) == names
    assert results.dialect_agreement()["communities"].item() == 2
    assert "community" not in results.graph().nodes["traveller-0"]
    legend = results.plot(by="community").legends[0]
    assert any(text.get_text().endswith(name) for text in legend.get_texts())


def test_one_world_for_all_pairs_gives_communities_topics_in_common(tmp_path):
    hill, coast, third = (Shapes(scenes=100, seed=seed) for seed in (1, 2, 3))
    events = [
        SwitchWorld(at_game=0, world=coast, who=Who(community="coast")),
        Intelligibility(name="own", games_per_pair=200),
        Intelligibility(name="hill", games_per_pair=200, world=hill),
        Intelligibility(name="third", games_per_pair=200, world=third),
    ]
    learner = Scripted(coastal=(0, 1))
    scenario = Scenario(
        world=hill, topology=VILLAGES, learner=learner, events=events, games=10, test_games=0
    )
    results = run(scenario, tmp_path, report=False)
    assert results.traveller_closeness("own")["closeness"].to_list() == [1, None, None, 1]
    for name in "hill", "third":
        assert results.traveller_closeness(name)["closeness"].to_list() == [1, 0, 0, 1]
