"""Ways to look at a sweep from outside, through its files."""

import json
import time

import polars as pl


def listed(out):
    return json.loads((out / "sweep.json").read_text())["runs"]


def log(folder):
    return pl.read_parquet(folder / "games/*.parquet")


def contents(out):
    """Every run's log and summary, by condition, varied values and seed."""
    return {
        (run["condition"], *run["settings"].values(), run["seed"]): (
            log(out / run["folder"]).rows(),
            json.loads((out / run["folder"] / "summary.json").read_text()),
        )
        for run in listed(out)
    }


def until(happened):
    """Wait for something that another process does. The limit only guards against a hang."""
    deadline = time.monotonic() + 180
    while not (found := happened()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def paused(script):
    """The process of the run that obeyed the order to pause, and that process's parent."""
    marks = list(script.parent.glob("paused-*"))
    return marks and [int(pid) for pid in marks[0].name.split("-")[1:]]
