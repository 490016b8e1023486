"""Predicting new people from a results folder or a saved model."""

from collections import Counter
from collections.abc import Iterator
from os import PathLike, fspath
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.data.table import Table
from landmarkflow.errors import UserError
from landmarkflow.evaluation.predictions import EXTERNAL
from landmarkflow.models.new_people import predict_table
from landmarkflow.models.saved import SavedModel
from landmarkflow.models.saved_file import load_model
from landmarkflow.pipeline.export import (
    INTERVAL_SCHEMA,
    NEW_PREDICTION_SCHEMA,
    PredictionRows,
    write_csv_parts,
    write_parquet,
)
from landmarkflow.pipeline.files import read_json, replacing
from landmarkflow.pipeline.fingerprint import file_digest
from landmarkflow.pipeline.publication import Publication
from landmarkflow.pipeline.workers import one_thread
from landmarkflow.study.loading import validate
from landmarkflow.study.sources import TableSource

Given: TypeAlias = str | PathLike[str] | pd.DataFrame

_MARKS = {
    "outside_range": "have values outside the training range",
    "imputed": "had missing values filled in",
    "extrapolated": "are of people whose like the study hardly followed to some horizon",
}


def published_model(results: Path) -> SavedModel:
    """From a results folder, or from the file itself."""
    if not results.is_dir():
        return load_model(results)
    Publication.settled(results)
    return load_model(results / "model.npz")


def refuse_to_replace(output: Path, results: Path) -> None:
    """A study's own files: its data, wherever they now are, and anything among anyone's results."""
    output, folder = output.resolve(), results if results.is_dir() else results.parent
    for parent in output.parents:
        if Publication(parent).files and output.is_relative_to(parent / "tables"):
            raise UserError(f"{output} is among a study's result tables. Choose another place for the output.")
    paths = {Path(path).resolve() for path in Publication(folder).run.get("data", ())}
    if paths & {*output.parents}:
        raise UserError(f"{output} would become part of the study's data. Choose another place for the output.")
    if output.is_file():
        digests = read_json(folder / "provenance.json", {}).get("data", {}).values()
        if output in paths or f"sha256:{file_digest(output)}" in digests:
            raise UserError(f"{output} holds the study's data. Choose another name for the output.")


def _open(given: Given, options: dict[str, object], name: str, columns: list[str]) -> Table:
    frame = given if isinstance(given, pd.DataFrame) else None
    source = validate(TableSource, options | {"path": name if frame is not None else fspath(given)})
    return Table.open(source, columns, frame)


class NewPredictions:
    """Rows in blocks, so that a million people need little memory. Counts what a user should be told."""

    def __init__(
        self,
        model: SavedModel,
        people: Given,
        options: dict[str, object],
        history: Given | None = None,
        intervals: bool = False,
    ) -> None:
        self.intervals, self.schema = intervals, INTERVAL_SCHEMA if intervals else NEW_PREDICTION_SCHEMA
        self.model, self.table = model, _open(people, options, "the data frame", ["landmark", "state"])
        self.table.require(["landmark", "state", *self.table.source.factors])
        self.history = None if history is None else _open(history, options, "the history", ["time"])
        if self.history is not None and self.table.source.id not in self.history:
            ids = [layout["id"] for layout in model.measurements if layout["id"] in self.history]
            self.history.source = self.history.source.model_copy(update={"id": (*ids, self.table.source.id)[0]})
        self.written = self.left_out = 0
        self.marked: Counter[str] = Counter()  # input rows, by the column that marks them

    def rows(self, **style: bool) -> Iterator[pa.Table]:
        counted, lay_out = None, PredictionRows(**style)
        for block in predict_table(self.model, self.table, self.history, self.intervals):
            rows = lay_out(block, EXTERNAL)
            self.written += len(rows)
            self.left_out += block.probability.size - len(rows)
            if block.ids is not counted:  # the blocks of one group of people share them
                counted = block.ids
                self.marked.update({name: int(np.count_nonzero(marks != "")) for name, marks in block.marks.items()})
                self.marked["extrapolated"] += int(block.extrapolated.any(0).sum())
            yield rows

    def frame(self) -> pd.DataFrame:
        with one_thread():
            return pa.concat_tables(self.rows(plain=True)).to_pandas(split_blocks=True)

    def write(self, output: Path) -> str:
        """By rename, so that a mistake in a late row leaves no partial file."""
        if output.exists() and any(
            output.samefile(table.source.path) for table in filter(None, [self.table, self.history])
        ):
            raise UserError(f"{output} is the input. Choose another name for the output.")
        if output.suffix.lower() not in (".csv", ".parquet"):
            raise UserError(f"{output}: the output's name must end in .csv or .parquet.")
        with replacing(output) as partial, one_thread():
            if output.suffix.lower() == ".parquet":
                write_parquet(self.rows(), self.schema, partial)
            else:
                write_csv_parts(self.rows(for_spreadsheet=True), self.schema, partial)
        lines = [f"Wrote {self.written:,} rows to {output}."]
        if self.left_out:
            lines.append(
                f"{self.left_out:,} rows are left out: not estimable (see support.csv), or outside a population."
            )
        lines += [f"{count:,} input rows {_MARKS[name]}; see `{name}`." for name, count in self.marked.items() if count]
        return "\n".join(lines)
