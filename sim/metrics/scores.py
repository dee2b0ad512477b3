"""The scores in a run's summary: an evaluation's, and those at the end of training."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.metrics.builder import CurveBuilder
from sim.metrics.inventory import SILENCE, InventoryWindows, mean_inventory
from sim.metrics.log import LogReader, read
from sim.metrics.outcomes import COUNTS, RATES
from sim.metrics.settled import onward, planned_end

Scores = dict[str, float | None]
CLOSING = ("success", "coherence", "inventory", "lost")


def scores(
    games: pl.DataFrame, inventory_window: int, speakers: NDArray[np.bool_] | None = None
) -> Scores:
    """Success, coherence, inventory and the chance level of an evaluation's games.

    `speakers` marks, by id, the agents who might have spoken. By default it is those who did.
    """
    rates = games.lazy().select(**COUNTS).select(**RATES).collect(engine="in-memory")
    inventories = InventoryWindows(inventory_window)
    turns = np.bincount(games["speaker"].to_numpy())
    if (turns >= inventory_window).any():
        inventories.advance(games)
    # Summed by size of scene, so that the result does not depend on how polars splits the rows.
    sizes = np.bincount(games["size"].filter(games["topic"].is_not_null()).to_numpy())[1:]
    guessed = (sizes / np.arange(1, len(sizes) + 1)).sum()
    return {
        "success": rates["success"].item(),
        "coherence": rates["coherence"].item(),
        "inventory": inventories.mean(turns > 0 if speakers is None else speakers),
        "chance": float(guessed / sizes.sum()) if sizes.sum() else None,
    }


def closing_scores(
    folder: Path, window: int, inventory_window: int, settled: tuple[float, float] | None = None
) -> Scores:
    """Success, coherence, inventory and the lost share at the end of a run.

    For a run that ended as settled, give the `games` and the `duration` that it was to last, of
    which one may be infinite. The scores are then those that it would have ended with.
    """
    log = LogReader(folder, trusted=True)
    log.require_windows(window, inventory_window)
    if not log.end:
        return dict.fromkeys(CLOSING)
    end = planned_end(log, *settled) if settled else log.end
    agents = read(folder / "agents.parquet", ["role", "joined_game", "left_game"])
    inventories = _last_inventories(log, agents, inventory_window, goes_on=end > log.end)
    builder = CurveBuilder(np.array([end]), window, log.gauges, inventories, log.end)
    for first, games in log.arrays(["time", "outcome", "coherent", "gauges"], log.end - window):
        builder.count(first, games)
    curves = builder.curves(agents, onward(log) if end > log.end else None)
    return curves.select(CLOSING).row(0, named=True)


def _last_inventories(
    log: LogReader, agents: pl.DataFrame, window: int, goes_on: bool
) -> InventoryWindows:
    """The present speakers' inventories at the end, from as few of the last games as will do.

    Only a run that `goes_on` needs the count of all turns, and the windows that are not full.
    """
    present = agents["left_game"].fill_null(log.end) >= log.end
    speakers = (present & agents["role"].ne_missing("listener")).to_numpy()
    turns, earlier = np.zeros((2, agents.height), np.int64)
    since = log.end
    for games in log.pieces(["speaker"], backwards=True):
        spoken = np.bincount(games["speaker"].to_numpy(), minlength=agents.height)
        if (turns[speakers] < window).any():
            turns, since = turns + spoken, since - games.height
        elif goes_on:
            earlier += spoken
        else:
            break
    inventories = InventoryWindows(window, agents.height, log.last_uses())
    inventories.turns += earlier
    full = np.count_nonzero((inventories.turns + turns)[speakers] >= window)
    if not goes_on and np.isnan(mean_inventory(0, full, speakers.sum())):
        return InventoryWindows(window, agents.height)
    follower = CurveBuilder(np.empty(0, np.int64), 1, (), inventories)
    for games in log.pieces(["speaker", "word"], since):
        follower.follow(games["speaker"].to_numpy(), games["word"].fill_null(SILENCE).to_numpy())
    return follower.inventories()
