"""docs/reference/run-folder.md names every file, column and key of a real folder."""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

import networkx as nx
import polars as pl
from small_runs import small

from learning import Naming
from sim import Intelligibility, Newcomers, Record, Scenario, sweep

PAGE = (Path(__file__).parents[3] / "docs/reference/run-folder.md").read_text("utf-8")
NAMES = set(re.findall(r"`([^`\n]+)`", PAGE))


def test_nothing_in_a_folder_goes_unexplained(play, tmp_path):
    graph = nx.karate_club_graph()
    nx.set_edge_attributes(graph, 0.1, "loss")
    events = [Newcomers(at_game=10, count=1), Intelligibility(), Record(knowledge=True)]
    naming = Scenario(learner=Naming(), games=100, keep_log=False)
    swept = sweep(naming, tmp_path / "sweep", seeds=1, jobs=1, report=False)
    grounded = play(small(topology=graph, events=events, games=100, test_games=20))
    patterns = [re.sub(r"<\w+>", "*", name) for name in NAMES - {"<name>.parquet"} if "." in name]
    keys = set(json.loads((swept.folder / "sweep.json").read_text()))
    for folder in grounded.folder, swept.runs()[0].folder:
        for path in (path for path in folder.rglob("*") if path.is_file()):
            name = path.relative_to(folder).as_posix()
            assert any(fnmatch(name, pattern) for pattern in patterns), name
            if path.suffix == ".json":
                keys |= set(json.loads(path.read_text()))
            elif path.suffix == ".parquet" and path.parent.name != "inputs":
                keys |= set(pl.read_parquet_schema(path))
    assert keys - NAMES == set()
