"""Short studies of how a society shapes its language. Each module defines `study(out, options)`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scenarios.reproductions import Options
from sim import InputError
from sim.analysis import colour, count_axis, percent_axis

__all__ = ["Options", "draw_means", "draw_shares", "main"]


def main(study: Callable[[Path, Options], Figure], script: str) -> None:
    """Run a study from the command line, and save its figure and the numbers in it."""
    name = Path(script).stem
    usual = Path("runs", name)

    def command(
        out: Annotated[Path, typer.Argument(help="The folder for the results.")] = usual,
        seeds: Annotated[int | None, typer.Option(min=1, help="Seeds per condition.")] = None,
        games: Annotated[int | None, typer.Option(min=1000, help="Games per run.")] = None,
        jobs: Annotated[int | None, typer.Option(min=1, help="Processes.")] = None,
    ) -> None:
        try:
            figure = study(out / "sweep", Options(seeds=seeds, games=games, jobs=jobs))
        except InputError as error:
            typer.echo(error, err=True)
            raise typer.Exit(2) from None
        figure.savefig(out / f"{name}.png", dpi=100)
        vars(figure)["frame"].write_csv(out / f"{name}.csv")
        typer.echo(out / f"{name}.png")

    typer.run(command)


def draw_means(axes: Axes, means: pl.DataFrame, x: str, by: str, marker: str = "") -> None:
    """Draw a line and its 95% band for each value of `by` in a frame of means."""
    for index, line in enumerate(means.partition_by(by, maintain_order=True)):
        line = line.sort(x)
        axes.plot(line[x], line["mean"], color=colour(index), marker=marker, label=line[by][0])
        axes.fill_between(line[x], line["low"], line["high"], color=colour(index), alpha=0.2, lw=0)


def draw_shares(axes: Axes, means: pl.DataFrame, label: str, by: str = "condition") -> None:
    """Like `draw_means`, for percentages against the games played."""
    draw_means(axes, means, "game", by)
    axes.set(xlabel="games played", ylabel=label)
    count_axis(axes.xaxis)
    percent_axis(axes.yaxis)
