"""The one reader of users' tables, edge lists, label files and contact lists."""

from sim.reading.files import frame_records, read_records, read_table
from sim.reading.grid import Source, check_file
from sim.reading.layout import Layout
from sim.reading.records import Records
from sim.reading.text import read_text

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
