"""Condensing a folder's log with the windows of its own scenario."""

from sim.analysis.run_folder import RunFolder
from sim.metrics import scores


def condense(folder, before_game):
    run = RunFolder(folder)
    scores.condense(folder, before_game, run.window, run.inventory_window)
