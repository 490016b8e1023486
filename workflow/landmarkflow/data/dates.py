"""Calendar dates and times of day, from text or from a typed column."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.table import Table

_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %I:%M:%S %p", " %I:%M %p", ":%H:%M:%S")
_DAYS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]
_DATE_FORMATS = [day + time for time in _TIMES_OF_DAY for day in _DAYS]
_ZONE = r"(:\d\d(?:[.,]\d+)?) ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"  # after the minutes or the seconds
_FIRST_YEAR, _LAST_YEAR = 1800, 2500  # beyond these a date is a placeholder


@dataclass(frozen=True)
class Dates:
    clock: np.ndarray  # days since 1970 on the clock where it happened; NaN where missing
    offset: np.ndarray  # days by which that clock is ahead of UTC; NaN without a time zone
    bare: np.ndarray  # given without a time of day

    def take(self, rows: np.ndarray) -> "Dates":
        """-1 gives a missing date."""
        blanks = {"clock": np.nan, "offset": np.nan, "bare": False}
        return Dates(**{name: np.append(getattr(self, name), blank)[rows] for name, blank in blanks.items()})

    def whole_days(self) -> "Dates":
        return Dates(np.floor(self.clock), np.full(len(self.clock), np.nan), np.ones(len(self.clock), bool))

    def since(self, origin: "Dates") -> np.ndarray:
        """Days that have passed. A date without a zone is taken to be on the other's clock."""
        shift = np.nan_to_num(self.offset - origin.offset)
        midnights = (self.clock % 1 == 0) & (origin.clock % 1 == 0) & (np.abs(shift) < 1.5 / 24)
        return self.clock - origin.clock - np.where(midnights, 0, shift)  # summer time leaves whole days whole


def _days(stamps: pd.Series) -> np.ndarray:
    return np.where(stamps.isna(), np.nan, stamps.dt.as_unit("us").array.asi8 / 86_400e6)


def _parse(text: pd.Series, date_format: str) -> np.ndarray:
    """Days since 1970, in UTC if the text has a zone; NaN where the format does not fit."""
    if date_format == "ISO8601":  # pandas would also take a bare year
        text = text.where(text.str.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?"))
    return _days(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))


def literal_date(text: str) -> Dates | None:
    dates = _from_text(pd.Series([text], dtype="str"), _parse(pd.Series([text], dtype="str"), "ISO8601"), "ISO8601")
    return None if np.isnan(dates.clock[0]) else dates


def looks_like_dates(text: pd.Series) -> np.ndarray:
    return text.str.match(
        r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d\d|[A-Za-z]{3,9} \d\d?,"
    ).to_numpy()


def _from_text(text: pd.Series, days: np.ndarray, date_format: str) -> Dates:
    zoned, clock = text.str.fullmatch(f".*{_ZONE}").to_numpy(), days.copy()
    if zoned.any():
        local = text[zoned].str.replace(_ZONE, r"\1", regex=True)
        clock[zoned] = np.fmin(_parse(local, "ISO8601"), _parse(local, date_format.replace("%z", "").strip()))
    return Dates(
        clock,
        np.where(zoned, np.round((clock - days) * 1440) / 1440, np.nan),
        ~text.str.contains(":").to_numpy() & (days % 1 == 0),
    )


def _from_stamps(table: Table, name: str) -> Dates:
    stamps = table.column(name)
    clock, placeholders = _days(stamps.dt.tz_localize(None)), filter(None, map(literal_date, table.source.na))
    clock[np.isin(clock, [date.clock[0] for date in placeholders])] = np.nan
    offset = np.round((clock - _days(stamps)) * 1440) / 1440 if stamps.dt.tz else np.full(len(clock), np.nan)
    return Dates(clock, offset, np.zeros(len(clock), bool))


def _read_text(table: Table, text: pd.Series) -> Dates:
    declared = table.source.date_format
    days = np.full(len(text), np.nan) if declared else _parse(text, "ISO8601")
    if len(rest := text[np.isnan(days) & (bool(declared) | looks_like_dates(text))]):
        try:
            fitting = (
                [declared] if declared else [f for f in _DATE_FORMATS if not np.isnan(_parse(rest.head(5), f)).all()]
            )
            readings = sorted((_parse(rest, f) for f in fitting), key=lambda days: np.isnan(days).sum())
        except ValueError as error:
            raise table.error(f"`date_format` is not a format such as '%d/%m/%Y': {error}") from None
        whole = [days for days in readings if not np.isnan(days).any()]
        if len(whole) > 1 and (differs := whole[0] != whole[1]).any():
            raise table.error(
                f"'{rest[differs].iloc[0]}' could be day-month or month-day. Beside `path`, add "
                f"`date_format: '{fitting[0]}'` or `date_format: '{fitting[1]}'`."
            )
        days[rest.index] = readings[0] if readings else np.nan
        days = np.where(np.isnan(days), _parse(text, "ISO8601"), days)  # a workbook's real dates, among typed-in ones
    return _from_text(text, days, declared or "ISO8601")


def read_dates(table: Table, names: Sequence[str]) -> list[Dates]:
    """The columns of text are taken to share one order of day and month."""
    coded = {name: table.categories(name) for name in names if table.column(name).dtype.kind != "M"}
    text = pd.Series([value for _, values in coded.values() for value in values], dtype="str")
    distinct, offset, by_name = _read_text(table, text), 0, {}
    for name, (codes, values) in coded.items():
        by_name[name] = distinct.take(np.where(codes < 0, -1, codes + offset))
        offset += len(values)
        if (wrong := np.isnan(by_name[name].clock) & (codes >= 0)).any():
            raise table.cell_error(name, wrong, _not_a_date(table.text(name)[wrong]))
    for name in names:
        dates = by_name[name] = by_name.get(name) or _from_stamps(table, name)
        dates.bare[:] |= not (dates.clock % 1 > 0).any()  # a column of midnights holds dates
        year = 1970 + dates.clock / 365.25
        if (far := (year < _FIRST_YEAR) | (year > _LAST_YEAR)).any():
            raise table.cell_error(
                name, far, "That looks like a placeholder. If it means no date, list it under `na:`."
            )
    return [by_name[name] for name in names]


def _not_a_date(text: pd.Series) -> str:
    if text.nunique() > 2 and text.str.fullmatch(r"-?[\d.]+").all():
        return (
            "With `time_origin` every time is a date. If these are durations, remove that key; "
            "if they are dates, store them as such or give a `date_format:` such as '%Y%m%d'."
        )
    if looks_like_dates(text[~text.str.match(r"(00|99)\D|0000|.*9999")]).any():
        return "Correct the date, or declare a `date_format:` such as '%d-%b-%y'."
    return "That is not a date. If it means that there is none, list it under `na:`."
