"""The meaning of a table's cells: ids, numbers and categories."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from landmarkflow.data.numbers import MISSING, parse_numbers, shows_mark
from landmarkflow.data.readers import read_grid
from landmarkflow.data.readers.grid import Cells, Grid, from_frame
from landmarkflow.errors import Problems, UserError, suggestion
from landmarkflow.study import limits
from landmarkflow.study.names import fold, value_key
from landmarkflow.study.sources import TableSource

_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
_NO_ID = ["NA", "NaN", "nan", "N/A", "n/a", "NULL", "null", ".", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"]


class Table:
    """Columns are asked for by name, whatever its letter case or spacing."""

    def __init__(self, source: TableSource, grid: Grid) -> None:
        self.source, self.separator = source, grid.separator
        self.factors = {*map(fold, source.factors), *(fold(cells.header) for cells in grid.columns if cells.factor)}
        self._marks: dict[str, bool] = {}
        self._whole = self
        self._columns: dict[str, list[Cells]] = {}
        columns = [
            replace(cells, header=cells.header.strip(), values=_stripped(cells.values)) for cells in grid.columns
        ]
        filled = np.any([_filled(cells.values, cells.errors) for cells in columns if cells.values is not None], axis=0)
        self.row_numbers = np.flatnonzero(filled) + 1
        for cells in columns:
            if fold(cells.header):
                self._columns.setdefault(fold(cells.header), []).append(cells if filled.all() else _take(cells, filled))

    @classmethod
    def open(cls, source: TableSource, columns: Sequence[str] = (), frame: pd.DataFrame | None = None) -> "Table":
        """From the source's file, or from `frame` in its place. `columns` help to find the header."""
        try:
            return cls(
                source, read_grid(source, [source.id, *columns]) if frame is None else from_frame(frame, source.decimal)
            )
        except UserError as error:
            raise UserError(f"{source.path}: {error}") from None

    @classmethod
    def read(cls, source: TableSource, columns: Sequence[str] = (), frame: pd.DataFrame | None = None) -> "Table":
        table = cls.open(source, columns, frame)
        table.require([*columns, *source.factors])
        return table

    def require(self, columns: Sequence[str]) -> None:
        problems = Problems()
        for name in [self.source.id, *columns]:
            with problems.collect():
                self.cells(name)
        problems.raise_any()
        if not len(self):
            raise self.error("it has no rows below the header.")

    def part(self, rows: np.ndarray, columns: Mapping[str, str] | None = None) -> "Table":
        """Some rows of every column, or of `columns`, which gives each one's new name and its present one."""
        part = copy(self)
        part.row_numbers = self.row_numbers[rows]
        chosen = {fold(new): [self.cells(old)] for new, old in columns.items()} if columns else self._columns
        part._columns = {name: [_take(cells, rows) for cells in same] for name, same in chosen.items()}
        vars(part).pop("ids", None)
        return part

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._columns

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def error(self, message: str) -> UserError:
        return UserError(f"{self.source.path}: {message}")

    def cell_error(self, name: str, wrong: np.ndarray, message: str) -> UserError:
        rows = np.flatnonzero(wrong)
        values, ids = (_as_text(self.cells(column).values).fillna("") for column in (name, self.source.id))
        cells = [
            f"'{values[i][:40]}' in data row {self.row_numbers[i]} (subject {ids[i][:40] or '?'})" for i in rows[:3]
        ]
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        return self.error(f"column '{name}' has {', '.join(cells)}{more}. {message}")

    def cells(self, name: str) -> Cells:
        matches = self._columns.get(fold(name), [])
        if not matches:
            headers = [cells.header for same in self._columns.values() for cells in same]
            unsplit = " If its fields are not being told apart, set `separator:`." if len(headers) < 2 else ""
            raise self.error(f"there is no column '{name}'. {suggestion(name, headers)}{unsplit}")
        if len(matches) > 1:
            raise self.error(f"{len(matches)} columns are called '{name}'. Rename all but one.")
        if matches[0].fault:
            raise self.error(f"column '{name}' {matches[0].fault}")
        return matches[0]

    def column(self, name: str) -> pd.Series:
        cells = self.cells(name)
        values = pd.Series(cells.values)
        errors = [error for error in cells.errors if fold(error) not in map(fold, self.source.na)]
        if errors and (wrong := values.isin(errors).to_numpy()).any():
            advice = "Correct it in the spreadsheet and save that, or if it means missing, list it under `na:`."
            raise self.cell_error(name, wrong, advice)
        return values

    def labels(self, name: str) -> dict[str, str]:
        """By the key of their code, in the order of the codes, as in Stata, SPSS and SAS."""
        labels = self.cells(name).labels
        codes = sorted((code for code in labels if code == code), key=lambda code: (isinstance(code, str), code))
        return {value_key(str(code)): labels[code] for code in codes}

    def levels(self, name: str) -> list[str]:
        """The file's own order of a factor's levels, if it has one."""
        return [level.strip() for level in self.labels(name).values() or self.cells(name).levels]

    def text(self, name: str) -> pd.Series:
        """The cells as written; only an empty one is missing."""
        return _as_text(self.column(name))

    def varies(self, name: str, subject: np.ndarray) -> bool:
        """Whether some subject's rows differ in it, if only by a blank."""
        values = self._columns[fold(name)][0].values
        return (
            values is not None
            and pd.DataFrame({"subject": subject, "value": values}).drop_duplicates()["subject"].duplicated().any()
        )

    def categories(self, name: str, keep: Sequence[str] = ()) -> tuple[np.ndarray, list[str]]:
        """A code per row, -1 where missing, and the distinct values. `keep` never count as missing."""
        codes, values = pd.factorize(self.text(name))
        present = ~values.str.lower().isin(set(MISSING) - set(map(fold, keep)))
        if self.source.na:
            present &= ~values.map(value_key).isin({*map(value_key, self.source.na)} - {*map(value_key, keep)})
        return np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[codes], values[present].tolist()

    @cached_property
    def ids(self) -> pd.Series:
        ids = self.text(self.source.id)
        if (blank := (ids.isna() | ids.isin(_NO_ID)).to_numpy()).any():
            raise self.cell_error(self.source.id, blank, "Every row needs a subject id.")
        if len(ids) > 1 and fold(ids.iloc[-1]) in _SUMMARY_ROWS:
            raise self.error(f"its last row, '{ids.iloc[-1]}', is a summary and not a subject. Remove it.")
        if (long := (ids.str.len() > limits.ID_LENGTH).to_numpy()).any():
            raise self.cell_error(self.source.id, long, f"The limit is {limits.ID_LENGTH} characters.")
        if (stored := self.column(self.source.id)).dtype == float and (
            inexact := stored.abs().to_numpy() >= 2**53
        ).any():
            raise self.cell_error(self.source.id, inexact, "So long a number has been rounded; save ids as text.")
        if (rounded := ids.str.fullmatch(r"\d[.,]\d+E\+\d\d").to_numpy()).any():
            raise self.cell_error(self.source.id, rounded, "A spreadsheet has rounded it; save ids as text.")
        return ids

    def parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The column as numbers, and which cells are neither a number nor missing."""
        column = self.column(name)
        if column.dtype == float:
            values, stray = column.to_numpy(), np.isinf(column.to_numpy())
        elif column.dtype.kind == "M":
            values, stray = np.full(len(column), np.nan), column.notna().to_numpy()
        else:
            missing = [word.strip().lower() for word in self.source.na]
            try:
                text = column.mask(column.str.lower().isin(missing)) if missing else column
                values, stray = parse_numbers(text, self.source.decimal, self.separator, self._shows_mark)
            except UserError as error:
                raise self.error(f"column '{name}': {error}") from None
        if self.source.na:
            values = np.where(np.isin(values, pd.to_numeric(self.source.na, errors="coerce")), np.nan, values)
        return values, stray

    def _shows_mark(self, mark: str) -> bool:
        if mark not in self._marks:
            columns = (cells.values for same in self._whole._columns.values() for cells in same)
            texts = (column for column in columns if column is not None and column.dtype == "str")
            self._marks[mark] = any(shows_mark(text.head(10_000), mark) for text in texts)
        return self._marks[mark]

    def numbers(self, name: str) -> np.ndarray:
        values, stray = self.parse(name)
        if stray.any():
            raise self.cell_error(
                name, stray, "It must be a number or empty. If it means missing, list it under `na:`."
            )
        return values


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype != float:
        return column.astype("str")
    if (np.abs(column.to_numpy()) < 2**53).all() and (column % 1 == 0).all():
        return column.astype("int64[pyarrow]").astype("str")
    return column.astype("str").str.removesuffix(".0")


def _filled(column: pd.Series, errors: Sequence[str]) -> pd.Series:
    """A formula filled down past the last row does not make a row."""
    return column.notna() & ~column.isin(errors) if errors else column.notna()


def _take(cells: Cells, rows: np.ndarray) -> Cells:
    return cells if cells.values is None else replace(cells, values=cells.values.iloc[rows].reset_index(drop=True))


def _stripped(column: pd.Series | None) -> pd.Series | None:
    if column is None or not pd.api.types.is_string_dtype(column.dtype):
        return column if column is None else column.reset_index(drop=True)
    text = column.reset_index(drop=True).astype("str").str.strip()
    return text.mask(text == "")
