"""Predicting new people from a results folder or a saved model."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from landmarkflow.data.table import Table
from landmarkflow.errors import UserError
from landmarkflow.evaluation.predictions import EXTERNAL
from landmarkflow.models.saved import SavedModel
from landmarkflow.pipeline.export import NEW_PREDICTION_SCHEMA, prediction_rows, write_parquet
from landmarkflow.study.loading import validate
from landmarkflow.study.sources import TableSource

_MARKS = {
    "outside_range": "have values outside the training range",
    "imputed": "had missing values filled in",
    "extrapolated": "are of people whose like the study hardly followed to some horizon",
}


class NewPredictions:
    """Rows in blocks, so that a million people need little memory. Counts what a user should be told."""

    def __init__(self, results: Path, people: Path | pd.DataFrame, options: dict[str, object]) -> None:
        self.model = SavedModel.load(results / "model.npz" if results.is_dir() else results)
        frame = people if isinstance(people, pd.DataFrame) else None
        source = validate(TableSource, options | {"path": "the data frame" if frame is not None else str(people)})
        self.table = Table.read(source, ["landmark", "state"], frame)
        self.written = self.left_out = 0
        self.marked: Counter[str] = Counter()  # input rows, by the column that marks them

    def rows(self, for_spreadsheet: bool = False) -> Iterator[pa.Table]:
        for block in self.model.predict(self.table):
            rows = prediction_rows(block, EXTERNAL, for_spreadsheet)
            self.written += len(rows)
            self.left_out += block.probability.size - len(rows)
            if (block.model, block.process.target) == (self.model.models[0], self.model.targets[0]):
                self.marked.update({name: int(np.count_nonzero(own != "")) for name, own in block.marks.items()})
                self.marked["extrapolated"] += int(block.extrapolated.any(0).sum())
            yield rows

    def write(self, output: Path) -> str:
        """By rename, so that a mistake in a late row leaves no partial file."""
        if output.exists() and output.samefile(self.table.source.path):
            raise UserError(f"{output} is the input. Choose another name for the output.")
        if output.suffix.lower() not in (".csv", ".parquet"):
            raise UserError(f"{output}: the output's name must end in .csv or .parquet.")
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_name(f".{output.name}.partial")
        try:
            if output.suffix.lower() == ".parquet":
                write_parquet(self.rows(), NEW_PREDICTION_SCHEMA, partial)
            else:
                with partial.open("wb") as file, pyarrow.csv.CSVWriter(file, NEW_PREDICTION_SCHEMA) as writer:
                    for rows in self.rows(for_spreadsheet=True):
                        writer.write_table(rows)
            partial.replace(output)
        finally:
            partial.unlink(missing_ok=True)
        lines = [f"Wrote {self.written:,} rows to {output}."]
        if self.left_out:
            lines.append(
                f"{self.left_out:,} rows are left out: not estimable (see support.csv), or outside a population."
            )
        lines += [f"{count:,} input rows {_MARKS[name]}; see `{name}`." for name, count in self.marked.items() if count]
        return "\n".join(lines)
