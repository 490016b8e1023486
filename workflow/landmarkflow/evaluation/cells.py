"""One outcome's predictions beside what happened, for the analyses that take outcomes one at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import APPARENT, ByOrigin, Predictions
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Row
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import derive

KEYS = ["model", "evaluation", "target", "landmark", "origin", "horizon", "outcome"]


@dataclass(frozen=True)
class Binary:
    """By subject with a known outcome."""

    probability: np.ndarray
    event: np.ndarray
    weights: np.ndarray
    cluster: np.ndarray | None = None


def binary_cells(
    graph: StateGraph, predictions: Mapping[str, Predictions], outcomes: Outcomes
) -> Iterator[tuple[Row, Binary]]:
    """Of held-out or external predictions (the first repeat's), or apparent ones where there are no others."""
    for model, predicted in predictions.items():
        for evaluation, by_origin in predicted.values.items():
            if evaluation == APPARENT and len(predicted.values) > 1:
                continue
            for at, horizon in enumerate(outcomes.horizons):
                for origin, outcome, cell in _at_horizon(graph, by_origin, outcomes, at):
                    keys = (model, evaluation, outcomes.target.name, outcomes.landmark, origin, horizon, outcome)
                    yield dict(zip(KEYS, keys, strict=True)), cell


def _at_horizon(
    graph: StateGraph, by_origin: ByOrigin, outcomes: Outcomes, at: int
) -> Iterator[tuple[str, str, Binary]]:
    """In origin `all`, those who cannot have an outcome count with 0."""
    possible: dict[int, dict[str, tuple[np.ndarray, np.ndarray]]] = {}
    usable = {}
    for origin, values in by_origin.items():
        process = derive(graph, outcomes.target, origin)
        if len(rows := np.flatnonzero((outcomes.weights[origin][at] > 0) & ~np.isnan(values[0, at, 0]))):
            labels, usable[origin] = outcomes.labels[origin][at][rows], rows
            possible[origin] = {
                process.outcomes[outcome]: (values[0, at, outcome][rows], labels == outcome)
                for outcome in process.possible_outcomes
            }
    for group, origins in ({graph.states[origin]: [origin] for origin in possible} | {ALL: list(possible)}).items():
        if sum(len(usable[origin]) for origin in origins) < SMALLEST_GROUP:
            continue
        weights = np.concatenate([outcomes.weights[o][at][usable[o]] for o in origins])
        cluster = np.concatenate([outcomes.clusters[o][usable[o]] for o in origins]) if outcomes.clusters else None
        for name in dict.fromkeys(name for origin in origins for name in possible[origin]):
            pieces = [possible[o].get(name, (np.zeros(len(usable[o])), usable[o] < 0)) for o in origins]
            probability, event = (np.concatenate(column) for column in zip(*pieces, strict=True))
            yield group, name, Binary(probability, event, weights, cluster)
