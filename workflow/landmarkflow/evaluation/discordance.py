"""Histories on which "first exit to j" and "in j at the horizon" disagree."""

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import UNKNOWN, Cohort
from landmarkflow.evaluation.outcomes import assess_follow_up
from landmarkflow.models.base import Horizons
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets import derive
from landmarkflow.study.targets.first_exit import FIRST_EXIT
from landmarkflow.study.targets.occupation import OCCUPATION
from landmarkflow.study.targets.traversal import Traversal

KINDS = ["neither", "first_exit_only", "occupation_only", "both"]
COLUMNS = ["landmark", "origin", "destination", "horizon", *KINDS, "unresolved"]
COLUMNS += [*(f"share_{kind}" for kind in KINDS), "p_first_exit", "p_occupation", "gap", "same_event_as"]


def same_events(graph: StateGraph, edge: int) -> list[str]:
    """The targets whose event for this edge the graph makes identical to first exit along it."""
    source, destination = graph.edges[edge]
    others = [state for state in graph.destinations(source) if state != destination]
    after_other_exit = {state for other in others for state in graph.reachable(other)}
    same = []
    if destination in graph.absorbing and destination not in after_other_exit:
        same.append(OCCUPATION.name)
    if source not in after_other_exit:
        same.append(Traversal(graph.states[source], graph.states[destination]).name)
    return same


def discordance(cohort: Cohort, censoring: CensoringModel, horizons: Horizons) -> pd.DataFrame:
    """Both events are known once the state at the horizon is, so its weights serve for all four kinds."""
    graph, rows = cohort.graph, []
    follow_up = assess_follow_up(cohort, OCCUPATION, horizons)
    for origin in () if cohort.visits else cohort.sizeable:  # visits do not show a first exit
        occupation, first_exit = derive(graph, OCCUPATION, origin), derive(graph, FIRST_EXIT, origin)
        weights = censoring.weights(cohort, occupation, horizons) * follow_up.covers(origin, horizons)[:, None]
        for edge in graph.edges_from(origin):
            destination = graph.edges[edge][1]
            for horizon, weight in zip(horizons, weights, strict=True):
                state = cohort.state_at(occupation, horizon)
                kind = (cohort.state_at(first_exit, horizon) == destination) + 2 * (state == destination)
                counts = np.bincount(np.where(state == UNKNOWN, 4, kind), minlength=5)
                shares = np.bincount(kind, weight, 4) / (weight.sum() or np.nan)
                exited, there = shares[1] + shares[3], shares[2] + shares[3]
                keys = (cohort.landmark, graph.states[origin], graph.states[destination], horizon)
                rows.append(
                    (*keys, *counts, *shares, exited, there, exited - there, ", ".join(same_events(graph, edge)))
                )
    return pd.DataFrame(rows, columns=COLUMNS)
