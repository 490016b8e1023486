"""The meaning of a table's cells: ids, numbers, flags and states."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from landmarkflow.data.numbers import MISSING, parse_numbers, shows_mark
from landmarkflow.data.readers import read_grid
from landmarkflow.data.readers.grid import Grid, from_frame
from landmarkflow.errors import Problems, UserError, first_few, suggestion
from landmarkflow.study import limits
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.names import FLAGS, find_level, fold, value_key
from landmarkflow.study.sources import TableSource

_NO_ID = ["NA", "NaN", "nan", "N/A", "n/a", "NULL", "null", ".", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"]


class Table:
    """Columns are asked for by name, whatever its letter case or spacing."""

    def __init__(self, source: TableSource, grid: Grid, required: Sequence[str]) -> None:
        self.source = source
        self.separator = grid.separator
        self.labels = {fold(header): labels for header, labels in grid.labels.items()}
        # The file's own order of a factor's levels. Labelled values go by their codes, as in Stata, SPSS and SAS.
        self.levels = {fold(header): levels for header, levels in grid.levels.items()}
        self.levels |= {
            name: [labels[code] for code in sorted(labels, key=_code_order)] for name, labels in self.labels.items()
        }
        self.units = {fold(header): unit for header, unit in grid.units.items()}
        self.factors = set(map(fold, [*source.factors, *grid.factors]))
        self._marks: dict[str, bool] = {}
        columns = [_stripped(column.reset_index(drop=True)) for column in grid.columns]
        filled = np.any([column.notna().to_numpy() for column in columns], axis=0)
        self.row_numbers = np.flatnonzero(filled) + 1
        self._columns: dict[str, list[tuple[str, pd.Series]]] = {}
        for header, column in zip(grid.headers, columns, strict=True):
            kept = column if filled.all() else column[filled].reset_index(drop=True)
            if fold(header):
                self._columns.setdefault(fold(header), []).append((header.strip(), kept))
        problems = Problems()
        for name in [*required, *source.factors]:
            with problems.collect():
                self.column(name)
        problems.raise_any()
        if not len(self):
            raise self.error("it has no rows below the header.")

    @classmethod
    def read(cls, source: TableSource, columns: Sequence[str] = (), frame: pd.DataFrame | None = None) -> "Table":
        """From the source's file, or from `frame` in its place."""
        required = [source.id, *columns]
        try:
            grid = read_grid(source, required) if frame is None else from_frame(frame)
        except UserError as error:
            raise UserError(f"{source.path}: {error}") from None
        return cls(source, grid, required)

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
        values, ids = self.text(name).fillna(""), self.text(self.source.id).fillna("?")
        cells = [f"'{values[i][:40]}' in data row {self.row_numbers[i]} (subject {ids[i][:40]})" for i in rows[:3]]
        more = f" and {len(rows) - 3:,} more" if len(rows) > 3 else ""
        return self.error(f"column '{name}' has {', '.join(cells)}{more}. {message}")

    def column(self, name: str) -> pd.Series:
        matches = self._columns.get(fold(name), [])
        if not matches:
            headers = [header for same in self._columns.values() for header, _ in same]
            raise self.error(f"there is no column '{name}'. {suggestion(name, headers)}")
        if len(matches) > 1:
            raise self.error(f"{len(matches)} columns are called '{name}'. Rename all but one.")
        return matches[0][1]

    def text(self, name: str) -> pd.Series:
        """The cells as written; only an empty one is missing."""
        column = self.column(name)
        if column.dtype != float:
            return column
        if (np.abs(column.to_numpy()) < 2**53).all() and (column % 1 == 0).all():
            return column.astype("int64[pyarrow]").astype("str")
        return column.astype("str").str.removesuffix(".0")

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
        if (long := (ids.str.len() > limits.ID_LENGTH).to_numpy()).any():
            raise self.cell_error(self.source.id, long, f"The limit is {limits.ID_LENGTH} characters.")
        if (rounded := ids.str.fullmatch(r"\d[.,]\d+E\+\d\d").to_numpy()).any():
            raise self.cell_error(self.source.id, rounded, "A spreadsheet has rounded it; save ids as text.")
        return ids

    def parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The column as numbers, and which cells are neither a number nor missing."""
        column = self.column(name)
        if column.dtype == float:
            values, stray = column.to_numpy(), np.isinf(column.to_numpy())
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
            columns = (column for same in self._columns.values() for _, column in same if column.dtype != float)
            self._marks[mark] = any(shows_mark(column.head(10_000), mark) for column in columns)
        return self._marks[mark]

    def numbers(self, name: str, hint: str = "") -> np.ndarray:
        values, stray = self.parse(name)
        if stray.any():
            raise self.cell_error(name, stray, f"It must be a number or empty.{hint}")
        return values

    def flags(self, name: str, event: str | None) -> np.ndarray:
        """1 for an event, 0 for none, NaN where missing."""
        codes, values = self.categories(name)
        labels = self.labels.get(fold(name), {})
        spellings = [_spellings(value, labels) for value in values]
        if event is not None:
            key = value_key(event)
            same = {key, *(word for word in FLAGS if FLAGS[word] == FLAGS.get(key))}
            meanings = [any(value_key(word) in same for word in words) for words in spellings]
            # Beside other codes it may just be an event that nobody had, but not in a column of flags or words.
            coded = key.isdigit() and (
                key in FLAGS or len(values) < 2 or not all(value_key(v) in FLAGS for v in values)
            )
            if not any(meanings) and not coded and key not in FLAGS:
                raise self.error(f"column '{name}' never holds '{event}'. {suggestion(event, values)}")
            return np.array([*meanings, np.nan], float)[codes]
        known = [next((FLAGS[k] for k in map(value_key, words) if k in FLAGS), None) for words in spellings]
        keys = {value_key(value) for value in values}
        if None in known or "2" in keys:
            raise self.error(
                f"column '{name}' holds {first_few(sorted(values))}, so it is unclear which value is the event. "
                "Use 0/1, or say which beside `status`, as in `event: 2`."
            )
        return np.array([*known, np.nan], float)[codes]

    def states(self, name: str, graph: StateGraph, codes: Mapping[str, str], optional: bool = False) -> np.ndarray:
        """The state of each row, or -1 where an optional cell is missing."""
        cells, values = self.categories(name, keep=[*graph.states, *codes])
        labels = self.labels.get(fold(name), {})
        words = (*codes, *(state for state in graph.states if find_level(state, tuple(codes)) is None))
        meanings = [graph.states.index(codes.get(word, word)) for word in words]
        faults = []
        for value in values[: 10 * limits.STATES]:
            matches = (find_level(word, words) for word in _spellings(value, labels))
            faults.append(next((meanings[match] for match in matches if match is not None), -2))
        states = np.array([*faults, *[-2] * (len(values) - len(faults)), -1])[cells]
        if (states == -2).any():
            hint = suggestion(values[cells[states == -2][0]], words)
            raise self.cell_error(name, states == -2, f"It is not a state. {hint} Or map it with `codes:`.")
        if not optional and (states < 0).any():
            raise self.cell_error(name, states < 0, "Every row needs a state.")
        return states


def _code_order(code: object) -> tuple[bool, object]:
    """Numbers first: among them, a file may label a missing code such as Stata's .a."""
    return isinstance(code, str), code


def _spellings(value: str, labels: Mapping[float, str]) -> list[str]:
    """A cell's value, then its label if it has one."""
    return [value, *(label for code, label in labels.items() if value_key(str(code)) == value_key(value))]


def _stripped(column: pd.Series) -> pd.Series:
    if column.dtype == float:
        return column
    text = column.astype("str").str.strip()
    return text.mask(text == "")
