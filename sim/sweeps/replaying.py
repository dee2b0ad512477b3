"""Playing one row of a sweep again, as a whole run."""

from pathlib import Path

from sim.analysis import Results
from sim.analysis.reading.light import LightRun
from sim.core.answers import remembering
from sim.errors import InputError
from sim.folder import read_json
from sim.runs.manifest import find_parent, read_manifest, refuse_stale
from sim.runs.session import Watcher
from sim.runs.starting import play
from sim.runs.stored_run import recorded_scenario
from sim.scenario import Scenario


def replay(
    row: Results,
    out: str | Path,
    *,
    scenario: Scenario | None = None,
    report: bool = True,
    progress: Watcher = None,
) -> Results:
    """Play one run of a sweep again, into a whole run folder, and check that it equals its row.

    Args:
        row: The results of one run, as `one` gives them. A run that failed raises its error again.
        out: A new or empty folder.
        scenario: The sweep's scenario. It is needed only if the run uses your own classes or
            functions, since a folder never runs code. Only those are taken from it.
        report: Whether to write `report.html` too.
        progress: As for `run`.

    Example:
        replay(study.one(seed=7), "runs/seven").games()
    """
    if not isinstance(row, Results):
        raise InputError("replay needs the results of one run. Choose it, as in study.one(seed=7).")
    run = row._runs.only("replay")
    folder, stored = run.folder, row.table().row(0, named=True)
    if isinstance(run, LightRun):  # Its record lacks what the sweep keeps for all of its runs.
        sweep, burn_in = read_json(folder / "sweep.json"), run.record["burn_in"]
        link = burn_in and sweep["links"][burn_in][str(run.seed)]
        manifest = run.record | {"parent": link, "opened": sweep["opened"]}
    else:
        manifest = read_manifest(folder)
    played = recorded_scenario(folder, manifest, scenario).changed({"seed": stored["seed"]})
    refuse_stale(folder, manifest, played, ["seed"])
    parent = manifest["parent"] and find_parent(manifest["parent"], folder)
    with remembering(folder):
        results = play(played, out, parent, report=report, progress=progress)
    if stored["status"] == "finished":
        for key, value in results.table().drop("folder").row(0, named=True).items():
            # NaN differs from itself, but its text does not.
            if value != stored.get(key) and str(value) != str(stored.get(key)):
                raise InputError(
                    f"The run in {out} differs from its row in {folder}: {key} is {value}, and was "
                    f"{stored.get(key)}. Your code draws numbers that the run did not give it, or "
                    "its data, the libraries or the kind of processor have changed."
                )
    return results
