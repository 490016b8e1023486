"""The weighted Cox likelihood of one edge, with its baseline jumps profiled out.

An ungrouped time gives Cox's (1972) term, with Breslow's rule for ties. At a grouped time, someone with the
rate a on this edge and A on all edges stays with chance exp(-A), and takes this edge with chance
(1 - exp(-A)) a/A. That is the product-limit step; for one edge it is Prentice and Gloeckler's (1978) model.
"""

from dataclasses import dataclass

import numpy as np

from landmarkflow.models.risk_sets import RiskSets
from landmarkflow.models.running_sums import RunningSums

LARGEST_LOG_RISK = 300.0
CERTAIN = 1e30  # scales a jump that nobody survives


@dataclass(frozen=True)
class Moments:
    """The likelihood's parts at one value of the slopes."""

    risk: np.ndarray  # (row,) times the row's weight
    jumps: np.ndarray  # (event time,) the baseline that maximises the likelihood
    sums: np.ndarray  # (event time, 1 + column) of rate * columns over those at risk throughout
    # For the leavers at grouped times: their log-likelihood beyond the log rate, and minus its derivatives in that.
    leaver_value: float
    leaver_slope: np.ndarray
    leaver_bend: np.ndarray


class PartialLikelihood:
    def __init__(self, sets: RiskSets, standard: np.ndarray) -> None:
        """`standard` is (1 + column, row), its first row ones."""
        self.sets = sets
        self.x = standard[1:]
        self.by_row = np.ascontiguousarray(standard.T)
        self.observed = self.x @ (sets.event_weights * sets.informative[sets.final])
        self.when = sets.final[sets.leavers]
        self._leavers = self.by_row[sets.leavers]
        self._firsts = np.searchsorted(self.when, np.flatnonzero(sets.grouped))
        # Each leaver's rate on the competing edges. Until those are fitted, it is the same for everyone.
        competing = (sets.leaving - sets.events) / sets.at_risk
        self.competing = competing[self.when] * product_limit_scale((sets.leaving / sets.at_risk)[self.when])

    def moments(self, params: np.ndarray) -> Moments:
        sets = self.sets
        log_risk = np.clip(params @ self.x, -LARGEST_LOG_RISK, LARGEST_LOG_RISK)
        relative = np.exp(log_risk)
        risk = sets.weights * relative
        sums = sets.weighted_sums(log_risk, risk, self.by_row)
        jumps = sets.events / sums[:, 0]
        value, slope, bend = 0.0, np.empty(0), np.empty(0)
        if len(sets.leavers):
            jumps[sets.grouped], value, slope, bend = self.solve_grouped(
                relative[sets.leavers], sums[sets.grouped, 0], sets.weights[sets.leavers], sets.events[sets.grouped]
            )
        return Moments(risk, jumps, sums * jumps[:, None], value, slope, bend)

    def solve_grouped(
        self, relative: np.ndarray, staying: np.ndarray, weights: np.ndarray, events: np.ndarray, within: float = 1e-11
    ) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """Solves expected = observed events for each jump. Newton's steps rise to the root from a start below it.

        The arguments are by leaver or by grouped time, and may have a further axis of replicates.
        """
        firsts, competing = self._firsts, self.competing.reshape(-1, *[1] * (weights.ndim - 1))
        sizes = np.diff(firsts, append=len(weights))
        jumps = events / (staying + np.add.reduceat(weights * relative, firsts) / 2 + 1e-300)
        for _ in range(60):
            rate = np.repeat(jumps, sizes, axis=0) * relative + 1e-300
            total = rate + competing
            share, capped = rate / total, np.minimum(total, 700)
            ratio = capped / np.expm1(capped)  # a leaver's expected time at risk is (1 - ratio) / total
            slope = weights * share * (1 - ratio)
            bend = slope * (1 - share) + weights * share**2 * ratio * (capped + ratio - 1)
            lacking = events - jumps * staying - np.add.reduceat(slope, firsts)
            unsolved = np.abs(lacking) > within * events + 1e-200
            if not unsolved.any():
                break
            jumps *= 1 + unsolved * lacking / (
                jumps * staying + np.add.reduceat(bend, firsts) + 1e-14 * events + 1e-200
            )
        return jumps, float(np.vdot(weights, np.log(-np.expm1(-total) / total))), slope, bend

    def score(self, at: Moments, scale: np.ndarray | None = None) -> np.ndarray:
        """Observed less expected columns, summed over event times, each times its `scale`."""
        sets, observed = self.sets, self.observed
        counted = sets.informative if scale is None else sets.informative * scale
        if scale is not None:
            observed = self.x @ (sets.event_weights * counted[sets.final])
        return observed - (counted @ at.sums + (at.leaver_slope * counted[self.when]) @ self._leavers)[1:]

    def curvature(self, at: Moments, scale: np.ndarray | float = 1.0) -> np.ndarray:
        """The covariance of the columns within each risk set, summed with a positive `scale` per event time."""
        sets, sums = self.sets, self._with_leavers(at)
        counted = sets.informative * scale
        expected = at.risk * RunningSums(counted * at.jumps).between(sets.first, sets.last)
        if len(sets.leavers):
            expected[sets.leavers] += at.leaver_bend * counted[self.when]
        return (self.x * expected) @ self.x.T - (sums[:, 1:].T * (counted / (sums[:, 0] + 1e-300))) @ sums[:, 1:]

    def _with_leavers(self, at: Moments) -> np.ndarray:
        if not len(self.sets.leavers):
            return at.sums
        sums = at.sums.copy()
        sums[self.sets.grouped] += np.add.reduceat(self._leavers * at.leaver_bend[:, None], self._firsts)
        return sums

    def residuals(self, at: Moments) -> np.ndarray:
        """(column, row): each row's part of the score, about the risk sets' means (Lin and Wei 1989)."""
        sets, sums = self.sets, self._with_leavers(at)
        means = sums[:, 1:].T / (sums[:, 0] + 1e-300)
        at_exit = sets.event_weights.copy()
        at_exit[sets.leavers] -= at.leaver_slope
        running = np.cumsum(np.vstack([np.ones(len(at.jumps)), means]) * at.jumps * sets.informative, axis=1)
        running = np.pad(running, [(0, 0), (1, 0)])
        gathered = at.risk * (running[:, sets.last] - running[:, sets.first])
        at_own_time = at_exit * sets.informative[sets.final] * (self.x - means[:, sets.final])
        return at_own_time - (self.x * gathered[0] - gathered[1:])

    def derivatives(self, params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        at, sets = self.moments(params), self.sets
        by_time = sets.events * np.log(at.jumps) - at.sums[:, 0]
        value = params @ self.observed + sets.informative @ by_time + at.leaver_value
        return value, self.score(at), self.curvature(at)


def product_limit_scale(share: np.ndarray) -> np.ndarray:
    """The c for which (1 - f)^(a/f) = exp(-c a), where the share f of those at risk leaves."""
    everyone = share > 1 - 1e-12
    return np.where(everyone, CERTAIN, -np.log1p(-np.where(everyone, 0.5, share)) / (share + 1e-300))
