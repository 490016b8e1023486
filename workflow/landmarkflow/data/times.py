"""Times: calendar dates, and floating-point noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.table import Table

NOISE = 1e-10  # times closer than this share of the largest are one time
LARGEST_TIME = 1e15

_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %I:%M:%S %p", " %I:%M %p", ":%H:%M:%S")
_DAYS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]
_DATE_FORMATS = [day + time for time in _TIMES_OF_DAY for day in _DAYS]


def window_tolerance(landmark: float, window: float) -> float:
    """Within a landmark's window, times closer than this are one time."""
    return NOISE * (abs(landmark) + window)


def merge_close(times: np.ndarray) -> np.ndarray:
    """Replace each run of nearly equal times by its smallest. NaN stays NaN."""
    distinct, position = np.unique(times, return_inverse=True)
    tolerance = NOISE * np.fmax.reduce(np.abs(distinct), initial=0.0)
    starts_run = ~(np.diff(distinct, prepend=-np.inf) <= tolerance)
    return distinct[starts_run][np.cumsum(starts_run) - 1][position].reshape(times.shape)


def nearest(values: np.ndarray, options: tuple[float, ...]) -> np.ndarray:
    """The option that each value equals but for floating-point noise, or NaN."""
    matched = np.full(len(values), np.nan)
    for option in options:
        matched[np.abs(values - option) <= 1e-9 * abs(option)] = option
    return matched


def _to_days(text: pd.Series, date_format: str) -> np.ndarray:
    """Days since 1970; NaN where the format does not fit."""
    if date_format == "ISO8601":  # pandas would also take a bare year
        text = text.where(text.str.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?"))
    stamps = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).dt.as_unit("us")
    return np.where(stamps.isna(), np.nan, stamps.array.asi8 / 86_400e6)


def literal_date(text: str) -> float:
    return float(_to_days(pd.Series([text], dtype="str"), "ISO8601")[0])


def read_dates(table: Table, names: Sequence[str]) -> np.ndarray:
    """Days since 1970, shaped (column, row). The columns are taken to share one order of day and month."""
    coded = [table.categories(name) for name in names]
    text = pd.Series([value for _, values in coded for value in values], dtype="str")
    days = _to_days(text, "ISO8601") if not table.source.date_format else np.full(len(text), np.nan)
    rest = text[np.isnan(days)]
    if len(rest):
        declared = table.source.date_format
        try:
            formats = [declared] if declared else _DATE_FORMATS
            fitting = [f for f in formats if declared or not np.isnan(_to_days(rest.head(1), f)[0])]
            readings = sorted((_to_days(rest, f) for f in fitting), key=lambda days: np.isnan(days).sum())
        except ValueError as error:
            raise table.error(f"`date_format` is not a format such as '%d/%m/%Y': {error}") from None
        whole = [days for days in readings if not np.isnan(days).any()]
        if len(whole) > 1 and (differs := whole[0] != whole[1]).any():
            raise table.error(
                f"'{rest[differs].iloc[0]}' could be day-month or month-day. Beside `path`, add "
                f"`date_format: '{fitting[0]}'` or `date_format: '{fitting[1]}'`."
            )
        days[rest.index] = readings[0] if readings else np.nan
        days = np.where(np.isnan(days), _to_days(text, "ISO8601"), days)  # typed dates come as ISO text
    result, offset = [], 0
    for name, (codes, values) in zip(names, coded, strict=True):
        column = np.append(days[offset : offset + len(values)], np.nan)[codes]
        if (wrong := np.isnan(column) & (codes >= 0)).any():
            raise table.cell_error(
                name,
                wrong,
                "With `time_origin` every time is a date. Correct it, or declare a `date_format:` such as '%d-%b-%y'.",
            )
        result.append(column)
        offset += len(values)
    return np.array(result)


@dataclass(frozen=True)
class Calendar:
    """Turns dates into time since each subject's origin."""

    origin: pd.Series  # days since 1970, by id
    days_per_unit: float
    origin_column: str


def read_times(table: Table, names: Sequence[str], calendar: Calendar | None) -> np.ndarray:
    """Times in the study's unit, shaped (column, row), NaN where missing."""
    if calendar is None:
        hint = " For calendar dates, set `data.time_origin`."
        times = np.array([table.numbers(name, hint) for name in names])
        for name, column in zip(names, times, strict=True):
            if (huge := np.abs(column) > LARGEST_TIME).any():
                raise table.cell_error(name, huge, f"The limit for a time is {LARGEST_TIME:g}.")
        return times
    # The origin's dates help to tell day from month.
    helper = [calendar.origin_column] if calendar.origin_column in table else []
    days = read_dates(table, [*names, *helper])[: len(names)]
    return (days - calendar.origin.reindex(table.ids).to_numpy()) / calendar.days_per_unit
