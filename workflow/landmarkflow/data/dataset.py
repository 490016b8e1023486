"""Ingestion: a study's tables read into one audited form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import CovariateRows, Measurements, collect
from landmarkflow.data.histories import Audit, Histories, Sightings, Visits, edge_table, run_starts, to_histories
from landmarkflow.data.layouts.events import read_events
from landmarkflow.data.layouts.intervals import read_intervals, read_msdata
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.layouts.visits import count_ambiguous, read_visits
from landmarkflow.data.layouts.wide import read_wide
from landmarkflow.data.table import Table
from landmarkflow.data.times import NOISE, Calendar, literal_date, merge_close, read_dates, read_times
from landmarkflow.errors import Problems, UserError, first_few
from landmarkflow.storable import storable
from landmarkflow.study.formula import HISTORY_VARIABLES
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.names import fold, value_key
from landmarkflow.study.schema import days_per
from landmarkflow.study.sources import CovariateSource, Data, Msdata, Wide
from landmarkflow.study.targets import Target

_LAYOUTS: dict[str, Callable[[Rows, Any], Sightings]] = {
    "events": read_events,
    "intervals": read_intervals,
    "msdata": read_msdata,
    "wide": read_wide,
    "visits": read_visits,
}
_AFTER_HISTORY_ROWS = 2**62  # at one time, a covariate table overrides the history table


@storable
@dataclass(frozen=True)
class Dataset:
    """Subjects are in the order of their ids, so nothing downstream depends on the order of rows."""

    graph: StateGraph
    ids: np.ndarray
    histories: Histories
    since: np.ndarray  # when each subject entered their first state; NaN if unknown
    covariates: dict[str, Measurements]
    unusable: dict[str, str]  # a column's fault matters only once something uses it
    notes: dict[str, bool]  # whether each weakens the results
    keys: np.ndarray  # a 64-bit hash of each id
    cluster: np.ndarray  # 0, 1, 2, ... without gaps
    visits: Visits | None = None

    def all_notes(self, targets: Sequence[Target]) -> dict[str, bool]:
        notes = dict(self.notes)
        for target in targets:
            if self.visits:
                count = count_ambiguous(self.visits, self.graph, target)
                note = f"Histories whose path between visits is ambiguous for {target.name}"
                notes[f"{note}: {count:,} of {len(self.ids):,}."] = count > 0
        return notes

    def transition_counts(self) -> np.ndarray:
        edge = edge_table(self.graph)[self.histories.source, self.histories.destination]
        return np.bincount(edge[edge >= 0], minlength=len(self.graph.edges))


def ingest(data: Data, graph: StateGraph, time_unit: str, frames: Mapping[str, pd.DataFrame] | None = None) -> Dataset:
    """`frames`, by path, stand in for files."""
    source, problems, frames = data.histories, Problems(), frames or {}
    tables: list[Table] = []
    with problems.collect():
        tables.append(Table.read(source, [*source.time_columns, *source.state_columns], frames.get(source.path)))
    for extra in data.covariates:
        with problems.collect():
            tables.append(Table.read(extra, [extra.time] if extra.time else [], frames.get(extra.path)))
    problems.raise_any()
    table, *others = tables
    for own, columns in zip(
        tables, [source.time_columns, *([extra.time or ""] for extra in data.covariates)], strict=True
    ):
        for name in columns:
            if (unit := own.units.get(fold(name))) and fold(unit).removesuffix("s") != fold(time_unit).removesuffix(
                "s"
            ):
                raise own.error(f"'{name}' is a duration in {unit}, but `time_unit` is {time_unit}. Convert it.")

    codes, distinct = pd.factorize(table.ids)
    order = pd.DataFrame({"length": distinct.str.len(), "id": distinct}).sort_values(["length", "id"]).index
    index, subject = distinct[order], np.argsort(order)[codes]
    ids = index.to_numpy(str)
    calendar = _calendar(data, tables, index, time_unit) if data.time_origin else None
    audit = Audit(source.path, ids)
    sources: list[CovariateRows] = []
    for other, declared in zip(others, data.covariates, strict=True):
        with problems.collect():
            sources.append(_covariate_rows(other, declared, index, calendar, audit))
    with problems.collect():
        times = merge_close(read_times(table, source.time_columns, calendar))
        rows = Rows(table, subject, dict(zip(source.time_columns, times, strict=True)), graph, audit, calendar)
        seen = _LAYOUTS[source.layout](rows, source)
        histories = to_histories(seen, graph, audit)
        since = _since(source.since, histories, graph, tables, index, calendar, audit)
    problems.raise_any()

    sources.insert(0, CovariateRows(table, subject, seen.row_time, seen.row_order, source.max_age))
    defining = [*source.time_columns, *source.state_columns, *(["trans", "time"] * isinstance(source, Msdata))]
    keys = [[source.id, *defining], *([extra.id, extra.time or ""] for extra in data.covariates)]
    covariates, unusable = _covariates(sources, keys, ids)
    for name in map(fold, defining):  # a copy of the outcome in another table is the outcome still
        if name in table and covariates.pop(name, None) is not None:
            unusable[name] = _defines_history(table, name)
    hashes = pd.util.hash_array(ids.astype(object), categorize=False)
    return Dataset(
        graph, ids, histories, since, covariates, unusable, audit.notes, hashes, np.arange(len(ids)), seen.visits
    )


def _defines_history(table: Table, name: str) -> str:
    return (
        f"{table.source.path}: '{name}' identifies subjects or defines their histories, so it cannot be a "
        "predictor. For the past, use `sojourn` or `previous_state`."
    )


def _covariates(
    sources: Sequence[CovariateRows], keys: Sequence[Sequence[str]], ids: np.ndarray
) -> tuple[dict[str, Measurements], dict[str, str]]:
    holders: dict[str, list[CovariateRows]] = {}
    unusable = {}
    for rows, own_keys in zip(sources, keys, strict=True):
        for name in rows.table.names:
            if name in map(fold, own_keys):
                unusable[name] = _defines_history(rows.table, name)
            else:
                holders.setdefault(name, []).append(rows)
    covariates = {}
    for name, held in holders.items():
        unusable.pop(name, None)
        try:
            if name in HISTORY_VARIABLES:
                raise held[0].table.error(f"'{name}' is also computed from the history. Rename the column.")
            covariates[name] = collect(name, held, ids)
        except UserError as error:
            unusable[name] = str(error)
    return covariates, unusable


def match_ids(table: Table, ids: pd.Index) -> np.ndarray:
    """Each row's position in `ids`, or -1. Ids that match only once tidied are an error, not a guess."""
    position = ids.get_indexer(table.ids)
    if (position < 0).any():
        strangers = table.ids[position < 0].drop_duplicates()
        unmatched = ids[np.bincount(position[position >= 0], minlength=len(ids)) == 0]
        tidied = [pd.Series(ids).map(value_key) for ids in (strangers.str.replace(",", "."), unmatched)]
        if (near := tidied[0].isin(tidied[1])).any():
            example = unmatched[(tidied[1] == tidied[0][near].iloc[0]).to_numpy()][0]
            raise table.error(
                f"subject {first_few(strangers[near])} is written differently in the histories "
                f"('{example}'). Ids are text, so leading zeros, decimals, exponents and letter case must agree."
            )
    return position


