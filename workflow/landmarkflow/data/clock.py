"""Columns of times, in the study's unit: numbers as they are, and dates since each subject's origin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.dates import Dates, literal_date, looks_like_dates, read_dates
from landmarkflow.data.subjects import holder, row_per_subject
from landmarkflow.data.table import Table
from landmarkflow.errors import first_few
from landmarkflow.study.schema import days_per
from landmarkflow.study.sources import ByEndpoint, Data

LARGEST_TIME = 1e15

_TIME_OF_DAY = "Under `data`, say `time_of_day: drop` to use dates alone, or `keep` to read a bare date as midnight."


@dataclass(frozen=True)
class Clock:
    data: Data
    unit: str
    ids: pd.Index
    origin: Dates | None  # by subject

    @classmethod
    def of(cls, data: Data, tables: Sequence[Table], ids: pd.Index, unit: str) -> "Clock":
        return cls(data, unit, ids, _origins(data, tables, ids) if data.time_origin else None)

    def read(self, table: Table, names: Sequence[str], ordered: bool = False) -> np.ndarray:
        """Shaped (column, row), NaN where missing. With `ordered`, their order within a day matters."""
        if self.origin is None:
            return np.array([self._numbers(table, name) for name in names])
        helper = [self.data.time_origin] if self.data.time_origin and self.data.time_origin in table else []
        columns = read_dates(table, [*names, *helper])[: len(names)]  # the origin's dates help to tell day from month
        subject = self.ids.get_indexer(table.ids)
        origin = self.origin.take(subject)
        if self.data.time_of_day is None:
            _refuse_unclear_order(table, dict(zip(names, columns, strict=True)), origin, subject, ordered)
        return np.array([self.since_origin(dates, origin) for dates in columns])

    def since_origin(self, dates: Dates, origin: Dates) -> np.ndarray:
        if self.data.time_of_day == "drop":
            dates, origin = dates.whole_days(), origin.whole_days()
        return dates.since(origin) / (days_per(self.unit) or np.nan)

    def _numbers(self, table: Table, name: str) -> np.ndarray:
        times, stray = table.parse(name)
        if stray.any() and looks_like_dates(table.text(name)[stray]).any():
            raise table.cell_error(name, stray, "For calendar dates, set `data.time_origin`.")
        if stray.any():
            raise table.cell_error(
                name, stray, "That is not a time. If it means that there is none, list it under `na:`."
            )
        if (huge := np.abs(times) > LARGEST_TIME).any():
            raise table.cell_error(name, huge, f"The limit for a time is {LARGEST_TIME:g}.")
        if days_each := table.cells(name).days_per_unit:
            if not (days_per_unit := days_per(self.unit)):
                raise table.error(
                    f"'{name}' is a duration, so `time_unit` must be hours, days, weeks, months or years."
                )
            return times * (days_each / days_per_unit)
        return times


def _refuse_unclear_order(
    table: Table, columns: dict[str, Dates], origin: Dates, subject: np.ndarray, ordered: bool
) -> None:
    """A bare date read as midnight comes before everything else on its day, which may be the wrong way round."""

    def day(dates: Dates) -> np.ndarray:
        return subject * 1e6 + np.floor(dates.clock)

    timed = [day(dates)[dates.clock % 1 > 0] for dates in (*columns.values(), origin)]
    for name, dates in columns.items():
        if ordered and (unclear := dates.bare & np.isin(day(dates), np.concatenate(timed))).any():
            raise table.cell_error(
                name, unclear, f"That is a bare date, on a day that also has a time of day. {_TIME_OF_DAY}"
            )
        if not ordered and (unclear := origin.bare & (dates.clock % 1 > 0) & (day(dates) == day(origin))).any():
            cause = (
                "That time of day is after the origin, a bare date on the same day, so it would be unknown at time 0."
            )
            raise table.cell_error(name, unclear, f"{cause} {_TIME_OF_DAY}")


def _origins(data: Data, tables: Sequence[Table], ids: pd.Index) -> Dates:
    name, source = data.time_origin or "", data.histories
    if fixed := literal_date(name):
        return fixed.take(np.zeros(len(ids), int))
    has_entry = not isinstance(source, ByEndpoint) or source.start
    if name == "entry" and has_entry and not any(name in table for table in tables):
        dates, subject = read_dates(tables[0], source.time_columns)[0], ids.get_indexer(tables[0].ids)
        order = np.lexsort((dates.clock - np.nan_to_num(dates.offset), subject))
        return dates.take(order[np.searchsorted(subject[order], np.arange(len(ids)))])
    table = holder(name, "time_origin", tables)
    dates = read_dates(table, [name, *(source.time_columns if table is tables[0] else [])])[0]
    row = row_per_subject(table, name, dates.clock, ids)
    if (row < 0).any():
        raise table.error(f"subject {first_few(ids[row < 0])} has no date in '{name}'.")
    return dates.take(row)
