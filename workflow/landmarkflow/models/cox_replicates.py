"""A Cox regression refitted to many replicates at once. It keeps the whole sample's risk sets and competing rates."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from landmarkflow.models.cox_regression import CoxProblem
from landmarkflow.models.partial_likelihood import CERTAIN, product_limit_scale
from landmarkflow.models.ridge import Regression
from landmarkflow.models.together import maximise_together

_ALL_BUT_CERTAIN = 1e3  # stands for `CERTAIN`
_LARGEST_LOG_RISK = 12.0  # about the mean; running sums then keep five digits


@dataclass(frozen=True)
class Refits:
    regression: Regression  # with an equation for each replicate
    ticks: np.ndarray
    jumps: np.ndarray  # (event time, replicate), as `CoxEstimate` has them
    scaled: np.ndarray


def summable(scaled: np.ndarray) -> np.ndarray:
    """With the jumps that nobody survives brought down in proportion, so that running sums keep the others."""
    return np.where(scaled > CERTAIN**0.5, scaled * (_ALL_BUT_CERTAIN / CERTAIN), scaled)


class _Replicated:
    def __init__(self, problem: CoxProblem, counts: np.ndarray) -> None:
        sets = self.sets = problem.sets
        self.likelihood = problem.likelihood
        self.weights = counts[sets.subject] * sets.weights[:, None]
        rows, shape = np.arange(len(sets.rows)), (len(sets.ticks) + 1, len(sets.rows))

        def by_time(places: np.ndarray, values: np.ndarray | float) -> sparse.csr_array:
            return sparse.csr_array((np.broadcast_to(values, len(rows)), (places, rows)), shape)

        self.changes = by_time(sets.last, 1.0) - by_time(sets.first, 1.0)
        self.moved = (sets.event_weights > 0) * 1.0
        self.events = (by_time(sets.final, self.moved) @ self.weights)[:-1]
        self.leaving = (by_time(sets.final, sets.exits * 1.0) @ self.weights)[:-1]
        self.at_risk = self.totals(self.weights) + sets.grouped[:, None] * self.leaving

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Over those who are at risk throughout each event time."""
        return np.cumsum((self.changes @ values)[:0:-1], axis=0)[::-1].clip(1e-300)

    def baseline(self, params: np.ndarray, chosen: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The jumps; and by row, the weighted risks and the moves less what a leaver's own time explains."""
        sets, likelihood, weights, events = self.sets, self.likelihood, self.weights[:, chosen], self.events[:, chosen]
        assert likelihood
        relative = np.exp(np.clip(likelihood.x.T @ params, -_LARGEST_LOG_RISK, _LARGEST_LOG_RISK))
        risk, observed = weights * relative, weights * self.moved[:, None]
        staying = self.totals(risk)
        jumps = events / np.maximum(staying, 1e-100)
        if len(sets.leavers):
            given = relative[sets.leavers], staying[sets.grouped], weights[sets.leavers], events[sets.grouped]
            jumps[sets.grouped], _, explained, _ = likelihood.solve_grouped(*given, within=1e-5)
            observed[sets.leavers] -= explained
        return np.minimum(jumps, 1e4 * _ALL_BUT_CERTAIN), risk, observed

    def scores(self, params: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        sets, (jumps, risk, observed) = self.sets, self.baseline(params, chosen)
        assert self.likelihood
        running = np.zeros((len(jumps) + 1, len(chosen)))
        np.cumsum(jumps * sets.informative[:, None], axis=0, out=running[1:])
        expected = risk * (self.changes.T @ running)
        return (self.likelihood.x * sets.informative[sets.final]) @ observed - self.likelihood.x @ expected


def refit_cox(problem: CoxProblem, whole: Regression, counts: np.ndarray) -> Refits:
    """`problem` has been solved, giving `whole`. `counts` are (subject, replicate)."""
    replicated, likelihood, count = _Replicated(problem, counts), problem.likelihood, counts.shape[1]
    scale = product_limit_scale(np.minimum(replicated.leaving / replicated.at_risk, 1)) + 1e-300
    slopes, jumps = np.zeros((len(whole.slopes), count)), replicated.events / replicated.at_risk
    if likelihood and problem.params is not None:
        information, pull = likelihood.derivatives(problem.params)[2], whole.strength * np.eye(len(problem.params))
        params = maximise_together(replicated.scores, problem.params, information, pull, count)
        slopes, fitted = problem.scaling.rotation @ params, replicated.baseline(np.nan_to_num(params), slice(None))[0]
        fitted *= np.exp(np.nan_to_num((whole.centre - problem.scaling.centre) @ slopes))
        jumps = np.where(problem.sets.grouped[:, None], fitted / scale, fitted)
    regression = replace(whole, intercepts=np.zeros(count), slopes=slopes)
    return Refits(regression, problem.sets.ticks, jumps, summable(jumps * scale))
