"""Calibration of each outcome: do the events happen as often as predicted?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.design import natural_spline
from landmarkflow.evaluation.cells import KEYS, Binary
from landmarkflow.evaluation.inference import informative
from landmarkflow.models.base import Row
from landmarkflow.models.clusters import effective_size, standard_errors
from landmarkflow.models.normal import Z95, wilson
from landmarkflow.models.ridge import Penalty, maximise
from landmarkflow.models.scaling import standardise
from landmarkflow.study.limits import SMALLEST_GROUP

COLUMNS = {
    "calibration": [*KEYS, "metric", "estimate", "lower", "upper"],
    "calibration_groups": [*KEYS, "group", "subjects", "predicted", "observed", "lower", "upper"],
    "calibration_curves": [*KEYS, "predicted", "observed"],
    "prediction_summary": [*KEYS, "observed", "mean", "p10", "p90"],
}
RECALIBRATION_COLUMNS = [*KEYS, "update", "parameter", "estimate", "lower", "upper"]
_BINS = 500  # fine enough to move a slope by about 1e-4, and makes the fits' cost independent of size
_SMALLEST = 1e-6  # a logit needs a probability strictly inside (0, 1)
_CURVE_POINTS = 20
_FEWEST_EVENTS = 5  # for a slope or a curve


@dataclass(frozen=True)
class Bins:
    """Subjects with nearly equal predictions, in rising order."""

    cell: Binary
    place: np.ndarray | None  # each subject's bin, if they are clustered
    subjects: np.ndarray
    weight: np.ndarray
    predicted: np.ndarray  # weighted means
    logit: np.ndarray
    observed: np.ndarray
    squares: np.ndarray  # (non-event or event, bin) sums of squared weights

    @classmethod
    def of(cls, cell: Binary) -> "Bins":
        inside, weights = np.clip(cell.probability, _SMALLEST, 1 - _SMALLEST), cell.weights
        logit = np.log(inside / (1 - inside))
        index = ((logit - logit.min()) * ((_BINS - 0.5) / max(np.ptp(logit), 1e-6))).astype(np.intp)
        split = index + _BINS * cell.event
        mass, squares = (np.bincount(split, w, 2 * _BINS).reshape(2, -1) for w in (weights, weights * weights))
        used = np.flatnonzero(mass.any(0))
        weight, place = mass.sum(0)[used], None if cell.cluster is None else np.searchsorted(used, index)
        predicted, mean_logit = (np.bincount(index, weights * v)[used] / weight for v in (cell.probability, logit))
        subjects = np.bincount(index)[used]
        return cls(cell, place, subjects, weight, predicted, mean_logit, mass[1, used] / weight, squares[:, used])

    @property
    def enough_events(self) -> bool:
        return self.rarer >= _FEWEST_EVENTS

    @property
    def rarer(self) -> int:
        """How many had the event, or did not if they are fewer."""
        events = int(np.count_nonzero(self.cell.event))
        return min(events, len(self.cell.event) - events)

    def errors(self, factors: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Of the sums of weighted residuals times each row of `factors` (row, bin)."""
        if self.place is None:
            return np.sqrt(factors**2 @ (self.squares[0] * fitted**2 + self.squares[1] * (1 - fitted) ** 2))
        residuals = self.cell.weights * (self.cell.event - fitted[self.place])
        return standard_errors(factors[:, self.place] * residuals, self.cell.cluster)


@dataclass(frozen=True)
class _Logistic:
    bins: Bins
    fitted: np.ndarray  # (bin,)
    coefficients: np.ndarray  # the intercept, then the slopes
    influence: np.ndarray  # (coefficient, bin) per unit of residual

    def row(self, coefficient: int) -> Row:
        """With a sandwich interval."""
        value, reach = (
            self.coefficients[coefficient],
            Z95 * self.bins.errors(self.influence[[coefficient]], self.fitted)[0],
        )
        return {"estimate": value, "lower": value - reach, "upper": value + reach}