def _covariate_rows(
    table: Table, source: CovariateSource, ids: pd.Index, calendar: Calendar | None, audit: Audit
) -> CovariateRows:
    subject = match_ids(table, ids)
    if (subject < 0).all():
        raise table.error(f"none of its ids ({first_few(table.ids)}) has a history. Check `id:`.")
    audit.note(np.count_nonzero(subject < 0), "Covariate rows ignored because their id has no history")
    order = np.full(len(table), _AFTER_HISTORY_ROWS)
    if source.time:
        time = merge_close(read_times(table, [source.time], calendar)[0])
        return CovariateRows(table, subject, time, order, source.max_age)
    if (repeated := table.ids.duplicated()).any():
        raise table.error(
            f"a repeated subject: {first_few(table.ids[repeated])}. Keep one row for each, or for repeated "
            "measurements name their time column with `time:`."
        )
    return CovariateRows(table, subject, np.full(len(table), -np.inf), order, None)


def _holder(name: str, key: str, tables: Sequence[Table]) -> Table:
    for table in tables:
        if name in table:
            return table
    raise UserError(f"`{key}: {name}` names no column of {first_few(t.source.path for t in tables)}.")


def _per_subject(table: Table, name: str, values: np.ndarray, ids: pd.Index) -> pd.Series:
    grouped = pd.Series(values).groupby(table.ids)
    if (varies := grouped.nunique() > 1).any():
        raise table.error(f"'{name}' has several values for subject {first_few(varies.index[varies])}.")
    return grouped.first().reindex(ids)


def _calendar(data: Data, tables: Sequence[Table], ids: pd.Index, time_unit: str) -> Calendar:
    name, source = data.time_origin or "", data.histories
    if not np.isnan(fixed := literal_date(name)):
        origin = pd.Series(fixed, index=ids)
    elif name == "entry" and not isinstance(source, Wide) and not any(name in table for table in tables):
        origin = pd.Series(read_dates(tables[0], source.time_columns)[0]).groupby(tables[0].ids).min()
    else:
        table = _holder(name, "time_origin", tables)
        match_ids(table, ids)
        helpers = source.time_columns if table is tables[0] else []
        origin = _per_subject(table, name, read_dates(table, [name, *helpers])[0], ids)
        if origin.isna().any():
            raise table.error(f"subject {first_few(ids[origin.isna()])} has no date in '{name}'.")
    return Calendar(origin, days_per(time_unit) or np.nan, name)


def _prevalent(histories: Histories, graph: StateGraph) -> np.ndarray:
    """Who starts in a state that can be entered, unless it is where everyone starts and all paths lead from it."""
    first, prevalent = run_starts(histories.subject), np.zeros(len(histories.entry), bool)
    starts = np.flatnonzero(np.bincount(histories.source[first]))
    if len(starts) != 1 or not set(graph.transient) <= set(graph.reachable(int(starts[0]))):
        prevalent[histories.subject[first]] = np.isin(histories.source[first], [to for _, to in graph.edges])
    return prevalent


def _since(
    declared: str | None,
    histories: Histories,
    graph: StateGraph,
    tables: Sequence[Table],
    ids: pd.Index,
    calendar: Calendar | None,
    audit: Audit,
) -> np.ndarray:
    entry = histories.entry
    if declared is None:  # a delayed entry leaves the time unknown too
        return np.where((entry <= NOISE * np.abs(entry).max()) & ~_prevalent(histories, graph), entry, np.nan)
    if declared == "entry" and not any(declared in table for table in tables):
        return entry
    if np.isfinite(number := pd.to_numeric(declared, errors="coerce")):
        since = np.full(len(entry), float(number))
    else:
        table = _holder(declared, "since", tables)
        since = _per_subject(table, declared, read_times(table, [declared], calendar)[0], ids).to_numpy()
    late = since > entry + NOISE * np.abs(entry)
    audit.fault("a first state entered after study entry", np.flatnonzero(late), "Correct `since`.")
    audit.raise_any()
    return since
