"""Laying out one part of the log as a plain Parquet file.

polars and pyarrow take longer to encode a naming game than the engine takes to play it, because
they search every column for a dictionary. The log's columns are known to be game numbers, times,
constants and small integers, which a few passes of NumPy turn into Parquet's standard encodings.
Numbered fields and codes are those of parquet.thrift in the Apache Parquet format.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.folder import OUTCOMES, empty_parquet
from sim.metrics.log import NULL_IF_NEGATIVE, SCHEMA, WITH_REPLY, Columns

MAGIC = b"PAR1"
BOOLEAN, INT32, INT64, DOUBLE, BYTE_ARRAY = 0, 1, 2, 5, 6
PLAIN, RLE, DELTA_BINARY_PACKED, RLE_DICTIONARY = 0, 3, 5, 8
DATA_PAGE, DICTIONARY_PAGE = 0, 2
OPTIONAL, UNCOMPRESSED, UTF8, INT_16 = 1, 0, 0, 16
TYPES: dict[pl.DataType, dict[int, int]] = {
    pl.Boolean(): {1: BOOLEAN},
    pl.Int16(): {1: INT32, 6: INT_16},
    pl.Int32(): {1: INT32},
    pl.Int64(): {1: INT64},
    pl.Float64(): {1: DOUBLE},
    OUTCOMES: {1: BYTE_ARRAY, 6: UTF8},
}
"""The physical and the converted type, as fields of a SchemaElement."""
OUTCOME_NAMES = [len(name).to_bytes(4, "little") + name.encode() for name in OUTCOMES.categories]

Buffer = bytes | memoryview
Struct = dict[int, Any]


class Long(int):
    """A number that Thrift stores as an i64. A plain one is an i32."""


class Encoded(NamedTuple):
    """A column's values that are not null."""

    encoding: int
    data: list[Buffer]
    bounds: NDArray[Any] | None = None
    """The least and the greatest, by which readers skip whole files."""
    dictionary: NDArray[Any] | list[bytes] | None = None


def write_part(file: BinaryIO, first: int, columns: Columns, gauges: Sequence[str]) -> None:
    """Write the games numbered from `first` as one row group, with a page for each column."""
    common = WITH_REPLY if "reply" in columns else SCHEMA
    schema, games = common | dict.fromkeys(gauges, pl.Int32()), len(columns["time"])
    arrays = {**columns, **dict(zip(gauges, columns["gauges"].T, strict=True))}
    file.write(MAGIC)
    chunks = []
    for name, kind in schema.items() if games else ():
        if name == "game":
            known, count, encoded = _run(games, 1), games, _counting(first, games)
        else:
            known, values = _known(np.ascontiguousarray(arrays[name]), name in NULL_IF_NEGATIVE)
            count, encoded = len(values), _encode(values, kind)
        about: Struct = {1: TYPES[kind][1], 3: [name], 4: UNCOMPRESSED, 5: Long(games)}
        about |= _write_pages(file, games, known, encoded) | {12: {3: Long(games - count)}}
        if encoded.bounds is not None:
            about[12] |= {6: encoded.bounds[:1].tobytes(), 5: encoded.bounds[1:].tobytes()}
        chunks.append({2: Long(0), 3: about})
    row_group = {1: chunks, 2: Long(file.tell() - len(MAGIC)), 3: Long(games)}
    content = {3: Long(games), 4: [row_group] if games else []}
    _, footer = _thrift(_schema_fields(tuple(schema.items())) | content)
    file.write(footer + len(footer).to_bytes(4, "little") + MAGIC)


@cache
def _schema_fields(schema: tuple[tuple[str, pl.DataType], ...]) -> Struct:
    """The fields of FileMetaData that all parts share, encoded once."""
    fields = [{**TYPES[kind], 3: OPTIONAL, 4: name} for name, kind in schema]
    note = pl.read_parquet_metadata(empty_parquet(schema))["ARROW:schema"]
    shared = {
        1: 1,
        2: [{4: "root", 5: len(fields)}, *fields],
        5: [{1: "ARROW:schema", 2: note}],  # By this, polars reads `outcome` as an Enum.
        6: "koinesim",
        7: [{1: {}}] * len(fields),  # Bounds follow each type's own order.
    }
    return {number: _thrift(value) for number, value in shared.items()}


