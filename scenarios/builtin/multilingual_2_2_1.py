"""Verma's 2-2-1: two communities of two speakers and two listeners, and a traveller."""

from learning import Neural
from sim import Classes, Scenario
from topology import Communities

# The paper gives no training settings. These suit a few agents in a world that stays as it is:
# they start slower than the defaults, end a little higher, and push speakers to use all five
# tokens. For a study of late events, or of how many tokens get used, take `Neural()`.
learner = Neural(
    vocabulary=5,
    advising=False,
    variety_bonus=0.6,
    annealing=400,
    slowing=0,
    learning_rate=0.01,
    slow_share=1,
    betas=(0.9, 0.999),
    weight_decay=0.2,
    activation="relu",
    head_spread=0.1,
)

scenario = Scenario(
    world=Classes(candidates=3),
    topology=Communities(communities=2, speakers=2, listeners=2, travellers=1),
    learner=learner,
    games=300_000,
    test_games=60_000,
)
