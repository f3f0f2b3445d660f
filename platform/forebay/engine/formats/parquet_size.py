"""Bounds what Parquet expands to. It stores a repeated value once, however long it is."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from forebay.engine.formats.base import Input, refusal
from forebay.engine.formats.packing import check_ratio

# Far above the ratio for compression, since empty and constant columns take no room in a file.
MAX_RATIO = 10_000
RATIO_FREE = 2**30
MAX_ROW = 32 * 2**20

_MOST_ROWS = 2**17
# What a piece may take if every row holds its columns' longest values.
_WORST_PIECE = 64 * 2**20
# About what a value that the file encodes in a few bits takes once read.
_VALUE = 8


def check_stated_size(input: Input, metadata: Any) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [chunk for group in groups for chunk in _chunks(group)]
    check_ratio(input, sum(chunk.total_uncompressed_size for chunk in chunks), input.size)
    check_expansion(input, _VALUE * sum(chunk.num_values for chunk in chunks))
    if any(_weight(group) > MAX_ROW * max(group.num_rows, 1) for group in groups):
        raise refusal(input, f"has rows of over {MAX_ROW >> 20} MB. Export it with smaller ones.")


def check_expansion(input: Input, content: int) -> None:
    if content > max(RATIO_FREE, MAX_RATIO * input.size):
        cause = f"expands to over {MAX_RATIO:,} times its size. If that is right, split it up."
        raise refusal(input, cause)


def rows_per_piece(source: BinaryIO, file: Any, index: int, columns: Any, size: int) -> int:
    """For one row group, so that a piece takes about `size` bytes."""
    group = file.metadata.row_group(index)
    rows = max(min(size * group.num_rows // _weight(group), _MOST_ROWS), 1)
    if coded := [chunk for chunk in _chunks(group) if _is_coded_text(chunk)]:
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        # A few rows bring the whole dictionaries with them.
        paths = [chunk.path_in_schema for chunk in coded]
        probe = pq.ParquetFile(
            source,
            metadata=file.metadata,
            read_dictionary=paths,
            buffer_size=2**20,
            pre_buffer=False,
        )
        first: Any = next(
            probe.iter_batches(min(rows, 1024), [index], columns, use_threads=False), []
        )
        entries = [each.dictionary for column in first for each in _dictionaries(column)]
        longest = sum(pc.max(pc.binary_length(each)).as_py() or 0 for each in entries)
        # A row of an array holds many values.
        worst = longest * max(chunk.num_values for chunk in coded)
        rows = min(rows, _WORST_PIECE * group.num_rows // max(worst, 1))
    return int(max(rows, 1))


def read_size(batch: Any) -> int:
    """Bytes, with each dictionary spelled out at the mean length of its entries."""
    coded = [each for column in batch for each in _dictionaries(column) if len(each.dictionary)]
    return int(
        batch.nbytes
        + sum((len(c) - c.null_count) * c.dictionary.nbytes // len(c.dictionary) for c in coded)
    )


def _chunks(group: Any) -> list[Any]:
    return [group.column(index) for index in range(group.num_columns)]


def _is_coded_text(chunk: Any) -> bool:
    # pyarrow cannot give text in the delta encodings as a dictionary.
    encodings = " ".join(chunk.encodings)
    is_coded = "DICTIONARY" in encodings and "DELTA" not in encodings
    return is_coded and chunk.physical_type == "BYTE_ARRAY"


def _weight(group: Any) -> int:
    values = sum(chunk.num_values for chunk in _chunks(group))
    return int(max(group.total_byte_size, _VALUE * values, 1))


def _dictionaries(array: Any) -> Iterator[Any]:
    if pa.types.is_dictionary(array.type):
        if array.type.value_type in (
            pa.string(),
            pa.large_string(),
            pa.binary(),
            pa.large_binary(),
        ):
            yield array
    elif pa.types.is_struct(array.type):
        for member in array.flatten():
            yield from _dictionaries(member)
    elif pa.types.is_nested(array.type):
        yield from _dictionaries(array.values)
