"""The one reader of users' tables, edge lists, label files and contact lists."""

from sim.core.file_layout import Layout
from sim.inputs.tables.files import frame_records, read_records, read_table
from sim.inputs.tables.grid import Source
from sim.inputs.tables.packing import File
from sim.inputs.tables.records import Records

__all__ = ["File", "Layout", "Records", "Source", "frame_records", "read_records", "read_table"]
