"""Excel, Parquet, Stata, SPSS and SAS."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from landmarkflow.data.readers.grid import TITLE_ROWS, Grid, cell_text, from_frame, header_row, import_extra, plain
from landmarkflow.errors import UserError, first_few, suggestion
from landmarkflow.study.names import fold
from landmarkflow.study.sources import TableSource


def read_excel(source: TableSource, required: Sequence[str]) -> Grid:
    with import_extra("python_calamine", "formats").CalamineWorkbook.from_path(source.path) as book:
        every = book.sheet_names
        names = [name for name in every if not source.sheet or fold(name) == fold(source.sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in names}
    if not sheets:
        raise UserError(f"there is no sheet '{source.sheet}'. {suggestion(source.sheet or '', every)}")
    tops = {name: [list(map(cell_text, row)) for row in rows[:TITLE_ROWS]] for name, rows in sheets.items()}
    wanted = {fold(name) for name in required}
    whole = [name for name, top in tops.items() if any(wanted <= set(map(fold, row)) for row in top)]
    candidates = whole or [name for name in names if sheets[name]]
    if len(candidates) != 1:
        raise UserError(
            f"say which sheet holds the columns {first_few(required)}, with `sheet:`. "
            f"The sheets are {first_few(every, 20)}."
        )
    header, *rows = sheets[candidates[0]][header_row(tops[candidates[0]], required) :]
    frame = pd.DataFrame(rows, columns=range(len(header)), dtype=object)
    return Grid(list(map(cell_text, header)), [plain(frame[index], source.decimal) for index in frame])


def read_parquet(source: TableSource, required: Sequence[str]) -> Grid:
    import pyarrow.parquet as pq

    with Path(source.path).open("rb") as file:
        table = pq.ParquetFile(file).read()
    return from_frame(table.to_pandas(ignore_metadata=True, integer_object_nulls=True))


def read_statistical(source: TableSource, required: Sequence[str]) -> Grid:
    pyreadstat, ending = import_extra("pyreadstat", "formats"), Path(source.path).suffix.lower()
    kind = {".zsav": "sav", ".xpt": "xport"}.get(ending, ending[1:])
    frame, meta = getattr(pyreadstat, f"read_{kind}")(source.path)
    for name, stored in meta.readstat_variable_types.items():
        if stored == "float" and frame[name].dtype == float:
            frame[name] = frame[name].astype(np.float32)
    labels = meta.variable_value_labels
    if source.catalog:
        formats = pyreadstat.read_sas7bcat(source.catalog)[1].value_labels
        labels = {name: formats[used] for name, used in meta.variable_to_label.items() if used in formats}
    return replace(from_frame(frame), labels=labels)