def _write_pages(file: BinaryIO, games: int, known: bytes, encoded: Encoded) -> Struct:
    """Write one column, and return the fields of ColumnMetaData that say how and where."""

    def write_page(header: Struct, *data: Buffer) -> None:
        size = sum(map(len, data))
        file.writelines([_thrift(header | {2: size, 3: size})[1], *data])

    start, about = file.tell(), dict[int, Any]({2: sorted({PLAIN, RLE, encoded.encoding})})
    if (entries := encoded.dictionary) is not None:
        about[11] = Long(start)
        content = b"".join(entries) if isinstance(entries, list) else entries.tobytes()
        write_page({1: DICTIONARY_PAGE, 7: {1: len(entries), 2: PLAIN}}, content)
    about[9] = Long(file.tell())
    header = {1: DATA_PAGE, 5: {1: games, 2: encoded.encoding, 3: RLE, 4: RLE}}
    write_page(header, len(known).to_bytes(4, "little"), known, *encoded.data)
    return about | dict.fromkeys((6, 7), Long(file.tell() - start))


def _known(values: NDArray[Any], nullable: bool) -> tuple[bytes, NDArray[Any]]:
    """The definition levels, which say which rows are not null, and those rows."""
    if not nullable or values.min() >= 0:
        return _run(len(values), 1), values
    if values.max() < 0:
        return _run(len(values), 0), values[:0]
    known = values >= 0
    return _groups_of_eight(len(known)) + _bits(known), values[known]


def _encode(values: NDArray[Any], kind: pl.DataType) -> Encoded:
    if isinstance(kind, pl.Boolean) or not len(values):
        return Encoded(PLAIN, [_bits(values > 0)])
    if isinstance(kind, pl.Enum):
        return Encoded(RLE_DICTIONARY, _indices(values, len(OUTCOME_NAMES)), None, OUTCOME_NAMES)
    bounds = np.array([values.min(), values.max()], "<f8" if kind.is_float() else "<i4")
    low, high = bounds.tolist()
    if low == high:
        return Encoded(RLE_DICTIONARY, [bytes([1]), _run(len(values), 0)], bounds, bounds[:1])
    if kind.is_float() or high - low >= min(2**16, len(values) // 2):
        return Encoded(PLAIN, [values.astype(bounds.dtype, copy=False).data.cast("B")], bounds)
    # With every number between the bounds in the dictionary, no value has to be looked up.
    indices = values.astype(np.uint16) - np.uint16(low % 2**16)
    dictionary = (low + np.arange(high - low + 1)).astype("<i4")
    return Encoded(RLE_DICTIONARY, _indices(indices, len(dictionary)), bounds, dictionary)


def _counting(first: int, games: int) -> Encoded:
    """Game numbers. Every block of 128 differences says "all are 1", in five bytes."""
    header = b"".join(map(_varint, (128, 4, games, 2 * first)))
    blocks = bytes([2, 0, 0, 0, 0]) * ((games + 126) // 128)
    bounds = np.array([first, first + games - 1], "<i8")
    return Encoded(DELTA_BINARY_PACKED, [header, blocks], bounds)


def _indices(indices: NDArray[Any], entries: int) -> list[Buffer]:
    """Pack indices into a dictionary. At an even number of bits, four of them fill whole bytes."""
    width = ((entries - 1).bit_length() + 1) // 2 * 2
    padded = np.zeros((len(indices) + 7) // 8 * 8, "<u2")
    padded[: len(indices)] = indices
    for half in 16, 32:  # Close the gap within each pair, and then between pairs.
        pairs = padded.view(f"<u{half // 4}")
        upper = pairs >> half
        pairs &= 2**half - 1
        upper <<= width * half // 16
        pairs |= upper
    fours = np.ndarray(len(padded) // 4, f"V{width // 2}", padded, strides=(8,))
    return [bytes([width]), _groups_of_eight(len(indices)), fours.copy().view(np.uint8).data]


def _bits(flags: NDArray[np.bool_]) -> bytes:
    return np.packbits(flags, bitorder="little").tobytes()


def _run(count: int, bit: int) -> bytes:
    """One bit that is repeated, in Parquet's hybrid of runs and packed bits."""
    return _varint(count << 1) + bytes([bit])


def _groups_of_eight(count: int) -> bytes:
    """What comes before so many packed values in that hybrid."""
    return _varint((count + 7) // 8 << 1 | 1)


@lru_cache(4096)
def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _thrift(value: Any) -> tuple[int, bytes]:
    """A value's type and bytes in Thrift's compact protocol. No number may be negative."""
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, _varint(value << 1)
    if isinstance(value, tuple):  # Encoded already.
        return value
    if isinstance(value, str | bytes):
        content = value.encode() if isinstance(value, str) else value
        return 8, _varint(len(content)) + content
    if isinstance(value, list):
        items = [_thrift(item) for item in value]
        header = bytes([min(len(items), 15) << 4 | (items[0][0] if items else 12)])
        count = _varint(len(items)) if len(items) >= 15 else b""
        return 9, header + count + b"".join(content for _, content in items)
    fields, last = [], 0
    for number in sorted(value):
        kind, content = _thrift(value[number])
        fields.append(bytes([(number - last) << 4 | kind]) + content)
        last = number
    return 12, b"".join(fields) + b"\0"
