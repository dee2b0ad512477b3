"""What the user's code in a scenario depends on: their other modules, values and files."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypedDict

from sim.core.checksums import checksum
from sim.core.opened_files import noting_reads
from sim.core.survey import Survey, code_in
from sim.core.user_code import own_modules

before_runs: dict[tuple[str, str], str] = {}
"""For a value that runs have changed, such as a cache: by name and checksum, its first checksum."""


class Dependencies(TypedDict):
    """Checksums, as `scenario.json` keeps them."""

    modules: dict[str, str]
    values: dict[str, list[str]]
    """By variable and function. Functions that share a name have a checksum each."""
    opened: dict[str, str]
    """The files that the code has read, by the path that it gave. `running_code` fills this."""


def dependencies(settings: Any) -> Dependencies:
    """What the user's classes and functions in these settings depend on."""
    survey, values = Survey(code_in(settings)), defaultdict(set)
    for name, value in survey.values:
        values[name].add(before_runs.get((name, value), value))
    listed = {name: sorted(values[name]) for name in sorted(values)}
    return {"modules": own_modules(survey.imported), "values": listed, "opened": {}}


def changed_dependencies(old: Dependencies, new: Dependencies) -> Iterator[str]:
    """Say what has changed. What only one side has belongs to code that a fork added or dropped."""
    for name, known in old["modules"].items():
        if new["modules"].get(name, known) != known:
            yield f"your module {name} has changed"
    for name, known in old["opened"].items():
        # One that is gone cannot be read in another form.
        if Path(name).is_file() and checksum(Path(name)) != known:
            yield f"the file {name}, which your code reads, has changed"
    for name, checksums in old["values"].items():
        before, now = set(checksums), set(new["values"].get(name, ()))
        if not (before <= now or now <= before):
            yield f"the value of {name} has changed"


@contextmanager
def running_code(settings: Any, opened: dict[str, str] | None = None) -> Iterator[None]:
    """Run the user's code in here, so that what it changes itself is not taken for an edit.

    `opened` gets the checksums of the files that it reads.
    """
    survey = Survey(code_in(settings))
    before = survey.values
    try:
        with noting_reads(opened) if survey.code and opened is not None else nullcontext():
            yield
    finally:
        first = {name: before_runs.get((name, value), value) for name, value in before}
        for name, value in Survey(code_in(settings)).values - before if survey.code else ():
            if name in first:
                before_runs[name, value] = first[name]
