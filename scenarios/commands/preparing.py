"""`list` and `features`: the commands that come before a run."""

import ast
from pathlib import Path
from typing import Annotated

import typer

from scenarios import builtin
from scenarios.commands import choosing
from scenarios.commands.terminal import command, say, show_table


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
    from scenarios.features import extract

    with watching(str) as bar:
        bar.notify(tuple(extract(images, out, size=size, weights=weights, progress=bar.of_images)))
    use = command("run", "multilingual-2-2-1", "--set", f"world.path={out}")
    say(f"Features: {out}\nUse them with: {use}")
