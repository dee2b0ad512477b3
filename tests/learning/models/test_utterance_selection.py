"""Utterance selection, against its update rule and its exact decay."""

import numpy as np
import pytest

from learning import UtteranceSelection
from sim import Channel, Scenario, run
from topology import Full


def test_x_follows_the_logged_tokens(tmp_path):
    learner = UtteranceSelection(share=0.3, length=4, rate=0.2, influence=0.5)
    scenario = Scenario(learner=learner, topology=Full(agents=5), games=200, engine="messages")
    results, x = run(scenario, tmp_path / "run"), np.full(5, 0.3)
    for a, b, n, m in results.games().collect()["speaker", "listener", "word", "reply"].rows():
        x[a], x[b] = (x[a] + 0.05 * (n + m / 2)) / 1.3, (x[b] + 0.05 * (m + n / 2)) / 1.3
    assert results.summary["observed"]["x"] == pytest.approx(x.mean())


@pytest.mark.slow
def test_variation_decays_at_the_exact_rate_without_influence(tmp_path):
    learner = UtteranceSelection(length=2, rate=0.5, influence=0)
    scenario = Scenario(learner=learner, topology=Full(agents=20_000), games=100_000, test_games=0)
    results = run(scenario, tmp_path / "run", report=False)
    played = np.bincount(results.games().select("speaker", "listener").collect().to_numpy().ravel())
    expected = np.mean(0.25 * (1 - 0.5**2 / (2 * 1.5**2)) ** played)
    assert results.summary["observed"]["variation"] == pytest.approx(expected, abs=0.002)


@pytest.mark.slow
def test_both_paths_agree(tmp_path):
    channel = Channel(latency=0.3, loss=0.1)
    scenario = Scenario(learner=UtteranceSelection(), channel=channel, bystanders=1, games=1000)
    blocks, messages = (
        run(scenario.changed({"engine": engine}), tmp_path / engine, report=False)
        for engine in ("auto", "messages")
    )
    assert blocks.summary["engine"] == "blocks"
    assert blocks.games().collect().equals(messages.games().collect())
