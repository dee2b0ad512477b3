"""Published experiments, run again. Each module defines `reproduce(out, options)`."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim import InputError, Scenario, SweepProgress, argument, sweep
from sim.analysis import Results, Section, legend, percent_axis, write_page

VERDICTS = {True: "holds", False: "does not hold", None: "undecided"}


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

    def wanted(self, parts: Collection[str]) -> list[str]:
        """Those of these parts that are to run."""
        for asked in self.only:
            if asked.lower() not in parts:
                raise InputError(
                    f"{argument('only')} has no part {asked!r}: choose from {', '.join(parts)}."
                )
        return [part for part in parts if not self.only or part in map(str.lower, self.only)]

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


class Reproduction:
    """Plays a paper's sweeps, gathers its claims and sections, and publishes them."""

    def __init__(self, out: Path, options: Options) -> None:
        self.out, self.options, self.report = out, options, out / "report.html"
        self.claims: list[dict[str, str]] = []
        self.sections: list[Section] = []

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The sections' tables, by their titles."""
        return {one.title: one.table for one in self.sections if one.table is not None}

    def play(self, parts: Mapping[str, Callable[[Self], None]]) -> Self:
        """Call the parts that are wanted."""
        for name in self.options.wanted(parts):
            parts[name](self)
        return self

    def sweep(self, name: str, scenario: Scenario, **design: Any) -> Results:
        """Run one sweep, in the folder of this name."""
        return self.options.sweep(scenario, self.out / name, **design)

    def claim(self, claim: str, found: str, holds: bool | None, **notes: str) -> None:
        """Judge a claim. `holds` is None if the runs cannot tell, and `notes` are more columns."""
        self.claims.append({"claim": claim, "found": found, "verdict": VERDICTS[holds], **notes})

    def show(self, title: str, text: str, table: pl.DataFrame | None, *figures: Figure) -> None:
        """Add a section."""
        self.sections.append(Section(title, text, table, figures))

    def publish(self, title: str, method: str, judging: str = "") -> Self:
        """Write `report.html`, and for papers and docs `results.md` and `figures/*.png`."""
        if self.options.games or self.options.seeds:
            method += " Seeds or games differ from the full reproduction's, and so may verdicts."
        claims = Section("Claims", judging, pl.DataFrame(self.claims))
        self.sections[:0] = Section("Method", method), claims
        (self.out / "figures").mkdir(parents=True, exist_ok=True)
        blocks = [f"# {title}"]
        for section in self.sections:
            blocks += [f"## {section.title}", section.text]
            if section.table is not None:
                blocks.append(_markdown(section.table))
            stem = "-".join(re.findall(r"[a-z0-9]+", section.title.lower()))
            # What the browser draws, such as an animation, is only in the page.
            stills = [figure for figure in section.figures if isinstance(figure, Figure)]
            for number, figure in enumerate(stills, start=1):
                picture = f"figures/{stem}{f'-{number}' if len(stills) > 1 else ''}.png"
                figure.savefig(self.out / picture, dpi=130, bbox_inches="tight")
                blocks.append(f"![{section.title}]({picture})")
        (self.out / "results.md").write_text("\n\n".join(filter(None, blocks)) + "\n", "utf-8")
        write_page(self.report, title, self.sections)
        return self


class Estimate(NamedTuple):
    """A figure with its 95% interval. What the runs are too few to give is None."""

    mean: Any
    low: Any
    high: Any

    def __format__(self, spec: str) -> str:
        ends = "" if self.low is None else f" [{self.low:{spec}}, {self.high:{spec}}]"
        return "" if self.mean is None else f"{self.mean:{spec}}{ends}"

    def has_sign(self, sign: int) -> bool | None:
        """Whether the whole interval has this sign. None while it includes zero."""
        return None if self.low is None or self.low <= 0 <= self.high else sign * self.low > 0


def label(axes: Axes, x: str, y: str, percent: str = "y") -> None:
    """Give axes their labels and legend, and show those that `percent` names as percentages."""
    axes.set(xlabel=x, ylabel=y)
    for name in percent:
        percent_axis(getattr(axes, f"{name}axis"))
    legend(axes)


def _markdown(table: pl.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.width, *table.iter_rows()]
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else re.sub(r"([|<*\\])", r"\\\1", " ".join(str(value).split()))
