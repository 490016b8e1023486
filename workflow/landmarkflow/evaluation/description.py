"""Who the cohort is: its flow, its transitions and its covariates."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.histories import edge_table
from landmarkflow.study.graph import StateGraph

BASELINE_COLUMNS = ["landmark", "origin", "variable", "level", "subjects", "share", "median", "q1", "q3"]


def flow_table(
    graph: StateGraph, role: str, landmark: float, origin: np.ndarray, exclusions: Mapping[str, int]
) -> pd.DataFrame:
    counts = np.bincount(origin, minlength=len(graph.states))
    rows = [("included", graph.states[state], "", counts[state]) for state in graph.transient]
    rows += [("excluded", "", reason, count) for reason, count in exclusions.items()]
    columns = ["cohort", "landmark", "status", "origin", "reason", "subjects"]
    return pd.DataFrame([(role, landmark, *row) for row in rows], columns=columns)


def transition_table(graph: StateGraph, counts: np.ndarray, landmark: float = np.nan) -> pd.DataFrame:
    rows = [(landmark, graph.states[a], graph.states[b], n) for (a, b), n in zip(graph.edges, counts, strict=True)]
    return pd.DataFrame(rows, columns=["landmark", "from", "to", "transitions"])


def window_transitions(cohort: Cohort) -> pd.DataFrame:
    edge = edge_table(cohort.graph)[cohort.paths.source, cohort.paths.destination]
    return transition_table(
        cohort.graph, np.bincount(edge[edge >= 0], minlength=len(cohort.graph.edges)), cohort.landmark
    )


def baseline_table(cohort: Cohort, variables: Sequence[str]) -> pd.DataFrame:
    rows = []
    groups = {cohort.graph.states[origin]: members for origin, members in cohort.members.items()}
    for origin, members in (groups | {"all": slice(None)} if groups else {}).items():
        for name in variables:
            column = cohort.people[name].take(members)
            known, size = column.values[~np.isnan(column.values)], len(column.values)
            counts = {"missing": size - len(known)}
            if column.levels is not None:
                counts = dict(zip(column.levels, np.bincount(known.astype(int)), strict=False)) | counts
            elif len(known):
                rows.append(
                    (cohort.landmark, origin, name, "", len(known), np.nan, *np.quantile(known, [0.5, 0.25, 0.75]))
                )
            rows += [
                (cohort.landmark, origin, name, level, n, n / size, *[np.nan] * 3) for level, n in counts.items() if n
            ]
    return pd.DataFrame(rows, columns=BASELINE_COLUMNS)
