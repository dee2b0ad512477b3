"""A storm parts two communities and breaks their sensors. What does each blow cost?"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from scenarios.studies import Options, main
from sim import Rejoin, Scenario, SensorFailure, Split, When
from topology import Blocks

FORMED = When(metric="success", above=0.9, window=2000)


def isolation(sim: Any) -> Iterator[Any]:
    """Once a language has formed, the communities are parted for a while."""
    yield sim.when(FORMED)
    sim.fire(Split(name="parted"))
    yield sim.env.timeout(2000)
    sim.fire(Rejoin(name="reunited"))


def damage(sim: Any) -> Iterator[Any]:
    """Soon after, sensors fail in three waves."""
    yield sim.when(FORMED)
    for _ in range(3):
        yield sim.env.timeout(300)
        sim.fire(SensorFailure(sensors=2, name="sensors fail"))


def study(out: Path, options: Options) -> Figure:
    """Play the sweep into `out`, and draw the curves with and without each process."""
    scenario = Scenario(
        topology=Blocks(agents=16, communities=2, p_in=1, p_out=1),
        games=options.games or 120_000,
        window=2000,
        test_games=0,
    )
    conditions: dict[str, dict[str, object]] = {
        "calm": {},
        "isolation": {"processes": [isolation]},
        "damage": {"processes": [damage]},
        "both": {"processes": [isolation, damage]},
    }
    results = options.sweep(scenario, out, seeds=6, conditions=conditions)
    return results.plot(metrics=["success", "coherence"])


if __name__ == "__main__":
    main(study, __file__)
