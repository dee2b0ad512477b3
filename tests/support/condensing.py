"""Turning a finished folder into what its run would have left with `keep_log = false`."""

import shutil

from sim.analysis.reading.run_folder import RunFolder
from sim.metrics.log import LogReader
from sim.metrics.unlogged_curves import RunningCurves


def condense(folder):
    run, log = RunFolder(folder), LogReader(folder)
    curves = RunningCurves(log.gauges, run.window, run.inventory_window, run.agents)
    curves.take_over(log)
    curves.write(folder)
    shutil.rmtree(folder / "games")
