"""The weighted Cox partial likelihood (Breslow ties), on cumulative sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from landmarkflow.data.design import Block
from landmarkflow.models.ridge import Penalty, Regression, maximise
from landmarkflow.models.running_sums import RunningSums
from landmarkflow.models.scaling import standardise

_LARGEST_LOG_RISK = 300.0
_BAND = 14.0  # of log risk; sums within one band lose at most six digits
CERTAIN = 1e30  # scales a jump that nobody survives


@dataclass(frozen=True)
class Spells:
    """Rows at risk on (start, stop], in whole ticks."""

    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray

    def take(self, rows: np.ndarray) -> "Spells":
        return Spells(self.subject[rows], self.start[rows], self.stop[rows], self.event[rows])


class RiskSets:
    """The risk set at each event time. Rows that are in none, or have no weight, are left out."""

    def __init__(self, spells: Spells, subject_weights: np.ndarray) -> None:
        weights = subject_weights[spells.subject]
        events = np.bincount(spells.stop, weights * spells.event)
        rank = np.cumsum(events > 0, dtype=np.int32)
        first, last = rank[spells.start], rank[spells.stop]
        self.rows = np.flatnonzero((last > first) & (weights > 0))
        self.ticks = np.flatnonzero(events)
        self.events = events[self.ticks]
        self.subject, self.weights = spells.subject[self.rows], weights[self.rows]
        self.event_weights = self.weights * spells.event[self.rows]
        # A row is at risk at the event times first, ..., last - 1.
        self.first, self.last = first[self.rows], last[self.rows]
        self._changes: sparse.csc_array | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of one value per row over each risk set."""
        size = len(self.ticks) + 1
        changes = np.bincount(self.last, values, size) - np.bincount(self.first, values, size)
        return np.cumsum(changes[:0:-1])[::-1]

    def weighted_sums(self, log_risk: np.ndarray, risk: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Sums of risk * columns (row, column) over each risk set.

        Late entrants are added and then taken away again, which would swamp far smaller risks.
        So rows of very different risk are summed apart.
        """
        if np.ptp(log_risk) <= _BAND:
            return self._sums(risk, columns)
        band = (log_risk - log_risk.min()) // _BAND
        bands = (band == value for value in np.unique(band))
        return np.sum([self._sums(risk * b, columns) * (self.total(b) > 0)[:, None] for b in bands], axis=0)

    def _sums(self, risk: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._changes is None:
            count = len(self.rows)
            places = np.column_stack([self.first, self.last]).ravel()
            layout = (np.empty(2 * count), places, np.arange(0, 2 * count + 1, 2, dtype=np.int32))
            self._changes = sparse.csc_array(layout, shape=(len(self.ticks) + 1, count))
        np.negative(risk, out=self._changes.data[0::2])
        self._changes.data[1::2] = risk
        return np.cumsum((self._changes @ columns)[:0:-1], axis=0)[::-1]


class PartialLikelihood:
    def __init__(self, sets: RiskSets, standard: np.ndarray) -> None:
        """`standard` is (1 + column, row), its first row ones."""
        self.sets = sets
        self.x = standard[1:]
        self.by_row = np.ascontiguousarray(standard.T)
        self.observed = self.x @ sets.event_weights

    def moments(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's weighted risk, and at each event time the total risk and the mean of the columns."""
        log_risk = np.clip(params @ self.x, -_LARGEST_LOG_RISK, _LARGEST_LOG_RISK)
        risk = self.sets.weights * np.exp(log_risk)
        sums = self.sets.weighted_sums(log_risk, risk, self.by_row)
        return risk, sums[:, 0], sums[:, 1:] / sums[:, :1]

    def curvature(self, risk: np.ndarray, total: np.ndarray, means: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """The covariance of the columns within each risk set, summed with a positive weight per event time."""
        expected = risk * RunningSums(scale / total).between(self.sets.first, self.sets.last)
        return (self.x * expected) @ self.x.T - (means.T * scale) @ means

    def derivatives(self, params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        risk, total, means = self.moments(params)
        events = self.sets.events
        value = params @ self.observed - events @ np.log(total)
        return value, self.observed - events @ means, self.curvature(risk, total, means, events)


@dataclass(frozen=True)
class CoxEstimate:
    regression: Regression | None  # None when the fit does not exist
    ticks: np.ndarray  # (event time,)
    events: np.ndarray
    at_risk: np.ndarray
    jumps: np.ndarray  # of the cumulative hazard, at the centre of the covariates


def fit_cox(
    spells: Spells,
    weights: np.ndarray,
    x: np.ndarray,
    blocks: Sequence[Block],
    penalty: Penalty,
    like: Regression | None = None,
    with_errors: bool = False,
) -> CoxEstimate:
    """`weights` and `x` (column, subject) are by subject."""
    sets = RiskSets(spells, weights)
    at_risk = sets.total(sets.weights)
    if not len(x) or not len(sets.ticks):
        flat = Regression(np.zeros(len(x)), np.zeros(1), np.zeros((len(x), 1)), np.empty(0, int), 0.0)
        return CoxEstimate(flat, sets.ticks, sets.events, at_risk, sets.events / at_risk)
    scaling, standard = standardise(x.take(sets.subject, axis=1), sets.weights, blocks, penalty == "none")
    likelihood, ridge = PartialLikelihood(sets, standard), np.eye(len(scaling.kept))
    start = scaling.to_standard(like.slopes[:, 0]) if like else np.zeros(len(ridge))
    found = maximise(likelihood.derivatives, start, ridge, penalty, like)
    if found is None:
        return CoxEstimate(None, sets.ticks, sets.events, at_risk, np.zeros(len(at_risk)))
    params, strength = found
    risk, total, means = likelihood.moments(params)
    errors = None
    if with_errors:
        covariance = np.linalg.inv(likelihood.curvature(risk, total, means, sets.events) + strength * ridge)
        errors = np.sqrt(((scaling.rotation @ covariance) * scaling.rotation).sum(1))[:, None]
    slopes = (scaling.rotation @ params)[:, None]
    regression = Regression(scaling.centre, np.zeros(1), slopes, scaling.kept, strength, errors)
    return CoxEstimate(regression, sets.ticks, sets.events, at_risk, sets.events / total)


def relative_risk(regression: Regression, x: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(regression.linear(x)[0], -_LARGEST_LOG_RISK, _LARGEST_LOG_RISK))


def product_limit_scale(share: np.ndarray) -> np.ndarray:
    """The c for which (1 - f)^(a/f) = exp(-c a), where the share f of those at risk leaves."""
    everyone = share > 1 - 1e-12
    return np.where(everyone, CERTAIN, -np.log1p(-np.where(everyone, 0.5, share)) / share)
