"""Calibration of each outcome: do the events happen as often as predicted?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.design import natural_spline
from landmarkflow.evaluation.inference import informative
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import APPARENT, ByOrigin, Predictions
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Row
from landmarkflow.models.normal import Z95, wilson
from landmarkflow.models.ridge import Penalty, maximise
from landmarkflow.models.scaling import standardise
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import derive

_KEYS = ["model", "evaluation", "target", "landmark", "origin", "horizon", "outcome"]
COLUMNS = {
    "calibration": [*_KEYS, "metric", "estimate", "lower", "upper"],
    "calibration_groups": [*_KEYS, "group", "subjects", "predicted", "observed", "lower", "upper"],
    "calibration_curves": [*_KEYS, "predicted", "observed"],
    "prediction_summary": [*_KEYS, "observed", "mean", "p10", "p90"],
}
_BINS = 500  # fine enough to move a slope by about 1e-4, and makes the fits' cost independent of size
_SMALLEST = 1e-6  # a logit needs a probability strictly inside (0, 1)
_CURVE_POINTS = 20
_FEWEST_EVENTS = 5  # for a slope or a curve


@dataclass(frozen=True)
class Bins:
    """Subjects with nearly equal predictions, in rising order."""

    subjects: np.ndarray
    weight: np.ndarray
    predicted: np.ndarray  # weighted means
    logit: np.ndarray
    observed: np.ndarray
    squares: np.ndarray  # (non-event or event, bin) sums of squared weights

    def residual_squares(self, fitted: np.ndarray) -> np.ndarray:
        return self.squares[0] * fitted**2 + self.squares[1] * (1 - fitted) ** 2


def _bin(probability: np.ndarray, event: np.ndarray, weights: np.ndarray) -> Bins:
    inside = np.clip(probability, _SMALLEST, 1 - _SMALLEST)
    logit = np.log(inside / (1 - inside))
    index = ((logit - logit.min()) * ((_BINS - 0.5) / max(np.ptp(logit), 1e-6))).astype(np.intp)
    split = index + _BINS * event
    mass, squares = (np.bincount(split, w, 2 * _BINS).reshape(2, -1) for w in (weights, weights * weights))
    used = np.flatnonzero(mass.any(0))
    weight = mass.sum(0)[used]
    predicted, mean_logit = (np.bincount(index, weights * v)[used] / weight for v in (probability, logit))
    return Bins(np.bincount(index)[used], weight, predicted, mean_logit, mass[1, used] / weight, squares[:, used])


def _logistic(bins: Bins, basis: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Fitted frequencies, and the slopes on `basis` (column, bin) with their sandwich standard errors."""
    scaling, x = standardise(basis, bins.weight, (), jointly=True)

    def derivatives(params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        linear = params @ x
        log_total = np.logaddexp(0, linear)
        fitted = np.exp(linear - log_total)
        information = (x * (bins.weight * fitted * (1 - fitted))) @ x.T
        return (
            bins.weight @ (bins.observed * linear - log_total),
            x @ (bins.weight * (bins.observed - fitted)),
            information,
        )

    mean, start, ridge = (
        np.average(bins.observed, weights=bins.weight),
        np.zeros(len(x)),
        np.diag(np.arange(len(x)) > 0),
    )
    start[0] = np.log(mean / (1 - mean))
    if len(x) < 2 or (optimum := maximise(derivatives, start, ridge, penalty)) is None:
        return None
    fitted = np.exp(-np.logaddexp(0, -optimum[0] @ x))
    influence = scaling.rotation @ np.linalg.solve(derivatives(optimum[0])[2] + optimum[1] * ridge, x)[1:]
    return fitted, scaling.rotation @ optimum[0][1:], np.sqrt(influence**2 @ bins.residual_squares(fitted))


def _groups(bins: Bins) -> Iterator[Row]:
    """Up to ten risk groups of about equal size, with Wilson intervals on the effective sample size."""
    total = bins.subjects.sum()
    group = ((np.cumsum(bins.subjects) - bins.subjects / 2) / total * np.clip(total // 50, 1, 10)).astype(int)
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    columns = [
        bins.subjects,
        bins.weight,
        bins.weight * bins.predicted,
        bins.weight * bins.observed,
        bins.squares.sum(0),
    ]
    for number, (subjects, weight, predicted, observed, squares) in enumerate(
        np.add.reduceat(columns, starts, 1).T.tolist(), 1
    ):
        share = min(observed / weight, 1)
        lower, upper = wilson(share, weight**2 / squares)
        keys = {"group": number, "subjects": subjects, "predicted": predicted / weight, "observed": share}
        yield keys | {"lower": lower, "upper": upper}


def calibrate(
    probability: np.ndarray, event: np.ndarray, weights: np.ndarray, graded: bool = True
) -> Iterator[tuple[str, Row]]:
    """Rows with the name of their table. `graded` is false for predictions that differ only between folds."""
    bins = _bin(probability, event, weights)
    observed, expected = bins.weight @ bins.observed, bins.weight @ bins.predicted
    rank = np.cumsum(bins.weight) / bins.weight.sum()
    summary = [
        observed / bins.weight.sum(),
        expected / bins.weight.sum(),
        *bins.predicted[np.searchsorted(rank, [0.1, 0.9])],
    ]
    yield "prediction_summary", dict(zip(["observed", "mean", "p10", "p90"], summary, strict=True))
    if expected > 0:
        ratio = observed / expected
        error = np.sqrt(bins.residual_squares(ratio * bins.predicted).sum()) / observed if observed else np.nan
        error = informative(error)
        bounds = {"lower": ratio * np.exp(-Z95 * error), "upper": ratio * np.exp(Z95 * error)}
        yield "calibration", {"metric": "observed_expected", "estimate": ratio} | bounds
    if not graded:
        return
    yield from (("calibration_groups", row) for row in _groups(bins) if row["subjects"] >= SMALLEST_GROUP)
    events = np.count_nonzero(event)
    if min(events, len(event) - events) < _FEWEST_EVENTS:
        return
    if line := _logistic(bins, bins.logit[None], "none"):
        slope, error = line[1][0], line[2][0]
        yield (
            "calibration",
            {"metric": "slope", "estimate": slope, "lower": slope - Z95 * error, "upper": slope + Z95 * error},
        )
    shares = [0.05, 0.35, 0.65, 0.95] if min(events, len(event) - events) >= 50 else [0.1, 0.5, 0.9]
    knots = np.unique(bins.logit[np.searchsorted(rank, shares)])
    if smooth := _logistic(bins, natural_spline(bins.logit, knots), 0.01):
        distance = np.average(np.abs(smooth[0] - bins.predicted), weights=bins.weight)
        yield "calibration", {"metric": "ici", "estimate": distance}
        low, high = bins.predicted[np.searchsorted(rank, [0.01, 0.99])]
        points = np.linspace(low, high, _CURVE_POINTS)
        for point, height in zip(points.tolist(), np.interp(points, bins.predicted, smooth[0]).tolist(), strict=True):
            yield "calibration_curves", {"predicted": point, "observed": height}


def _cells(
    graph: StateGraph, by_origin: ByOrigin, outcomes: Outcomes, at: int
) -> Iterator[tuple[str, str, np.ndarray, np.ndarray, np.ndarray]]:
    """Origin, outcome, probabilities, events and weights. In `all`, those who cannot have an outcome count with 0."""
    possible: dict[int, dict[str, tuple[np.ndarray, np.ndarray]]] = {}
    weights = {}
    for origin, values in by_origin.items():
        process = derive(graph, outcomes.target, origin)
        if (usable := (outcomes.weights[origin][at] > 0) & ~np.isnan(values[0, at, 0])).any():
            labels, weights[origin] = outcomes.labels[origin][at][usable], outcomes.weights[origin][at][usable]
            possible[origin] = {
                process.outcomes[outcome]: (values[0, at, outcome][usable], labels == outcome)
                for outcome in process.possible_outcomes
            }
    for group, origins in ({graph.states[origin]: [origin] for origin in possible} | {ALL: list(possible)}).items():
        if sum(len(weights[origin]) for origin in origins) < SMALLEST_GROUP:
            continue
        for name in dict.fromkeys(name for origin in origins for name in possible[origin]):
            pieces = [possible[o].get(name, (0 * weights[o], weights[o] < 0)) for o in origins]
            probability, event = (np.concatenate(column) for column in zip(*pieces, strict=True))
            yield group, name, probability, event, np.concatenate([weights[origin] for origin in origins])


def calibrate_landmark(
    graph: StateGraph, predictions: Mapping[str, Predictions], outcomes: Outcomes
) -> dict[str, pd.DataFrame]:
    """On held-out or external predictions (the first repeat's), or apparent ones where there are no others."""
    tables: dict[str, list[Row]] = {name: [] for name in COLUMNS}
    for model, predicted in predictions.items():
        for evaluation, by_origin in predicted.values.items():
            if evaluation == APPARENT and len(predicted.values) > 1:
                continue
            for at, horizon in enumerate(outcomes.horizons):
                for group, name, probability, event, weights in _cells(graph, by_origin, outcomes, at):
                    cell = (model, evaluation, outcomes.target.name, outcomes.landmark, group, horizon, name)
                    keys = dict(zip(_KEYS, cell, strict=True))
                    for table, row in calibrate(probability, event, weights, bool(predicted.estimand.information)):
                        tables[table].append(keys | row)
    return {name: pd.DataFrame(rows, columns=COLUMNS[name]) for name, rows in tables.items()}
