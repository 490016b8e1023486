"""Workbooks, through calamine."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from landmarkflow.data.readers.grid import TITLE_ROWS, Cells, Grid, cell_text, header_row, import_extra, or_fault, typed
from landmarkflow.errors import UserError, first_few, suggestion
from landmarkflow.study.names import fold
from landmarkflow.study.sources import TableSource

NO_VALUE = "a formula without a value"

Rows = list[list[Any]]


def read_excel(source: TableSource, required: Sequence[str]) -> Grid:
    calamine, ending = import_extra("python_calamine", "formats"), Path(source.path).suffix.lower()
    with calamine.CalamineWorkbook.from_path(source.path) as book:
        every = book.sheet_names
        names = [name for name in every if not source.sheet or fold(name) == fold(source.sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=ending != ".ods") for name in names}
    if not sheets:
        raise UserError(f"there is no sheet '{source.sheet}'. {suggestion(source.sheet or '', every)}")
    tops = {name: _top(sheet) for name, sheet in sheets.items()}
    wanted = {fold(name) for name in required}
    whole = [name for name, top in tops.items() if any(wanted <= set(map(fold, row)) for row in top)]
    candidates = whole or [name for name in names if tops[name]]
    if len(candidates) != 1:
        raise UserError(
            f"say which sheet holds the columns {first_few(required)}, with `sheet:`. "
            f"The sheets are {first_few(every, 20)}."
        )
    sheet = sheets[candidates[0]]
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    frame = pd.DataFrame(rows, dtype=object)
    for row, column in _uncomputed(source.path, sheet.name, rows) if ending in (".xlsx", ".xlsm") else ():
        if column < frame.shape[1] and row < len(frame):
            frame.iat[row, column] = calamine.CellError(calamine.CellErrorType.Other, NO_VALUE)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if ending != ".ods" else ():
        if top < len(frame) and left < frame.shape[1]:  # a cell that spans rows holds for each of them
            frame.iloc[top : bottom + 1, left] = frame.iat[top, left]
    read = partial(_column, error_type=calamine.CellError, decimal=source.decimal)
    first_rows = [list(map(cell_text, row)) for row in frame.head(len(tops[sheet.name])).fillna("").to_numpy()]
    at = header_row(first_rows, required)
    headers = first_rows[at]
    return Grid(
        [or_fault(name, partial(read, name, frame.iloc[at + 1 :, place])) for place, name in enumerate(headers)]
    )


def _top(sheet: Any) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=sheet.start[0] + TITLE_ROWS) if sheet.start else []
    return [list(map(cell_text, row)) for row in rows]


def _column(header: str, cells: pd.Series, error_type: Any, decimal: str | None) -> Cells:
    errors = {cell.value for cell in cells.tolist() if isinstance(cell, error_type)}
    if errors:
        cells = cells.map(lambda cell: cell.value if isinstance(cell, error_type) else cell)
    return replace(typed(header, cells, decimal), errors=tuple(sorted(errors)))


def _uncomputed(path: str, sheet: str, rows: Rows) -> list[tuple[int, int]]:
    """Formulas that a program wrote and no spreadsheet has computed. calamine shows them as empty, or as 0."""
    with ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if "worksheets/" in name]
        if not any(re.search(rb"[<:]f[ >]", archive.read(part)) for part in parts):
            return []  # openpyxl is ten times as slow, so it is not asked in vain
        to_be_computed = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    with closing(import_extra("openpyxl", "formats").load_workbook(path, read_only=True)) as book:
        book[sheet].reset_dimensions()
        cells = (cell for row in book[sheet].iter_rows() for cell in row if cell.data_type == "f")
        places = [(cell.row - 1, cell.column - 1) for cell in cells]
    values = [rows[row][column] if row < len(rows) and column < len(rows[row]) else None for row, column in places]
    all_stand_ins = to_be_computed and not any(values)
    return [place for place, value in zip(places, values, strict=True) if value is None or all_stand_ins]
