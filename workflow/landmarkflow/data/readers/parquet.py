"""Parquet files and partitioned folders of them, through Arrow."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from landmarkflow.data.readers.grid import Cells, Grid, or_fault, typed
from landmarkflow.errors import UserError
from landmarkflow.study.sources import TableSource


def read_parquet(source: TableSource, required: Sequence[str]) -> Grid:
    import pyarrow.parquet as pq

    mixed: list[str] = []
    if Path(source.path).is_dir():
        table, mixed = _read_folder(source.path)
    else:
        with Path(source.path).open("rb") as file:
            table = pq.ParquetFile(file).read()
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if (
            isinstance(index, dict) and index["name"] and not Path(source.path).is_dir()
        ):  # pandas stores 1, 2, 3... as a range
            table = table.append_column(index["name"], pa.array(range(index["start"], index["stop"], index["step"])))
    columns = zip(table.column_names, table.columns, strict=True)
    read = [or_fault(name, partial(_column, name, column, source)) for name, column in columns]
    return Grid([*read, *(Cells(name, None, "has different types in different files. Give it one.") for name in mixed)])


def _read_folder(path: str) -> tuple[pa.Table, list[str]]:
    """Also gives the columns that are left out, since no one type holds their values."""
    import pyarrow.dataset as ds

    parts = ds.dataset(path, format="parquet", partitioning="hive")
    fields: dict[str, dict[pa.Field, None]] = {}
    for field in (field for fragment in parts.get_fragments() for field in fragment.physical_schema):
        fields.setdefault(field.name, {})[field] = None
    if not fields:
        raise UserError("it is a folder with no Parquet files.")
    stored = pa.schema([])
    for versions in fields.values():
        with suppress(pa.ArrowException):
            stored = pa.unify_schemas(
                [stored, *(pa.schema([field]) for field in versions)], promote_options="permissive"
            )
    # Folder names are text. Arrow would guess that site=007 is the number 7.
    keys = pa.schema([(name, pa.string()) for name in parts.partitioning.schema.names if name not in fields])
    whole = ds.dataset(path, pa.unify_schemas([stored, keys]), "parquet", partitioning=ds.HivePartitioning(keys))
    return whole.to_table(), [name for name in fields if name not in stored.names]


def _column(name: str, column: pa.ChunkedArray, source: TableSource) -> Cells:
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):  # text, from some writers
        column = column.cast(pa.large_string())
    if pa.types.is_integer(column.type) and column.null_count:
        column = column.to_pandas(integer_object_nulls=True).astype("UInt64" if column.type == pa.uint64() else "Int64")
        return typed(name, column)
    return typed(name, column.to_pandas(date_as_object=False), source.decimal)
