"""The checksums under which format 1 knew frames and the user's code."""

from pathlib import Path
from types import FunctionType

from sim.core.checksums import checksum, digest, frame_checksum
from sim.core.user_code import bytecode, is_plain, outer_values, with_helpers
from sim.settings.description import Inputs, describe


def former_checksums(inputs: Inputs) -> dict[str, str]:
    """Today's checksum of each of these inputs, by the one that it had, where the two differ.

    A frame was stored whole, with the columns that the run did not use.
    """
    names = {frame_checksum(frame): used for frame, used in inputs.whole_frames}
    for name, frame in inputs.frames.items():
        # The tables made of a networkx graph had none of its other attributes.
        for known in ("source", "target", "weight"), ("label", "community", "role"):
            if known[0] in frame.columns:
                names[frame_checksum(frame.select(c for c in frame.columns if c in known))] = name
    names |= {_code(functions): code for code, functions in inputs.functions.items()}
    return {old: new for old, new in names.items() if old != new and old not in inputs.frames}


def _code(functions: list[FunctionType]) -> str:
    """Lambdas were told apart by their bytecode, and paths in variables counted as they were."""
    parts = set()
    for function in with_helpers(functions):
        code, read = function.__code__, outer_values(function)
        path = Path(code.co_filename)
        source = f"{checksum(path)}:{code.co_firstlineno}" if path.is_file() else ""
        if not source or code.co_name == "<lambda>":
            source += bytecode(code)
        plain = {name: describe(value) for name, value in read.items() if is_plain(value)}
        defaults = [describe(value) for value in function.__defaults__ or () if is_plain(value)]
        parts.add(repr([source, plain, defaults]))
    return digest("".join(sorted(parts)))
