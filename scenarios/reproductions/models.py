"""Known results of the field's classic models, which check the learners that play them."""

from collections.abc import Callable
from pathlib import Path

from scenarios.reproductions import Options, Part, Reproduction, judge


def reproduce(out: Path, options: Options) -> Reproduction:
    parts: dict[str, Callable[[Path, Options], Part]] = {}
    text = "A figure marked * is quoted at second hand."
    return judge(out, options, "The classic models, reproduced", text, parts)
