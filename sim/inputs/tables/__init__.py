"""The one reader of users' tables, edge lists, label files and contact lists."""

from sim.core.file_layout import Layout
from sim.inputs.tables.files import File, Source
from sim.inputs.tables.reading import read_records, read_table
from sim.inputs.tables.records import Records, frame_records

__all__ = ["File", "Layout", "Records", "Source", "frame_records", "read_records", "read_table"]
