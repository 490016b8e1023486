"""Ingestion: a study's tables read into one audited form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.clock import Clock
from landmarkflow.data.covariates import CovariateRows, Measurements
from landmarkflow.data.gathering import covariate_rows, gather
from landmarkflow.data.histories import Audit, Histories, Visits, edge_table, run_starts, to_histories
from landmarkflow.data.layouts.endpoints import declared_endpoints
from landmarkflow.data.layouts.reading import READERS, suggesting_a_layout
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.layouts.visits import count_ambiguous
from landmarkflow.data.subjects import holder, number_subjects, read_clusters, row_per_subject
from landmarkflow.data.table import Table
from landmarkflow.data.times import NOISE, merge_close
from landmarkflow.errors import Problems, UserError
from landmarkflow.storable import storable
from landmarkflow.study.formula import SINCE_VISIT
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Data, Endpoints, Wide
from landmarkflow.study.targets import Target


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
    external: bool = False

    @property
    def clustered(self) -> bool:
        return bool(self.cluster.max() + 1 < len(self.ids))

    def all_notes(self, targets: Sequence[Target]) -> dict[str, bool]:
        notes = dict(self.notes)
        for target in targets:
            if self.visits:
                count = count_ambiguous(self.visits, self.graph, target)
                note = f"Histories whose path between visits is ambiguous for {target.name}"
                notes[f"{note}: {count:,} of {len(self.ids):,}."] = False
        return notes

    def transition_counts(self) -> np.ndarray:
        edge = edge_table(self.graph)[self.histories.source, self.histories.destination]
        return np.bincount(edge[edge >= 0], minlength=len(self.graph.edges))


def ingest(
    data: Data,
    graph: StateGraph,
    time_unit: str,
    frames: Mapping[str, pd.DataFrame] | None = None,
    cluster: str | None = None,
    external: bool = False,
) -> Dataset:
    """`frames`, by path, stand in for files."""
    source, problems = data.histories, Problems()
    tables = _read_tables(data, frames or {})
    left_out: dict[str, bool] = {}
    if isinstance(source, Endpoints):
        tables[0], left_out = declared_endpoints(tables[0], source, graph)
    table, *others = tables
    index, subject = number_subjects(table)
    ids, clock = index.to_numpy(str), Clock.of(data, tables, index, time_unit)
    audit = Audit(source.path, ids)
    audit.notes |= left_out
    sources: list[CovariateRows] = []
    for other, declared in zip(others, data.covariates, strict=True):
        with problems.collect():
            sources += covariate_rows(other, declared, clock, audit)
    with problems.collect():
        times = dict(zip(source.time_columns, merge_close(clock.read(table, source.time_columns, True)), strict=True))
        with suggesting_a_layout(table, source):
            seen = READERS[source.layout](Rows(table, subject, times, graph, source.codes, audit, clock), source)
            histories = to_histories(seen, graph, audit)
        since = _since(source.since, histories, graph, tables, clock, audit)
    problems.raise_any()

    keys = (source.id, *source.outcome_columns)
    repeats = isinstance(source, Wide) and len(table) > len(ids)
    own_rows = CovariateRows(table, subject, seen.row_time, seen.row_order, source.max_age, keys, repeats=repeats)
    covariates, unusable = gather([own_rows, *sources], ids)
    if seen.visits and SINCE_VISIT in {*covariates, *unusable}:
        raise UserError(f"With `layout: visits`, '{SINCE_VISIT}' is computed from the history. Rename that column.")
    hashes = pd.util.hash_array(ids.astype(object), categorize=False)
    clusters = np.arange(len(ids))
    if cluster and external and not any(cluster in table for table in tables):
        audit.notes[f"There is no column '{cluster}', so these people are taken as independent."] = True
    elif cluster:
        clusters = read_clusters(cluster, tables, index)
        audit.notes[f"Clusters of {cluster}, where a blank is a cluster of one: {clusters.max() + 1:,}."] = False
    return Dataset(
        graph, ids, histories, since, covariates, unusable, audit.notes, hashes, clusters, seen.visits, external
    )


def _read_tables(data: Data, frames: Mapping[str, pd.DataFrame]) -> list[Table]:
    source, tables, problems = data.histories, [], Problems()
    with problems.collect():
        columns = [*source.time_columns, *source.state_columns]
        tables.append(Table.open(source, columns, frames.get(source.path)))
        with suggesting_a_layout(tables[0], source):
            tables[0].require([*columns, *source.factors])
    for extra in data.covariates:
        with problems.collect():
            tables.append(Table.open(extra, extra.key_columns, frames.get(extra.path)))
            tables[-1].require([*extra.key_columns, *([] if extra.name else extra.factors)])
    problems.raise_any()
    return tables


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
    clock: Clock,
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
        table = holder(declared, "since", tables)
        times = clock.read(table, [declared], ordered=True)[0]
        since = np.append(times, np.nan)[row_per_subject(table, declared, times, clock.ids)]
    late = since > entry + NOISE * np.abs(entry)
    audit.fault("a first state entered after study entry", np.flatnonzero(late), "Correct `since`.")
    audit.raise_any()
    return since
