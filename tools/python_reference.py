"""The reference of Python names, from their docstrings: `python -m tools.python_reference`."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise
from types import ModuleType
from typing import Any

from pydantic import BaseModel

import learning
import learning.turn
import sim
import sim.analysis
import topology
from tools.settings_reference import reference

INTRODUCTION = """# Python names

The functions and classes that scripts use, with their arguments and fields. The page is made \
from the docstrings by `python -m tools.python_reference`, and `help(name)` shows the same text. \
[Settings](settings.md) explains each setting of scenarios, worlds, topologies, learners and events.
"""
SUBCLASSED = (
    sim.Scenario,
    sim.Event,
    sim.GradualEvent,
    sim.World,
    learning.Learner,
    topology.Topology,
)
"""The settings whose methods users call or write."""
RECEIVED = """Animation Explanation Firing Fit LiveRun Progress Setup Simulation Society
    SweepProgress Turn"""
"""Classes that users are given and do not make, so that their constructors are left out."""
ENGINE_NAMES = """argument complete describe explain_invalid parse_setting parse_variation
    refuse_links Encounters Games Player Steps"""
"""Names that packages export for each other, and that no script needs."""
ENGINE_MEMBERS = {
    "Animation": "run society by meaning measured_at values",
    "Entities": "fresh",
    "Firing": "stream",
    "Event": "has_moment has_zero_dose starts_with_run spans_run",
    "Learner": "replies with_settings variant steps player update_interval",
    "Scenario": "rules script_checksum from_script after_fork require_start model_post_init",
    "Setup": "vocabulary neighbourhoods read_table",
    "Simulation": """vocabulary setup require_metric start evaluate_as replan require_sensors
        release catch_up make_room hand_over save restore""",
    "Society": """version ties_version take_changes take_history steady exhausted plays_on_graph
        everyone_meets speaks_evenly evenly_mixed links ties_now expect next_move first_move move
        look_ahead keep_moves tick upcoming advance sample bystanders advisees hand_over seats_of
        adapted typical_weight count_edits wired send moves_made rewind save restore""",
    "Ties": "blank",
    "Turn": "key neighbourhoods phase drawn enter",
    "Vocabulary": "note_game coin_for_silent only_for given_forms unheld restore",
}
EXAMPLE = re.compile(r"(?:^|(?<=[.:] ))(?:For example|Example)::?\s*\Z", re.M)


def python_reference() -> str:
    """The whole page, as Markdown."""
    parts, seen = [INTRODUCTION], set[object]()
    settings = re.findall(r"^### (.*)", reference(), re.M)
    for module in sim, sim.analysis, learning, topology:
        parts.append(f"## {module.__name__}\n")
        for name, thing in _public(module):
            if thing not in seen:
                seen.add(thing)
                parts += _entry(name, thing, settings)
        parts += _table(("Constant", "Meaning"), _constants(module))
    return "\n".join(parts)


def _public(module: ModuleType) -> list[tuple[str, Any]]:
    named = [
        (name, getattr(module, name)) for name in module.__all__ if name not in ENGINE_NAMES.split()
    ]
    kept = [pair for pair in named if inspect.isclass(pair[1]) or inspect.isfunction(pair[1])]
    return sorted(kept, key=lambda pair: (inspect.isclass(pair[1]), pair[0].lower()))


def _constants(module: ModuleType) -> list[tuple[str, ...]]:
    """The special values that a learner's steps get and return."""
    wanted = set(module.__all__) - set(ENGINE_NAMES.split())
    found = _declared(learning.turn) if module is learning else []
    return [(f"`{name}`", meaning) for name, _, meaning in found if name in wanted and meaning]


def _entry(name: str, thing: Any, settings: list[str]) -> Iterator[str]:
    yield f"### {name}\n"
    if inspect.isfunction(thing) or _is_made_by_users(thing):
        yield f"`{name}{_signature(thing)}`\n"
    yield from _paragraphs(thing)
    if not inspect.isclass(thing):
        return
    if name in settings:
        yield f"[Settings](settings.md#{name.lower()}) explains each argument.\n"
    if issubclass(thing, Enum):
        yield f"Values: {', '.join(f'`{value.name}`' for value in thing)}.\n"
    elif thing in SUBCLASSED or not issubclass(thing, BaseModel):
        yield from _contents(thing, with_fields=name not in settings)


