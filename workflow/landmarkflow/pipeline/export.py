"""Result tables as files."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from landmarkflow.models.new_people import Block

_TEXT = pa.dictionary(pa.int32(), pa.string())
PREDICTION_SCHEMA = pa.schema(
    {"model": _TEXT, "evaluation": _TEXT, "target": _TEXT, "landmark": pa.float64(), "origin": _TEXT, "id": _TEXT}
    | {"horizon": pa.float64(), "outcome": _TEXT, "probability": pa.float64(), "extrapolated": pa.bool_()}
)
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


def prediction_rows(block: Block, evaluation: str, for_spreadsheet: bool = False) -> pa.Table:
    """By person, horizon and outcome, leaving out cells that are not estimable."""
    horizons, outcomes, people = block.probability.shape
    probability = block.probability.transpose(2, 0, 1).ravel()
    size, zeros = len(probability), np.zeros(len(probability), np.int32)
    person = np.repeat(np.arange(people, dtype=np.int32), horizons * outcomes)

    def text(indices: np.ndarray, values: Iterable[str]) -> pa.Array:
        names = [as_text(value) for value in values] if for_spreadsheet else values
        return pa.DictionaryArray.from_arrays(indices, pa.array(names, pa.string()), safe=False)

    process = block.process
    columns = {
        "model": text(zeros, [block.model]),
        "evaluation": text(zeros, [evaluation]),
        "target": text(zeros, [process.target.name]),
        "landmark": np.full(size, float(block.landmark)),
        "origin": text(zeros, [process.graph.states[process.origin]]),
        "id": text(person, block.ids),
        "horizon": np.tile(np.repeat(np.array(block.horizons, float), outcomes), people),
        "outcome": text(np.tile(np.arange(outcomes, dtype=np.int32), horizons * people), process.outcomes),
        "probability": probability,
        "extrapolated": np.repeat(block.extrapolated.T, outcomes),
    }
    for name, marks in block.marks.items():
        codes, names = pd.factorize(marks)
        columns[name] = text(codes.astype(np.int32)[person], names)
    schema = NEW_PREDICTION_SCHEMA if block.marks else PREDICTION_SCHEMA
    if block.bounds is not None:
        lower, upper = (pa.array(side.transpose(2, 0, 1).ravel(), from_pandas=True) for side in block.bounds)
        columns, schema = columns | {"lower": lower, "upper": upper}, INTERVAL_SCHEMA
    table, missing = pa.table(columns, schema=schema), np.isnan(probability)
    return table.filter(~missing) if missing.any() else table


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    """Without Arrow's own schema, so that readers get plain text and not categories."""
    coded = [name for name in schema.names if name not in ("probability", "weight", "lower", "upper")]
    options = {"use_dictionary": coded, "write_statistics": False, "compression": dict.fromkeys(coded, "snappy")}
    with path.open("wb") as file, pq.ParquetWriter(file, schema, store_schema=False, **options) as writer:
        for table in tables:
            writer.write_table(table, row_group_size=max(len(table), 1))


def write_csv_parts(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    with path.open("wb") as file, pyarrow.csv.CSVWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table)
