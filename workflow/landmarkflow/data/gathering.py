"""Gathering each covariate from the tables that hold it. A column's fault matters only once something uses it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from landmarkflow.data.clock import Clock
from landmarkflow.data.covariates import CovariateRows, Measurements, collect
from landmarkflow.data.histories import Audit
from landmarkflow.data.subjects import match_ids
from landmarkflow.data.table import Table
from landmarkflow.data.times import merge_close
from landmarkflow.errors import UserError, first_few
from landmarkflow.study import limits
from landmarkflow.study.formula import HISTORY_VARIABLES
from landmarkflow.study.names import fold
from landmarkflow.study.sources import CovariateSource

_AFTER_HISTORY_ROWS = 2**62  # at one time, a covariate table overrides the history table


def covariate_rows(table: Table, source: CovariateSource, clock: Clock, audit: Audit) -> list[CovariateRows]:
    """The table, and then a table of one column for each name that it measures."""
    subject = match_ids(table, clock.ids)
    if (subject < 0).all():
        raise table.error(f"none of its ids ({first_few(table.ids)}) has a history. Check `id:`.")
    audit.note(np.count_nonzero(subject < 0), "Covariate rows ignored because their id has no history")
    time = merge_close(clock.read(table, [source.time])[0]) if source.time else np.full(len(table), -np.inf)
    if not source.time and not source.name and (repeated := table.ids.duplicated()).any():
        raise table.error(
            f"a repeated subject: {first_few(table.ids[repeated])}. Keep one row for each. For repeated measurements, "
            "name their time column with `time:`; for a row per variable, its columns with `name:` and `value:`."
        )
    order = np.full(len(table), _AFTER_HISTORY_ROWS)
    rows = CovariateRows(table, subject, time, order, source.max_age, (source.id, *source.key_columns))
    return [rows, *_by_name(rows, source, source.name)] if source.name else [rows]


def _by_name(rows: CovariateRows, source: CovariateSource, column: str) -> Iterator[CovariateRows]:
    table = rows.table
    codes, written = table.categories(column, keep=["na"])  # sodium
    labels = table.labels(column)
    places, names = pd.factorize(pd.Series([fold(labels.get(name, name)) for name in written], dtype="str"))
    if len(names) > limits.MEASUREMENT_NAMES:
        raise table.error(f"column '{column}' has {len(names):,} names; the limit is {limits.MEASUREMENT_NAMES:,}.")
    if (nameless := (codes < 0) & pd.Series(table.cells(source.result).values).notna().to_numpy()).any():
        raise table.cell_error(column, nameless, "A measurement needs a name.")
    if unknown := [name for name in source.factors if name not in table and fold(name) not in names]:
        table.cells(unknown[0])
    cdisc = re.sub("stres[nc]$", "stres", fold(source.result)) + "u"  # AVALU, LBORRESU, LBSTRESU
    units = next((name for name in (cdisc, "unit", "units") if name in table), None)
    for place, chosen in pd.Series(codes).groupby(np.append(places, -1)[codes]).indices.items():
        if place >= 0 and (name := names[place]) != fold(source.id):
            part = table.part(chosen, {source.id: source.id, name: source.result})
            fault = _mixed_units(table, units, chosen, name) if units else ""
            yield CovariateRows(
                part, rows.subject[chosen], rows.time[chosen], rows.order[chosen], rows.max_age, (source.id,), fault
            )


def _mixed_units(table: Table, column: str, chosen: np.ndarray, name: str) -> str:
    units = {fold(unit).replace(" ", ""): unit for unit in table.text(column).iloc[chosen].dropna().unique()}
    return (
        f"'{name}' is given in several units ({first_few(units.values())}). Convert to one." if len(units) > 1 else ""
    )


def defines_history(table: Table, name: str) -> str:
    return (
        f"{table.source.path}: '{name}' identifies subjects or defines their histories, so it cannot be a "
        "predictor. For the past, use `sojourn` or `previous_state`."
    )


def gather(sources: Sequence[CovariateRows], ids: np.ndarray) -> tuple[dict[str, Measurements], dict[str, str]]:
    """The covariates, and why other names cannot be used. The history table is the first source."""
    holders: dict[str, list[CovariateRows]] = {}
    unusable = {}
    for rows in sources:
        for name in rows.table.names:
            if name in map(fold, rows.keys):
                unusable[name] = defines_history(rows.table, name)
            else:
                holders.setdefault(name, []).append(rows)
    outcome = {fold(name) for name in sources[0].keys if name in sources[0].table}
    covariates = {}
    for name in (name for name in holders if name not in outcome):  # a copy in another table is the outcome still
        unusable.pop(name, None)
        try:
            covariates[name] = collect(name, _sound(name, holders[name]), ids)
        except UserError as error:
            unusable[name] = str(error)
    for rows in sources[1:]:
        hints = _values_as_names(rows, covariates)
        unusable = {
            name: hint for name, hint in hints if name not in covariates and name not in HISTORY_VARIABLES
        } | unusable
    return covariates, unusable


def _sound(name: str, held: list[CovariateRows]) -> list[CovariateRows]:
    if name in HISTORY_VARIABLES:
        raise held[0].table.error(f"'{name}' is also computed from the history. Rename the column.")
    if faulty := next((rows for rows in held if rows.fault), None):
        raise faulty.table.error(faulty.fault)
    if held[0].repeats and held[0].table.varies(name, held[0].subject):
        if len(held) == 1:
            raise held[0].table.error(
                f"'{name}' differs between a subject's rows, so it is unclear when it was known. If it was measured "
                "repeatedly, also list this table under `covariates`, with `time`."
            )
        return held[1:]
    return held


def _values_as_names(rows: CovariateRows, covariates: dict[str, Measurements]) -> Iterator[tuple[str, str]]:
    """For someone who asks for a measurement of a long table that is not declared as one."""
    table = rows.table
    if not np.isfinite(rows.time).any() or getattr(table.source, "name", None):
        return
    for column in table.names:
        if column not in map(fold, rows.keys) and (column not in covariates or covariates[column].column.levels):
            with suppress(UserError):
                for value in table.text(column).dropna().unique()[: limits.MEASUREMENT_NAMES]:
                    yield (
                        fold(value),
                        (
                            f"{table.source.path}: '{value}' is a value in column '{column}', not a column. With a row "
                            f"per measurement, add `name: {column}` and the results' column as `value:`. "
                            "As a level in a formula, it needs quotes."
                        ),
                    )
