"""Result tables as files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from landmarkflow.models.new_people import Block
from landmarkflow.threads import in_threads

_ROWS_PER_SLICE = 200_000
_TEXT = pa.dictionary(pa.int32(), pa.string())
PREDICTION_SCHEMA = pa.schema(
    {"model": _TEXT, "evaluation": _TEXT, "target": _TEXT, "landmark": pa.float64(), "origin": _TEXT, "id": _TEXT}
    | {"horizon": pa.float64(), "outcome": _TEXT, "probability": pa.float64(), "extrapolated": pa.bool_()}
)
PREDICTION_SCHEMA = pa.schema(field.with_nullable(False) for field in PREDICTION_SCHEMA)  # quicker to write
NEW_PREDICTION_SCHEMA = PREDICTION_SCHEMA.insert(9, pa.field("outside_range", _TEXT)).append(pa.field("imputed", _TEXT))
INTERVAL_SCHEMA = pa.schema([*NEW_PREDICTION_SCHEMA, ("lower", pa.float64()), ("upper", pa.float64())])
OUTCOME_SCHEMA = pa.schema(
    {"target": pa.string(), "landmark": pa.float64(), "origin": pa.string(), "id": pa.string()}
    | {"horizon": pa.float64(), "outcome": pa.string(), "weight": pa.float64(), "fold": pa.int64()}
)
# Text that a spreadsheet would run as a formula gets a leading apostrophe, as does text with one already.
_FORMULA = re.compile(r"[=@\t\r']|[+-](?!\d+\.?\d*$)")
# The columns that hold names which the user chose.
_NAMES = ["model", "model_a", "model_b", "member", "profile", "scenario", "id", "variable", "level", "term"]
_NAMES += ["origin", "outcome", "baseline", "covers", "from", "to", "destination", "state", "ends_in", "against"]
_NAMES += ["group", "contrast", "argument", "given"]


def as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    columns = {name: pa.array(table[name], from_pandas=True) for name in table}
    for name, column in columns.items():
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            distinct = pc.unique(column)
            safe = pa.array([as_text(value) or None for value in distinct.to_pylist()], pa.string())
            columns[name] = safe.take(pc.index_in(column, distinct))
    with path.open("wb") as file:
        pyarrow.csv.write_csv(pa.table(columns), file)


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")


def read_csv(path: Path) -> pd.DataFrame:
    """The reverse of `write_csv`. Names stay text even where they look like numbers or missing values."""
    table = pd.read_csv(path, dtype=dict.fromkeys(_NAMES, "str"), keep_default_na=False, na_values=[""])
    texts = [name for name in table if isinstance(table[name].dtype, pd.StringDtype)]
    return table.assign(**{name: table[name].str.removeprefix("'") for name in texts})


def _text(codes: np.ndarray, values: Iterable[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), pa.array(values, pa.string()), safe=False)


class PredictionRows:
    """Lays blocks out by person, horizon and outcome. One group's models share all but their own columns."""

    def __init__(self, for_spreadsheet: bool = False, plain: bool = False) -> None:
        """`plain` gives text as such, and not as codes."""
        self.for_spreadsheet, self.plain = for_spreadsheet, plain
        self._group: tuple[np.ndarray | None, object] = None, None
        self._shared: dict[str, Any] = {}

    def _column(self, codes: np.ndarray, values: Iterable[str]) -> pa.Array:
        column = _text(codes, [str(as_text(value)) for value in values] if self.for_spreadsheet else values)
        return column.dictionary.cast(pa.large_string()).take(column.indices) if self.plain else column

    def _constant(self, value: str, size: int) -> pa.Array:
        if self.plain:
            return pa.repeat(pa.scalar(value, pa.large_string()), size)
        return self._column(np.zeros(size, np.int32), [value])

    def _keys(self, block: Block, evaluation: str) -> dict[str, Any]:
        (horizons, outcomes, people), process, size = block.probability.shape, block.process, block.probability.size
        person = np.repeat(np.arange(people, dtype=np.int32), horizons * outcomes)
        names = {
            "evaluation": evaluation,
            "target": process.target.name,
            "origin": process.graph.states[process.origin],
        }
        columns = {name: self._constant(value, size) for name, value in names.items()} | {
            "landmark": np.full(size, float(block.landmark)),
            "id": self._column(person, block.ids),
            "horizon": np.tile(np.repeat(np.array(block.horizons, float), outcomes), people),
            "outcome": self._column(np.tile(np.arange(outcomes, dtype=np.int32), horizons * people), process.outcomes),
            "extrapolated": pa.array(np.repeat(block.extrapolated.T, outcomes)),
        }
        for name, marks in block.marks.items():
            codes, texts = pd.factorize(marks)
            columns[name] = (
                self._column(codes.astype(np.int32)[person], texts)
                if len(texts) > 1
                else self._constant(texts[0], size)
            )
        return columns

    def __call__(self, block: Block, evaluation: str) -> pa.Table:
        """Leaves out cells that are not estimable."""
        if self._group[0] is not block.ids or self._group[1] != (block.process, evaluation):
            self._group, self._shared = (block.ids, (block.process, evaluation)), self._keys(block, evaluation)
        probability = block.probability.transpose(2, 0, 1).ravel()
        columns = self._shared | {"model": self._constant(block.model, len(probability)), "probability": probability}
        schema = NEW_PREDICTION_SCHEMA if block.marks else PREDICTION_SCHEMA
        if block.bounds is not None:
            lower, upper = (pa.array(side.transpose(2, 0, 1).ravel(), from_pandas=True) for side in block.bounds)
            columns, schema = columns | {"lower": lower, "upper": upper}, INTERVAL_SCHEMA
        table = pa.table({name: columns[name] for name in schema.names}, schema=None if self.plain else schema)
        missing = np.isnan(probability)
        return table.filter(~missing) if missing.any() else table


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    """Without Arrow's own schema, so that readers get plain text and not categories."""
    coded = [name for name in schema.names if name not in ("probability", "weight", "lower", "upper")]
    options = {"use_dictionary": coded, "write_statistics": False, "compression": dict.fromkeys(coded, "snappy")}
    with path.open("wb") as file, pq.ParquetWriter(file, schema, store_schema=False, **options) as writer:
        for table in tables:
            writer.write_table(table, row_group_size=max(len(table), 1))


def write_csv_parts(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    def text(table: pa.Table, header: bool = False) -> pa.Buffer:
        pyarrow.csv.write_csv(table, stream := pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=header))
        return stream.getvalue()

    slices = (table.slice(low, _ROWS_PER_SLICE) for table in tables for low in range(0, len(table), _ROWS_PER_SLICE))
    with path.open("wb") as file:
        file.write(text(schema.empty_table(), header=True))
        file.writelines(in_threads(text, slices))
