"""Published experiments, run again. Each module defines `reproduce(out, options)`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from sim import InputError, Scenario, SweepProgress, sweep
from sim.analysis import Results, Section, write_page

Claim = tuple[str, str, bool | None]
"""What is claimed, what was found, and whether it holds. None: the runs cannot tell."""
Part = tuple[list[Claim], list[Section]]


@dataclass(frozen=True)
class Options:
    """How to shrink a reproduction, and where to run it."""

    seeds: int | None = None
    """Seeds for each condition, in place of the full number."""
    games: int | None = None
    """Games in each run, in place of the paper's."""
    only: tuple[str, ...] = ()
    """The parts to run, by name. Empty means all."""
    jobs: int | None = None
    scheduler: str | None = None
    progress: Callable[[SweepProgress], None] | None = None

    def wants(self, name: str, known: Iterable[str]) -> bool:
        """Whether to run this part, one of those `known`."""
        parts = {part.lower(): part for part in known}
        for asked in self.only:
            if asked.lower() not in parts:
                raise InputError(f"--only {asked}: choose from {', '.join(parts.values())}.")
        return not self.only or name.lower() in map(str.lower, self.only)

    def sweep(self, scenario: Scenario, out: Path, *, seeds: int = 10, **design: Any) -> Results:
        """Run one sweep, whose full size is `seeds`. `design` is `vary` and the like."""
        return sweep(
            scenario,
            out,
            seeds=seeds if self.seeds is None else self.seeds,
            jobs=self.jobs,
            scheduler=self.scheduler,
            report=False,
            progress=self.progress,
            **design,
        )


@dataclass(frozen=True)
class Reproduction:
    """What was found: the tables by their titles, and the page that shows them."""

    tables: dict[str, pl.DataFrame]
    report: Path


def judge(
    out: Path,
    options: Options,
    title: str,
    text: str,
    parts: Mapping[str, Callable[[Path, Options], Part]],
) -> Reproduction:
    """Run the parts that are wanted, and publish their claims and then their sections."""
    found = [
        part(out / name, options) for name, part in parts.items() if options.wants(name, parts)
    ]
    verdicts = {True: "holds", False: "fails", None: "undecided"}
    rows = [(claim, seen, verdicts[holds]) for claims, _ in found for claim, seen, holds in claims]
    if options.games or options.seeds:
        text += " The seeds or games differ from the full reproduction's, and so may the verdicts."
    claims = pl.DataFrame(rows, schema=["claim", "found", "verdict"], orient="row")
    sections = [Section("Claims", text, claims), *(one for _, some in found for one in some)]
    return publish(out, title, sections)


def publish(out: Path, title: str, sections: Sequence[Section]) -> Reproduction:
    """Write `report.html`, and for papers and docs `results.md` and `figures/*.png`."""
    (out / "figures").mkdir(parents=True, exist_ok=True)
    blocks = [f"# {title}"]
    for section in sections:
        blocks += [f"## {section.title}", section.text, *section.notes]
        if section.table is not None:
            blocks.append(_markdown(section.table))
        stem = "-".join(re.findall(r"[a-z0-9]+", section.title.lower()))
        # What the browser draws, such as an animation, is only in the page.
        stills = [figure for figure in section.figures if isinstance(figure, Figure)]
        for number, figure in enumerate(stills, start=1):
            picture = f"figures/{stem}{f'-{number}' if len(stills) > 1 else ''}.png"
            figure.savefig(out / picture, dpi=130, bbox_inches="tight")
            blocks.append(f"![{section.title}]({picture})")
    (out / "results.md").write_text("\n\n".join(filter(None, blocks)) + "\n", encoding="utf-8")
    write_page(out / "report.html", title, sections)
    tables = {section.title: section.table for section in sections if section.table is not None}
    return Reproduction(tables, out / "report.html")


def _markdown(table: pl.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.width, *table.iter_rows()]
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else re.sub(r"([|<*\\])", r"\\\1", " ".join(str(value).split()))
