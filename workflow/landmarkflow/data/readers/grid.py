"""What every reader gives: columns of text or of numbers. `table` gives them their meaning."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.study.names import fold
from landmarkflow.study.sources import missing_extra

TITLE_ROWS = 100  # how far down a header is looked for

Labels = dict[float, str]


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    columns: list[pd.Series]
    separator: str = ""
    # What typed files say about a column, by header.
    labels: dict[str, Labels] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of a duration
    factors: tuple[str, ...] = ()  # categories that would otherwise pass for numbers
    levels: dict[str, list[str]] = field(default_factory=dict)  # a factor's, in the file's order


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(module, extra) from None


def header_row(rows: Iterable[Iterable[str]], required: Sequence[str]) -> int:
    """The row that names the most required columns. A title may name some too, but is narrower or higher up."""
    wanted, cells = {fold(name) for name in required}, [set(map(fold, row)) - {""} for row in rows]
    best = max(reversed(cells), key=lambda row: (len(wanted & row), len(row)), default=set())
    return cells.index(best) if wanted & best else 0


def from_frame(frame: pd.DataFrame) -> Grid:
    levels = {
        str(name): [cell_text(level) for level in column.cat.categories]
        for name, column in frame.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
    }
    factors = tuple(name for name, words in levels.items() if pd.notna(pd.to_numeric(words, errors="coerce")).any())
    columns = [plain(column) for _, column in frame.items()]
    return Grid([str(name) for name in frame], columns, factors=factors, levels=levels)


def plain(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """As floats or as text. Numbers among text are written with the `decimal` mark that it will be read by."""
    if column.dtype == np.float32:  # 0.1 in single precision means 0.1, not 0.100000001
        return pd.Series(column.to_numpy().astype(str).astype(float))
    if pd.api.types.is_float_dtype(column):
        return column.astype(float)
    if pd.api.types.is_integer_dtype(column):  # long ids do not survive as floats
        return column.astype("str" if (column.abs() > 1e14).any() else float)
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str")
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists, which are nothing that a study can use
        return column.astype("str")
    if all(isinstance(value, float) or value == "" for value in values):
        return pd.Series(np.array([*(np.nan if value == "" else value for value in values), np.nan])[codes])
    return pd.Series(pd.array([*(cell_text(value, decimal) for value in values), None], dtype="str").take(codes))


def cell_text(value: Any, decimal: str | None = None) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(float(value)).replace(".", decimal or ".")
    if isinstance(value, pd.Timestamp):  # the time on the clock where it happened
        value = value.tz_localize(None)
    return str(value).removesuffix(" 00:00:00")
