"""`list`, `features`, `measure` and `import`: the commands that play no run."""

import ast
from pathlib import Path
from typing import Annotated, Any

import typer

import sim
from scenarios import builtin
from scenarios.commands import choosing
from scenarios.commands.terminal import command, say, show_table

OUTLINED = 20
LAYOUT = ("separator", "decimal", "header", "skip", "comments", "sheet", "member", "encoding")
SETTABLE = (*LAYOUT, "window", "inventory_window")


def list_scenarios() -> None:
    """Show the built-in scenarios and reproductions."""
    for heading, scripts in (("run", builtin.scripts()), ("reproduce", choosing.reproductions())):
        rows = [(name, _purpose(path)) for name, path in scripts.items()]
        show_table([f"koinesim {heading} ...", ""], rows)
    say(f"\nEach scenario is a short script to copy, in {builtin.__path__[0]}")


def _purpose(script: Path) -> str:
    """The docstring's first line. Importing the script could start a download."""
    return (ast.get_docstring(ast.parse(script.read_bytes())) or "").partition("\n")[0]


def features(
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES_DIR", help="Images, in one folder for each class.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write.")] = Path(
        "features.npz"
    ),
    size: Annotated[int, typer.Option(metavar="PIXELS", help="Resize images to this side.")] = 128,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="VGG16's model.safetensors, in place of a download."),
    ] = None,
) -> None:
    """Turn images into VGG16 features for the classes world."""
    from scenarios.commands.progress import watching

    with watching(str) as bar:
        said = sim.extract_features(images, out, size=size, weights=weights, progress=bar.of_images)
        bar.notify(tuple(said))
    use = command("run", "multilingual-2-2-1", "--set", f"world.path={out}")
    say(f"Features: {out}\nUse them with: {use}")


def measure(
    scenes: Annotated[Path, typer.Argument(metavar="SCENES", help="A CLEVR or CoGenT scene file.")],
    images: Annotated[Path, typer.Argument(metavar="IMAGES_DIR", help="The scenes' pictures.")],
    test_scenes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More scenes, marked as the test split.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet to write.")] = Path(
        "measurements.csv"
    ),
    outlines: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"Save the first {OUTLINED} pictures with outlines."),
    ] = None,
) -> None:
    """Measure the objects in CLEVR pictures, and save them as a table."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise sim.InputError(f"The table's name must end in .csv or .parquet, and {out} does not.")
    for path in (out, outlines):
        if path and path.exists():
            raise sim.InputError(f"{path} exists and is not overwritten. Choose another name.")
    world = sim.Clevr(path=scenes, test_path=test_scenes, images=images, test_share=0)
    say("\n".join(sim.check(sim.Scenario(world=world, test_games=0))))
    table = world.measurements()
    try:
        if outlines:
            outlines.mkdir(parents=True)
            for name in table["scene"].unique(maintain_order=True).head(OUTLINED):
                world.outlines(name).save(outlines / name, "PNG")
            say(f"Outlines: {outlines}")
        out.parent.mkdir(parents=True, exist_ok=True)
        (table.write_csv if out.suffix.lower() == ".csv" else table.write_parquet)(out)
    except OSError as error:
        if out.is_file():
            out.unlink()
        raise sim.InputError(f"Cannot write {error.filename or out}: {error}.") from error
    say(f"Measurements: {out}")


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def import_games(
    table: Annotated[Path, typer.Argument(metavar="FILE", help="A row for each game.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")],
    speaker: Annotated[str, _column("The first player.")] = "speaker",
    listener: Annotated[str, _column("The second player.")] = "listener",
    word: Annotated[str, _column("The speaker's answer.")] = "word",
    reply: Annotated[str | None, _column("The listener's answer.")] = None,
    group: Annotated[str | None, _column("Each of its values becomes a run.")] = None,
    success: Annotated[str | None, _column("Whether the game succeeded.")] = None,
    time: Annotated[str | None, _column("Numbers that order the games.")] = None,
    scripted: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A scripted player. Or give it twice, for the columns that mark both players.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A cell that stands for no answer.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help=f"One of: {', '.join(SETTABLE)}."),
    ] = None,
) -> None:
    """Turn a table of recorded games into results, and write their report."""
    changes = {key.removeprefix("import."): v for key, v in choosing.changes(settings).items()}
    if unknown := changes.keys() - set(SETTABLE):
        raise sim.InputError(f"--set takes {', '.join(SETTABLE)}, and not {min(unknown)!r}.")
    results = sim.import_games(
        table,
        out,
        speaker=speaker,
        listener=listener,
        word=word,
        reply=reply,
        group=group,
        success=success,
        time=time,
        scripted=scripted or (),
        missing=missing,
        **changes,
    )
    for notice in results.notices()["notice"].unique(maintain_order=True):
        say(notice)
    runs = results.table()
    games, players = runs["games"].sum(), runs["agents"].sum()
    say(f"Imported games: {games:,}; players: {players:,}; groups: {runs.height:,}.")
    say(f"Report: {results.folder / 'report.html'}")
