"""A table that only grows, kept compressed so that long runs stay small in memory and on disk."""

import io
from typing import Any

import numpy as np
import polars as pl

from sim.core.stored import checked


class TableArchive:
    """The parts of a table, each as a compressed Arrow file in memory."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._parts: list[bytes] = []
        self.rows = 0

    def add(self, part: pl.DataFrame) -> None:
        """Append rows that have the table's columns."""
        part.write_ipc(file := io.BytesIO(), compression="zstd")
        self._parts.append(file.getvalue())
        self.rows += len(part)

    def parts(self) -> list[pl.DataFrame]:
        """Return the table in parts, of which there is at least one."""
        return [pl.DataFrame(schema=self._schema), *map(pl.read_ipc, self._parts)]

    def save(self) -> dict[str, Any]:
        """Return the parts as they are, for a checkpoint."""
        content = np.frombuffer(b"".join(self._parts), np.uint8)
        return {"content": content, "ends": np.cumsum([*map(len, self._parts)], dtype=np.int64)}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned, or raise `ValueError` if it is another table."""
        content = checked(saved["content"], "tables", np.uint8, (None,))
        ends = checked(saved["ends"], "tables' parts", np.int64, (None,), 0, len(content))
        self._parts, self.rows = [part.tobytes() for part in np.split(content, ends)[:-1]], 0
        for part in map(pl.read_ipc, self._parts):
            if part.schema != pl.Schema(self._schema):
                raise ValueError(f"a stored table must have the columns {list(self._schema)}")
            self.rows += len(part)
