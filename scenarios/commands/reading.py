"""The commands that play no run: they read input files or results."""

import ast
from pathlib import Path

import typer

import sim
from scenarios import builtin
from scenarios.commands import arguments
from scenarios.commands.arguments import REQUIRED, RUN, SCRIPT, SWEEP, option
from scenarios.commands.terminal import command, say, show_table, watching

OUTLINED = 20
LAYOUT = ("separator", "decimal", "header", "skip", "comments", "sheet", "member", "encoding")
SETTABLE = (*LAYOUT, "window", "inventory_window")
LISTED = ", ".join(SETTABLE)


def list_scenarios() -> None:
    """Show the built-in scenarios and reproductions."""
    for heading, scripts in (("run", builtin.scripts()), ("reproduce", arguments.reproductions())):
        # Importing a script for its docstring could start a download.
        texts = (ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in scripts.values())
        rows = [(name, text.partition("\n")[0]) for name, text in zip(scripts, texts, strict=True)]
        show_table([f"koinesim {heading} ...", ""], rows)
    say(f"\nEach scenario is a short script to copy, in {builtin.__path__[0]}")


def report(
    folder: Path = typer.Argument(metavar="DIR", help="A run's or a sweep's folder."),
) -> None:
    """Write report.html again."""
    say(f"Report: {sim.Results(folder).report()}")


def explain(
    folder: Path = RUN,
    game: int = option("N", "The game's number, from 0.", REQUIRED, least=0),
    script: Path | None = SCRIPT,
) -> None:
    """Replay a run up to one game, and show that game."""
    say(sim.explain(folder, game, arguments.stored(folder, script)))


def sensitivity(
    folder: Path = SWEEP,
    metric: str = typer.Argument(help="A column of the table, as in train.success."),
) -> None:
    """Show how much of a metric's variance each varied setting explains."""
    table = sim.Results(folder).sensitivity(metric)
    show_table(table.columns, table.rows(), f"Sobol indices of {metric}, with 95% intervals")


def features(
    images: Path = typer.Argument(metavar="IMAGES_DIR", help="Images, in a folder for each class."),
    out: Path = option("FILE", "Where to write.", "features.npz"),
    size: int = option("PIXELS", "Resize images to this side.", 128),
    weights: Path | None = option("FILE", "VGG16's model.safetensors, in place of a download."),
) -> None:
    """Turn images into VGG16 features for the classes world."""
    with watching() as bar:
        said = sim.extract_features(images, out, size=size, weights=weights, progress=bar.of_images)
        bar.notify(*said)
    use = command("run", "multilingual-2-2-1", "--set", f"world.path={out}")
    say(f"Features: {out}\nUse them with: {use}")


def measure(
    scenes: Path = typer.Argument(metavar="SCENES", help="A CLEVR or CoGenT scene file."),
    images: Path = typer.Argument(metavar="IMAGES_DIR", help="The scenes' pictures."),
    test_scenes: Path | None = option("FILE", "More scenes, marked as the test split."),
    out: Path = option("FILE", "A .csv or .parquet to write.", "measurements.csv"),
    outlines: Path | None = option("DIR", f"Save the first {OUTLINED} pictures with outlines."),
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


def import_games(
    table: Path = typer.Argument(metavar="FILE", help="A row for each game."),
    out: Path = option("DIR", "A new folder for the results.", REQUIRED),
    speaker: str = option("COLUMN", "The first player.", "speaker"),
    listener: str = option("COLUMN", "The second player.", "listener"),
    word: str = option("COLUMN", "The speaker's answer.", "word"),
    reply: str | None = option("COLUMN", "The listener's answer."),
    group: str | None = option("COLUMN", "Each of its values becomes a run."),
    success: str | None = option("COLUMN", "Whether the game succeeded."),
    time: str | None = option("COLUMN", "Numbers that order the games."),
    scripted: list[str] | None = option(
        "NAME", "A scripted player. Or give it twice, for the columns that mark both players."
    ),
    missing: list[str] | None = option("TEXT", "A cell that stands for no answer."),
    settings: list[str] | None = option("KEY=VALUE", f"One of: {LISTED}.", name="--set"),
) -> None:
    """Turn a table of recorded games into results, and write their report."""
    changes = {key.removeprefix("import."): v for key, v in arguments.changes(settings).items()}
    if unknown := changes.keys() - set(SETTABLE):
        raise sim.InputError(f"--set takes {LISTED}, and not {min(unknown)!r}.")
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
