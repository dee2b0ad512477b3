"""Many runs in one folder: conditions times values times seeds, on a laptop or a cluster."""

from sim.sweeps.replaying import replay
from sim.sweeps.running import SweepFailed, sweep

__all__ = ["SweepFailed", "replay", "sweep"]
