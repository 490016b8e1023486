"""Parquet files and partitioned folders of them, through Arrow."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from landmarkflow.data.readers.grid import Cells, Grid, or_fault, typed
from landmarkflow.errors import UserError
from landmarkflow.study.sources import TableSource


def read_parquet(source: TableSource, required: Sequence[str]) -> Grid:
    import pyarrow.parquet as pq

    if Path(source.path).is_dir():
        table = _read_folder(source.path)
    else:
        with Path(source.path).open("rb") as file:
            table = pq.ParquetFile(file).read()
    columns = zip(table.column_names, table.columns, strict=True)
    return Grid([or_fault(name, partial(_column, name, column, source)) for name, column in columns])


def _read_folder(path: str) -> pa.Table:
    import pyarrow.dataset as ds

    parts = ds.dataset(path, format="parquet", partitioning="hive")
    schemas = [fragment.physical_schema for fragment in parts.get_fragments()]
    if not schemas:
        raise UserError("it is a folder with no Parquet files.")
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    # Folder names are text. Arrow would guess that site=007 is the number 7.
    keys = pa.schema([(name, pa.string()) for name in parts.partitioning.schema.names if name not in stored.names])
    return ds.dataset(
        path, pa.unify_schemas([stored, keys]), "parquet", partitioning=ds.HivePartitioning(keys)
    ).to_table()


def _column(name: str, column: pa.ChunkedArray, source: TableSource) -> Cells:
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):  # text, from some writers
        column = column.cast(pa.large_string())
    if pa.types.is_integer(column.type) and column.null_count:
        column = column.to_pandas(integer_object_nulls=True).astype("UInt64" if column.type == pa.uint64() else "Int64")
        return typed(name, column)
    return typed(name, column.to_pandas(date_as_object=False), source.decimal)
