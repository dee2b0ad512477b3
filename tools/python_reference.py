"""The reference of Python names, from their docstrings: `python -m tools.python_reference`."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from pydantic import BaseModel

import learning
import sim
import sim.analysis
import topology

INTRODUCTION = """# Python names

What each public function and class is for, made from the docstrings by \
`python -m tools.python_reference`. `help(name)` shows the same. [Settings](settings.md) has \
the fields of scenarios, worlds, topologies, learners and events.
"""
SUBCLASSED = (sim.Scenario, sim.Event, sim.GradualEvent, sim.World, learning.Learner)
"""The settings whose methods users call or write."""
EXAMPLE = re.compile(r"(?:^|(?<=[.:] ))(?:For example|Example)::?\s*\Z", re.M)


def python_reference() -> str:
    """The whole page, as Markdown."""
    parts, seen = [INTRODUCTION], set[object]()
    for module in sim, sim.analysis, learning, topology:
        parts.append(f"## {module.__name__}\n")
        for name, thing in _public(module):
            if thing not in seen:
                seen.add(thing)
                parts += _entry(name, thing)
    return "\n".join(parts)


def _public(module: ModuleType) -> list[tuple[str, Any]]:
    named = [(name, getattr(module, name)) for name in module.__all__]
    kept = [pair for pair in named if inspect.isclass(pair[1]) or inspect.isfunction(pair[1])]
    return sorted(kept, key=lambda pair: (inspect.isclass(pair[1]), pair[0].lower()))


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}\n"
    if inspect.isfunction(thing):
        yield f"`{name}{_signature(thing)}`\n"
    yield from _paragraphs(thing)
    if inspect.isclass(thing) and (thing in SUBCLASSED or not issubclass(thing, BaseModel)):
        package = thing.__module__.partition(".")[0]
        ours = [base for base in thing.__mro__ if base.__module__.startswith(f"{package}.")]
        owners = ours[:1] if issubclass(thing, BaseModel) else ours
        members = {key: getattr(base, key, None) for base in owners for key in vars(base)}
        rows = [row for key, member in members.items() if (row := _member(key, member))]
        if rows:
            yield "\n".join(["| Member | For |", "|---|---|", *rows, ""])


def _member(name: str, member: Any) -> str:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    if name.startswith("_") or not inspect.isfunction(function) or not function.__doc__:
        return ""
    call = name if isinstance(member, property) else name + _signature(function)
    summary = " ".join(inspect.cleandoc(function.__doc__).split("\n\n")[0].split())
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{call}`", summary)) + " |"


def _signature(function: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def _paragraphs(thing: Any) -> Iterator[str]:
    """A docstring as Markdown: `Args` become a list, and indented text a block of code."""
    text = inspect.cleandoc(thing.__doc__ or "").partition("\n\nSettings:")[0]
    for part in re.split(r"\n+(?=^\S.*:\n    )|\n\n(?=\S)", text, flags=re.M):
        head, *indented = re.split(r"\n+(?=    )", part, maxsplit=1)
        body = textwrap.dedent("".join(indented))
        if head.startswith("- "):
            yield part + "\n"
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
