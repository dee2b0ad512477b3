"""The scenarios that `koinesim run NAME` knows: one script each, found by listing this folder."""

from __future__ import annotations

import runpy
from pathlib import Path

import sim


def scripts() -> dict[str, Path]:
    """The scripts, by the names that the command line gives them."""
    found = Path(__file__).parent.glob("[!_]*.py")
    return dict(sorted((path.stem.replace("_", "-"), path) for path in found))


def load(name: str) -> sim.Scenario:
    """Its script is not checksummed: it holds only settings, which a run stores anyway."""
    scenario: sim.Scenario = runpy.run_path(str(scripts()[name]))["scenario"]
    return scenario