def _logistic(bins: Bins, basis: np.ndarray, penalty: Penalty, offset: np.ndarray | float = 0.0) -> _Logistic | None:
    """On `basis` (column, bin)."""
    scaling, x = standardise(basis, bins.weight, (), jointly=True)

    def derivatives(params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        linear = params @ x + offset
        log_total = np.logaddexp(0, linear)
        fitted = np.exp(linear - log_total)
        value = bins.weight @ (bins.observed * linear - log_total)
        return value, x @ (bins.weight * (bins.observed - fitted)), (x * (bins.weight * fitted * (1 - fitted))) @ x.T

    mean = bins.observed @ bins.weight / bins.weight.sum()
    start, ridge = np.zeros(len(x)), np.diag(np.arange(len(x)) > 0)
    start[0] = np.log(mean / (1 - mean)) - np.mean(offset)
    if (len(basis) and len(x) < 2) or (optimum := maximise(derivatives, start, ridge, penalty)) is None:
        return None
    to_raw = np.zeros((1 + len(basis), len(x)))
    to_raw[0], to_raw[1:, 1:] = [1, *(-scaling.centre @ scaling.rotation)], scaling.rotation
    influence = to_raw @ np.linalg.solve(derivatives(optimum[0])[2] + optimum[1] * ridge, x)
    return _Logistic(bins, np.exp(-np.logaddexp(0, -optimum[0] @ x - offset)), to_raw @ optimum[0], influence)


def _groups(bins: Bins) -> Iterator[Row]:
    """Up to ten risk groups of about equal size, with Wilson intervals on the effective sample size."""
    total, cell = bins.subjects.sum(), bins.cell
    group = ((np.cumsum(bins.subjects) - bins.subjects / 2) / total * np.clip(total // 50, 1, 10)).astype(int)
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    columns = [bins.subjects, *(bins.weight * part for part in (1, bins.predicted, bins.observed)), bins.squares.sum(0)]
    subjects, weight, predicted, observed, squares = np.add.reduceat(columns, starts, 1)
    shares, sizes = np.minimum(observed / weight, 1), weight**2 / squares
    if cell.cluster is not None:
        members = (group[bins.place] == number for number in group[starts])
        sizes = np.array([effective_size(cell.weights[who], cell.event[who], cell.cluster[who]) for who in members])
    table = np.array([subjects, predicted / weight, shares, *wilson(shares, sizes)])
    for number, row in enumerate(table.T.tolist(), 1):
        yield {"group": number} | dict(zip(["subjects", "predicted", "observed", "lower", "upper"], row, strict=True))


def calibrate(cell: Binary, graded: bool = True) -> Iterator[tuple[str, Row]]:
    """Rows with the name of their table. `graded` is false for predictions that differ only between folds."""
    bins = Bins.of(cell)
    observed, expected, total = bins.weight @ bins.observed, bins.weight @ bins.predicted, bins.weight.sum()
    rank = np.cumsum(bins.weight) / total
    low, high = bins.predicted[np.searchsorted(rank, [0.1, 0.9])]
    yield "prediction_summary", {"observed": observed / total, "mean": expected / total, "p10": low, "p90": high}
    if expected > 0:
        ratio = observed / expected
        spread = bins.errors(np.ones((1, len(rank))), ratio * bins.predicted)[0]
        error = informative(spread / observed if observed else np.nan)
        bounds = {"lower": ratio * np.exp(-Z95 * error), "upper": ratio * np.exp(Z95 * error)}
        yield "calibration", {"metric": "observed_expected", "estimate": ratio} | bounds
    if not graded:
        return
    yield from (("calibration_groups", row) for row in _groups(bins) if row["subjects"] >= SMALLEST_GROUP)
    if not bins.enough_events:
        return
    if line := _logistic(bins, bins.logit[None], "none"):
        yield "calibration", {"metric": "slope"} | line.row(1)
    shares = [0.05, 0.35, 0.65, 0.95] if bins.rarer >= 50 else [0.1, 0.5, 0.9]
    knots = np.unique(bins.logit[np.searchsorted(rank, shares)])
    if smooth := _logistic(bins, natural_spline(bins.logit, knots), 0.01):
        yield "calibration", {"metric": "ici", "estimate": np.abs(smooth.fitted - bins.predicted) @ bins.weight / total}
        low, high = bins.predicted[np.searchsorted(rank, [0.01, 0.99])]
        points = np.linspace(low, high, _CURVE_POINTS)
        heights = np.interp(points, bins.predicted, smooth.fitted)
        for point, height in zip(points.tolist(), heights.tolist(), strict=True):
            yield "calibration_curves", {"predicted": point, "observed": height}


def recalibrate(cell: Binary, graded: bool) -> Iterator[Row]:
    """The a, or the a and b, for which a + b logit(p) fits these people (Cox 1958)."""
    if not (bins := Bins.of(cell)).enough_events:
        return
    if shifted := _logistic(bins, np.empty((0, len(bins.logit))), "none", bins.logit):
        yield {"update": "intercept only", "parameter": "intercept"} | shifted.row(0)
    if graded and (line := _logistic(bins, bins.logit[None], "none")):
        for place, parameter in enumerate(["intercept", "slope"]):
            yield {"update": "intercept and slope", "parameter": parameter} | line.row(place)
