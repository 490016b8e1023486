"""Who the cohort is: its flow, its transitions and its covariates."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column
from landmarkflow.data.histories import edge_table
from landmarkflow.data.selection import Selection
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP

BASELINE_COLUMNS = ["landmark", "origin", "variable", "level", "subjects", "share", "median", "q1", "q3"]


def flow_table(
    graph: StateGraph, role: str, landmark: float, origin: np.ndarray, exclusions: Mapping[str, int]
) -> pd.DataFrame:
    counts = np.bincount(origin, minlength=len(graph.states))
    rows = [("included", graph.states[state], "", counts[state]) for state in graph.transient]
    rows += [("excluded", "", reason, count) for reason, count in exclusions.items()]
    columns = ["cohort", "landmark", "status", "origin", "reason", "subjects"]
    return pd.DataFrame([(role, landmark, *row) for row in rows], columns=columns)


def missing_table(role: str, landmark: float, chosen: Selection) -> pd.DataFrame:
    counts = chosen.missing.items()
    rows = [(role, landmark, name, chosen.eligible, count, count / max(chosen.eligible, 1)) for name, count in counts]
    return pd.DataFrame(rows, columns=["cohort", "landmark", "variable", "subjects", "missing", "share"])


def notes_table(role: str, notes: Mapping[str, bool]) -> pd.DataFrame:
    return pd.DataFrame([(role, *note) for note in notes.items()], columns=["cohort", "note", "weakens"])


def transition_table(graph: StateGraph, counts: np.ndarray, landmark: float = np.nan) -> pd.DataFrame:
    rows = [(landmark, graph.states[a], graph.states[b], n) for (a, b), n in zip(graph.edges, counts, strict=True)]
    return pd.DataFrame(rows, columns=["landmark", "from", "to", "transitions"])


def window_transitions(cohort: Cohort) -> pd.DataFrame:
    edge = edge_table(cohort.graph)[cohort.observed.source, cohort.observed.destination]
    return transition_table(
        cohort.graph, np.bincount(edge[edge >= 0], minlength=len(cohort.graph.edges)), cohort.landmark
    )


def baseline_table(cohort: Cohort, variables: Sequence[str]) -> pd.DataFrame:
    rows = []
    groups = {cohort.graph.states[origin]: members for origin, members in cohort.sizeable.items()}
    hidden = len(cohort) - sum(members.stop - members.start for members in groups.values())
    for origin, members in (groups | {"all": slice(None)}).items():
        for name in variables:
            for level, subjects, *figures in _summaries(cohort.people[name].take(members)):
                # Everyone's counts, less the larger origins', would give away the levels of the few others.
                telling = origin == "all" and level and 0 < hidden < SMALLEST_GROUP
                if subjects >= SMALLEST_GROUP and not telling:
                    rows.append((cohort.landmark, origin, name, level, subjects, *figures))
    return pd.DataFrame(rows, columns=BASELINE_COLUMNS)


def _summaries(column: Column) -> Iterator[tuple]:
    """Level, subjects, share and quartiles."""
    known, size = column.values[~np.isnan(column.values)], len(column.values)
    counts = {"missing": size - len(known)}
    if column.levels is not None:
        counts = dict(zip(column.levels, np.bincount(known.astype(int)), strict=False)) | counts
    elif len(known):
        yield "", len(known), np.nan, *np.quantile(known, [0.5, 0.25, 0.75])
        if ((known == 0) | (known == 1)).all():
            counts = dict(zip("01", np.bincount(known.astype(int)), strict=False)) | counts
    yield from ((level, count, count / size, np.nan, np.nan, np.nan) for level, count in counts.items() if count)


def training_range(column: Column) -> tuple[float, float] | None:
    """Rounded outwards to two digits of its length, so that an end is nobody's own value. None for a factor."""
    if column.levels is not None:
        return None
    known = column.values[~np.isnan(column.values)]
    if len(known) < SMALLEST_GROUP:
        return np.nan, np.nan
    if not np.ptp(known):
        return known[0], known[0]
    step = 10 ** (np.floor(np.log10(np.ptp(known))) - 1)
    return np.floor(known.min() / step) * step, np.ceil(known.max() / step) * step
