"""Format 1 kept the event log as rows, and did not record the changes to the graph."""

from typing import Any

import numpy as np

from sim.state.event_log import EventLog
from topology.basics.travel import JOURNEY


def checkpoint(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Compress the event log, and have the graph's history start from the saved society."""
    society = saved["society"]
    if society["version"]:
        society["unrecorded"], society["seats"]["home"] = True, None
    log = EventLog()
    for table, rows in saved["chronicle"].items():
        for row in rows:
            if table in ("joined", "left"):
                log.note_each(table, np.array([row["agent"]], np.int32), row["game"], row["time"])
            elif table == "moves":
                move = np.zeros(1, JOURNEY)
                move[["game", "agent", "place"]] = row["game"], row["agent"], row["place"]
                move["due"], move["moves"] = row["time"], row["move"] == "arrive"
                log.note_moves(move)
            else:
                log.note(table, **row)
    saved["chronicle"] = log.save()
