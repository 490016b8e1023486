"""New people's repeated measurements, in the layout of the study's own or with a column `time`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.clock import Clock
from landmarkflow.data.covariates import Column, Measurements, collect, recode
from landmarkflow.data.gathering import covariate_rows
from landmarkflow.data.histories import Audit
from landmarkflow.data.pasts import Past
from landmarkflow.data.table import Table
from landmarkflow.data.times import NOISE
from landmarkflow.errors import first_few
from landmarkflow.study.sources import CovariateSource, Data


class NewHistories:
    """`ids` and `landmarks` are by row of the table of people."""

    def __init__(
        self, table: Table, layouts: Sequence[Mapping[str, Any]], unit: str, ids: pd.Series, landmarks: np.ndarray
    ) -> None:
        source = _source(table, layouts)
        table.require(source.key_columns)
        self.subject, self.ids = pd.factorize(ids)
        self.by_name = bool(source.name)  # then a test that nobody had is simply absent
        self.landmarks, self.max_age = landmarks, source.max_age or np.inf
        clock = Clock(Data.model_construct(), unit, self.ids, None)
        self.sources = covariate_rows(table, source, clock, Audit(source.path, self.ids.to_numpy()))

    def __contains__(self, name: str) -> bool:
        return any(name in rows.table and name not in rows.keys for rows in self.sources)

    def measured(self, name: str) -> Measurements:
        return collect(name, [rows for rows in self.sources if name in rows.table][-1:], self.ids.to_numpy())

    def known(self, name: str, given: Column | None) -> tuple[Column, Past]:
        """Each row's present value, and its measurements up to its landmark. Later ones are never looked at.

        A value `given` beside the person was measured at the landmark, unless it only repeats their last one.
        """
        measured = self.measured(name)
        if measured.subject is None or measured.time is None:  # the column is blank throughout
            measured = Measurements(measured.column.take(slice(0)), np.zeros(0, int), np.zeros(0))
        assert measured.subject is not None and measured.time is not None
        ranks = np.unique(
            np.append(measured.time, self.landmarks + NOISE * np.abs(self.landmarks)), return_inverse=True
        )[1]
        keys = np.append(measured.subject, self.subject) * len(ranks) + ranks
        first = np.searchsorted(measured.subject, self.subject)
        count = np.searchsorted(keys[: len(measured.time)], keys[len(measured.time) :], "right") - first
        past = Past(np.nan, measured.time, measured.column.values, first, count)
        last = np.where(count > 0, first + count - 1, -1)
        fresh = self.landmarks - np.append(past.times, np.nan)[last] <= self.max_age * (1 + NOISE)
        latest = np.where(fresh, np.append(past.values, np.nan)[last], np.nan)
        if given is None:
            return Column(latest, measured.column.levels), past
        if given.levels is not None or measured.column.levels is not None:
            return _either(given, Column(latest, measured.column.levels)), past
        newer = np.flatnonzero(~np.isnan(given.values) & ~np.isclose(given.values, latest, 1e-9, 0))
        row, times, values = map(np.append, past.flat(), (newer, self.landmarks[newer], given.values[newer]))
        order = np.argsort(row, kind="stable")
        latest[newer] = given.values[newer]
        return Column(latest), Past.of(np.nan, row[order], times[order], values[order], len(latest))


def _either(given: Column, latest: Column) -> Column:
    """Of categories: the one that is given, or else the latest. The history's levels keep their codes."""
    if latest.levels is None:
        return given
    levels = tuple(dict.fromkeys([*latest.levels, *(given.levels or ())]))
    values = (
        recode(given, [levels.index(level) for level in given.levels or ()]) if given.levels else np.nan * given.values
    )
    return Column(np.where(np.isnan(values), latest.values, values), levels)


def _source(table: Table, layouts: Sequence[Mapping[str, Any]]) -> CovariateSource:
    times = [*(layout["time"] for layout in layouts), "time"]
    if not (time := next((name for name in times if name in table), None)):
        raise table.error(f"it needs a column with the time of each measurement, called {first_few(times)}.")
    fitting = [layout for layout in layouts if not layout["name"] or layout["name"] in table]
    layout = max(fitting, key=lambda layout: (bool(layout["name"]), layout["time"] == time), default={})
    return CovariateSource.model_validate(
        table.source.model_dump() | dict(layout) | {"id": table.source.id, "time": time}
    )
