"""Moves a lexicon between the plain game and the compiled learner, through its saved form."""

import numpy as np
from driving import make_setup
from plain_game import Agent

from learning import Grounded

NEW_WORD = 1000
NAMES = {
    "words": "word",
    "scores": "score",
    "means": "mean",
    "m2": "m2",
    "observations": "n",
    "positions": "position",
}


COUNTED = ("count_slots", "count_sensors", "count_categories")


def compiled_state(agent, largest_scene=20):
    """A population of one, who knows what the plain agent knows."""
    arrays = {
        "next_word": np.array(NEW_WORD),
        "free": np.array(-1),
        "categories": agent.categories,
        "lengths": np.array([len(agent.word)]),
        "slots": np.argsort(agent.score == 0, kind="stable"),
        **{name: getattr(agent, plain) for name, plain in NAMES.items()},
        "m2": agent.m2 * (agent.categories == 0),
        **dict(zip(COUNTED, np.nonzero(agent.counts), strict=True)),
        "counts": agent.counts[np.nonzero(agent.counts)],
    }
    return agent.rules.load(make_setup(1, agent.categories, largest_scene), arrays)


def plain_agent(learner, state):
    """The reverse of `compiled_state`."""
    saved = learner.save(state)
    agent = Agent(learner, saved["categories"])
    for name, plain in NAMES.items():
        setattr(agent, plain, saved[name].copy())
    agent.counts = np.zeros((len(agent.word), *agent.counts.shape[1:]))
    agent.counts[tuple(saved[name] for name in COUNTED)] = saved["counts"]
    return agent


def knowing(*concepts, learner=None, scores=0.5, n=1):
    """An agent with words 0, 1, ... for concepts given by `mean`, `sd` and `weight`."""
    mean, sd, weight = (np.array([c[k] for c in concepts], float) for k in ("mean", "sd", "weight"))
    agent = Agent(learner or Grounded(), [0] * mean.shape[1])
    agent.word, agent.score = np.arange(len(mean)), np.zeros(len(mean)) + scores
    agent.mean, agent.m2, agent.n = mean, sd**2 * n, np.full(mean.shape, float(n))
    with np.errstate(divide="ignore"):
        agent.position = np.clip(2 * np.log(weight / (1 - weight)), -40, 40).round(4)
    agent.counts = np.zeros((*mean.shape, 0))
    return agent
