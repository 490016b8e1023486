"""Hazards of the edges of a graph, on the landmark's clock or on the time since entering the state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import Cohort, Paths
from landmarkflow.data.histories import run_starts
from landmarkflow.data.times import merge_close
from landmarkflow.models.partial_likelihood import CoxEstimate, Spells, product_limit_scale
from landmarkflow.models.ridge import Regression
from landmarkflow.storable import storable
from landmarkflow.study.graph import StateGraph


@storable
@dataclass(frozen=True)
class Hazard:
    regression: Regression | None  # None when the fit does not exist
    events: float
    ticks: np.ndarray  # (event time,) orders the jumps of different edges
    times: np.ndarray
    jumps: np.ndarray  # Breslow's, at the centre of the covariates
    scaled: np.ndarray  # the same as product-limit steps: exp(-risk * scaled) stay


@dataclass(frozen=True)
class Timeline:
    """The rows at risk of each edge, and the time of each tick."""

    spells: list[Spells]
    stays: list[np.ndarray]  # the stay behind each row
    clock: np.ndarray


def timeline(graph: StateGraph, paths: Paths, clock: np.ndarray) -> Timeline:
    by_stop = np.argsort(paths.stop, kind="stable")  # so that sums over risk sets run through memory in order
    in_state = {state: by_stop[paths.source[by_stop] == state] for state in graph.transient}
    stays = {state: paths.take(rows) for state, rows in in_state.items()}
    spells = [
        Spells(stays[a].subject, stays[a].start, stays[a].stop, stays[a].destination == b) for a, b in graph.edges
    ]
    return Timeline(spells, [in_state[source] for source, _ in graph.edges], clock)


def forward_timeline(cohort: Cohort) -> Timeline:
    return cohort.remember("forward", lambda: timeline(cohort.graph, cohort.paths, cohort.clock))


def entry_times(cohort: Cohort) -> np.ndarray:
    """When each stay began, counted from the landmark."""
    paths = cohort.paths
    sojourn = cohort.people["sojourn"].values[paths.subject]
    return np.where(run_starts(paths.subject), -sojourn, cohort.clock[paths.start])


def reset_timeline(cohort: Cohort) -> Timeline:
    """A stay under way at the landmark enters late, at its sojourn. Tick 0 is just before duration 0."""

    def build() -> Timeline:
        paths, entered = cohort.paths, entry_times(cohort)
        ends = np.minimum(cohort.clock[paths.stop], cohort.window) - entered
        durations, ticks = np.unique(merge_close(np.stack([np.maximum(-entered, 0), ends])), return_inverse=True)
        start, stop = ticks.reshape(2, -1) + 1
        start = np.where(run_starts(paths.subject), np.minimum(start, stop - 1), 0)
        stop = np.where(paths.start == paths.stop, start, stop)  # censored on arrival: never at risk
        reset = Paths(paths.subject, start, stop, paths.source, paths.destination)
        return timeline(cohort.graph, reset, np.concatenate([[0.0], durations]))

    return cohort.remember("reset", build)


def to_hazards(graph: StateGraph, estimates: Sequence[CoxEstimate], clock: np.ndarray) -> tuple[Hazard, ...]:
    hazards = {}
    for state in graph.transient:
        leaving = np.zeros(len(clock))  # the share of those at risk who leave, by whichever edge
        for edge in graph.edges_from(state):
            leaving[estimates[edge].ticks] += estimates[edge].events / estimates[edge].at_risk
        for edge in graph.edges_from(state):
            found = estimates[edge]
            scaled = found.jumps * product_limit_scale(leaving[found.ticks])
            events = float(found.events.sum())
            hazards[edge] = Hazard(found.regression, events, found.ticks, clock[found.ticks], found.jumps, scaled)
    return tuple(hazards[edge] for edge in range(len(graph.edges)))