def _is_made_by_users(kind: type) -> bool:
    bases = kind in SUBCLASSED and kind is not sim.Scenario
    return not (
        bases or kind.__name__ in RECEIVED.split() or issubclass(kind, BaseException | Enum)
    )


def _contents(kind: type, with_fields: bool) -> Iterator[str]:
    """A table of the class's fields, and one of its methods and properties."""
    package = kind.__module__.partition(".")[0]
    ours = [base for base in kind.__mro__ if base.__module__.startswith(f"{package}.")]
    owners = ours[:1] if issubclass(kind, BaseModel) else ours
    hidden = ENGINE_MEMBERS.get(kind.__name__, "").split()
    fields = [
        (f"`{name}`", f"`{annotation}`", meaning)
        for base in owners
        for name, annotation, meaning in _declared(base)
        if with_fields and annotation and name[0] != "_" and name not in hidden
        if meaning or kind.__name__ in RECEIVED.split()
    ]
    yield from _table(("Field", "Type", "Meaning"), fields)
    members = {key: getattr(base, key, None) for base in owners for key in vars(base)}
    rows = [_member(key, member) for key, member in members.items() if key not in hidden]
    yield from _table(("Member", "For"), [row for row in rows if row])


def _declared(owner: Any) -> Iterator[tuple[str, str, str]]:
    """The name, type and docstring of each assignment in a class's or a module's source."""
    tree: Any = ast.parse(textwrap.dedent(inspect.getsource(owner)))
    body = tree.body[0].body if inspect.isclass(owner) else tree.body
    for statement, after in pairwise([*body, None]):
        meaning = ""
        match after:
            case ast.Expr(ast.Constant(str(text))):
                meaning = " ".join(text.split())
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation):
                yield (
                    name,
                    re.sub(r"^(Lazy|ClassVar)\[(.*)]$", r"\2", ast.unparse(annotation).strip("'")),
                    meaning,
                )
            case ast.Assign([ast.Name(name)]):
                yield name, "", meaning


def _table(columns: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    if rows:
        cells = ([cell.replace("|", r"\|") for cell in row] for row in [columns, *rows])
        head, *lines = (f"| {' | '.join(row)} |" for row in cells)
        yield "\n".join([head, "|---" * len(columns) + "|", *lines, ""])


def _member(name: str, member: Any) -> tuple[str, ...]:
    """A method's call, and its summary followed by its arguments."""
    function = getattr(member, "fget", None) or getattr(member, "func", None) or member
    function = getattr(function, "__func__", function)
    if name.startswith("_") or not inspect.isfunction(function) or not function.__doc__:
        return ()
    call = name + _signature(function) if callable(member) else name
    summary, *rest = _paragraphs(function)
    lists = [part for part in rest if part.startswith("- `")]
    arguments = [line.removeprefix("- ") for part in lists for line in part.splitlines()]
    return f"`{call}`", " ".join([summary.strip(), *arguments])


def _signature(function: Any) -> str:
    if inspect.isclass(function) and issubclass(function, BaseModel):
        own = [name for base in function.__mro__ for name in inspect.get_annotations(base)]
        fields = dict.fromkeys(name for name in own if name in function.model_fields)
        return f"(*, {', '.join(fields)})" if fields else "()"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(parameters))).replace(
        "<factory>", "..."
    )


def _paragraphs(thing: Any) -> Iterator[str]:
    """A docstring as Markdown: `Args` become a list, and indented text a block of code."""
    text = inspect.cleandoc(thing.__doc__ or "").partition("\n\nSettings:")[0]
    for part in re.split(r"\n+(?=^\S.*:\n    )|\n\n(?=\S)", text, flags=re.M):
        head, *indented = re.split(r"\n+(?=    )", part, maxsplit=1)
        body = textwrap.dedent("".join(indented))
        if head.startswith("- "):
            yield part + "\n"
        elif head.startswith(">>> "):
            yield f"```py\n{part}\n```\n"
        elif head in ("Returns:", "Yields:"):
            yield f"{head} {' '.join(body.split())}\n"
        elif head in ("Args:", "Raises:", "Attributes:"):
            items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=\S)", body))
            verb = "Raises " * (head == "Raises:")
            yield "".join(f"- {verb}`{item[0]}`: {item[-1]}\n" for item in items)
        else:
            if sentences := " ".join((EXAMPLE.sub("", head) if body else head).split()):
                yield sentences + "\n"
            if body:
                yield f"```py\n{body}\n```\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(python_reference().encode())
