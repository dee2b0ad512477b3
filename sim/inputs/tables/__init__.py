"""The one reader of users' tables, edge lists, label files and contact lists."""

from sim.core.file_layout import Layout
from sim.inputs.tables.files import frame_records, read_records, read_table
from sim.inputs.tables.grid import Source, check_file
from sim.inputs.tables.records import Records
from sim.inputs.tables.text import read_text

__all__ = [
    "Layout",
    "Records",
    "Source",
    "check_file",
    "frame_records",
    "read_records",
    "read_table",
    "read_text",
]
