"""What every reader gives: columns of text, numbers or moments. `table` gives them their meaning."""

import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.numbers import MISSING
from landmarkflow.errors import UserError
from landmarkflow.study.names import fold
from landmarkflow.study.sources import missing_extra

TITLE_ROWS = 100  # how far down a header is looked for
SECONDS_PER_DAY = 86_400
_LONG_INTEGER = 10**14  # past this a number is likely an id, and a float would soon round it


@dataclass(frozen=True)
class Cells:
    """One column, and what a typed file says about it."""

    header: str
    values: pd.Series | None  # floats, text or datetimes; None if it cannot be read
    fault: str = ""  # why not. It matters only if the column is used.
    labels: dict[Any, str] = field(default_factory=dict)  # by code
    levels: Sequence[str] = ()  # a factor's, in the file's order
    factor: bool = False  # categories that would otherwise pass for numbers
    days_per_unit: float | None = None  # of a duration
    errors: tuple[str, ...] = ()  # texts that stand for a cell without a value


@dataclass(frozen=True)
class Grid:
    columns: list[Cells]
    separator: str = ""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(module, extra) from None


def first_line(error: Exception) -> str:
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return text.partition("\n")[0][:200]


def or_fault(header: str, read: Callable[[], Cells]) -> Cells:
    """One column's trouble must not keep the others from being read."""
    try:
        return read()
    except UserError as error:
        return Cells(header, None, str(error))
    except (ValueError, TypeError, ArithmeticError, KeyError, NotImplementedError) as error:
        return Cells(header, None, f"cannot be read ({first_line(error)}). Store it as numbers, text or dates.")


def header_row(rows: Iterable[Iterable[str]], required: Sequence[str]) -> int:
    """The row that names the most required columns. A title may name some too, but is narrower or higher up."""
    wanted, cells = {fold(name) for name in required}, [set(map(fold, row)) - {""} for row in rows]
    best = max(reversed(cells), key=lambda row: (len(wanted & row), len(row)), default=set())
    return cells.index(best) if wanted & best else 0


def from_frame(frame: pd.DataFrame, decimal: str | None = None) -> Grid:
    return Grid([or_fault(str(name), partial(typed, str(name), column, decimal)) for name, column in frame.items()])


def typed(header: str, column: pd.Series, decimal: str | None = None) -> Cells:
    values = plain(column, decimal)
    if values.dtype.kind == "m":
        return Cells(header, values.dt.total_seconds() / SECONDS_PER_DAY, days_per_unit=1)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [cell_text(level) for level in column.cat.categories]
        return Cells(header, values, levels=levels, factor=pd.notna(pd.to_numeric(levels, errors="coerce")).any())
    return Cells(header, values)


def plain(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """As one type. Numbers among text are written with the `decimal` mark that it will be read by."""
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.array.__arrow_array__().to_pandas(integer_object_nulls=True, date_as_object=False)
    if column.dtype.kind in "Mm":
        return column
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:  # 0.1 in single precision means 0.1, not 0.100000001
        narrow = column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
        return pd.Series(np.where(narrow == narrow.round(), narrow, narrow.astype(str).astype(float)))
    if column.dtype.kind == "f":
        return column.astype(float)
    if column.dtype.kind in "iu":
        return column.astype("str" if (column.abs() > _LONG_INTEGER).any() else float)
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str")
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise UserError("holds lists or records, not one value per row. Unpack it.") from None
    values = [None if isinstance(value, str) and not value else value for value in distinct]
    return pd.Series(_one_type(values, decimal).take(codes, allow_fill=True))


def _one_type(values: list[Any], decimal: str | None) -> Any:
    if any(isinstance(value, timedelta | date) for value in values):
        values = [None if isinstance(value, str) and value.strip().lower() in MISSING else value for value in values]
    given = [value for value in values if value is not None]
    if all(isinstance(value, float) or _is_short_number(value) for value in given):
        return pd.arrays.NumpyExtensionArray(np.array(values, float))
    if all(isinstance(value, timedelta) for value in given):
        return pd.to_timedelta(values).array
    if all(isinstance(value, date) for value in given) and len({getattr(day, "tzinfo", None) for day in given}) == 1:
        return pd.to_datetime(values).array
    return pd.array([None if value is None else cell_text(value, decimal) for value in values], dtype="str")


def _is_short_number(value: Any) -> bool:
    numeric = isinstance(value, int | np.integer | Decimal) and not isinstance(value, bool)
    return numeric and not abs(float(value)) > _LONG_INTEGER


def cell_text(value: Any, decimal: str | None = None) -> str:
    if isinstance(value, float | Decimal):
        return (
            str(int(value))
            if math.isfinite(value) and value == int(value)
            else repr(float(value)).replace(".", decimal or ".")
        )
    if isinstance(value, bytes):
        return value.decode()
    return str(value).removesuffix(" 00:00:00")


def moments(counts: np.ndarray, epoch: str, seconds_each: float) -> pd.Series:
    """From a count of days or the like since an epoch. Milliseconds are as fine as floats hold such a count."""
    milliseconds = np.round(np.where(np.isfinite(counts), counts, np.nan) * seconds_each * 1000)
    if (np.abs(milliseconds) > 1e15).any():
        raise UserError("is stored as dates, but some are over 30,000 years away. Correct its format.")
    return pd.Series(np.datetime64(epoch, "ms") + milliseconds.astype("timedelta64[ms]"))
