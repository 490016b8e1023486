"""Cox regressions: for one kind of event, and for the competing edges out of one state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.design import Block
from landmarkflow.models.clusters import INDEPENDENT, Clustering, totals
from landmarkflow.models.partial_likelihood import LARGEST_LOG_RISK, PartialLikelihood, product_limit_scale
from landmarkflow.models.ridge import Penalty, Regression, estimate, unpenalised
from landmarkflow.models.risk_sets import RiskSets
from landmarkflow.models.scaling import public_centre, standardise
from landmarkflow.study.limits import SMALLEST_GROUP

_SETTLED = 1e-5  # the mean change that another sweep over competing edges would make to a leaver's score
_MAX_SWEEPS = 30


@dataclass(frozen=True)
class CoxEstimate:
    regression: Regression | None  # None when the fit does not exist
    events: float
    ticks: np.ndarray  # (event time,)
    jumps: np.ndarray  # of the cumulative hazard, at the centre of the covariates
    scaled: np.ndarray  # the same as product-limit steps: exp(-risk * scaled) stay


class CoxProblem:
    """One regression, ready to be solved and to be solved again from where it ended. `x` is (column, subject)."""

    def __init__(
        self,
        sets: RiskSets,
        x: np.ndarray,
        blocks: Sequence[Block],
        penalty: Penalty,
        clusters: Clustering = INDEPENDENT,
    ) -> None:
        self.sets, self.x, self.penalty, self.clusters = sets, x, penalty, clusters
        self.likelihood: PartialLikelihood | None = None
        self.params: np.ndarray | None = None
        if len(x) and sets.informative.any():
            present = np.bincount(sets.subject, minlength=x.shape[1]) > 0
            if np.count_nonzero(present) >= SMALLEST_GROUP:
                rows = x.take(sets.subject, axis=1)
                self.scaling, standard = standardise(rows, sets.weights, blocks, unpenalised(penalty))
                self.likelihood = PartialLikelihood(sets, standard)
                self.centre = public_centre(self.scaling.centre, x, present)

    @property
    def flat(self) -> Regression:
        return Regression(np.zeros(len(self.x)), np.zeros(1), np.zeros((len(self.x), 1)), np.empty(0, int), 0.0)

    def solve(self, like: Regression | None = None) -> CoxEstimate:
        sets, likelihood = self.sets, self.likelihood
        if likelihood is None:
            return _with_jumps(self.flat, sets, sets.events / sets.at_risk, grouped=False)
        scaling = self.scaling
        if self.params is None:
            self.params = scaling.to_standard(like.slopes[:, 0]) if like else np.zeros(len(scaling.kept))
        ridge, effect = np.eye(len(self.params)), self.clusters.design_effect
        optimum = estimate(likelihood.derivatives, self.params, ridge, self.penalty, scaling, like, effect)
        if optimum is None:
            return _with_jumps(None, sets, np.zeros(len(sets.ticks)), grouped=False)
        self.params = optimum.params
        at, slopes = likelihood.moments(optimum.params), scaling.rotation @ optimum.params
        regression = Regression(self.centre, np.zeros(1), slopes[:, None], scaling.kept, optimum.strength)
        if unpenalised(self.penalty) and not like:
            covariance = np.linalg.inv(likelihood.curvature(at) + optimum.prior_information)
            if optimum.reduced or self.clusters.cluster is None:
                covariance *= effect
            else:
                influence = covariance @ totals(likelihood.residuals(at), self.clusters.cluster[sets.subject])
                covariance = influence @ influence.T
            of_slopes = (scaling.rotation @ covariance @ scaling.rotation.T)[None]
            regression = replace(regression, covariance=of_slopes, reduced=optimum.reduced, aliased=scaling.aliased)
        return _with_jumps(regression, sets, at.jumps * np.exp(slopes @ (self.centre - scaling.centre)), sets.grouped)


def _with_jumps(
    regression: Regression | None, sets: RiskSets, fitted: np.ndarray, grouped: np.ndarray | bool
) -> CoxEstimate:
    """A grouped time's jump is fitted as a product-limit step, and any other's as Breslow's."""
    scale = product_limit_scale(sets.leaving / sets.at_risk)
    jumps = np.where(grouped, fitted / scale, fitted)
    return CoxEstimate(regression, float(sets.events.sum()), sets.ticks, jumps, jumps * scale)


def baseline_given(sets: RiskSets, log_risk: np.ndarray | None = None) -> CoxEstimate:
    """The jumps alone, when each subject's log relative risk is known or all are equal."""
    if log_risk is None or not len(sets.ticks):
        return CoxProblem(sets, np.empty((0, 0)), (), "none").solve()
    likelihood = PartialLikelihood(sets, np.vstack([np.ones(len(sets.rows)), log_risk[sets.subject]]))
    return _with_jumps(None, sets, likelihood.moments(np.ones(1)).jumps, sets.grouped)


def solve_competing(problems: Sequence[CoxProblem], likes: Sequence[Regression | None]) -> list[CoxEstimate]:
    """The edges out of one state. Grouped times tie their likelihoods together, so they are maximised in turn."""
    estimates = [problem.solve(like) for problem, like in zip(problems, likes, strict=True)]
    for _ in range(_MAX_SWEEPS):
        settled = True
        for edge, problem in enumerate(problems):
            likelihood = problem.likelihood
            if (
                likelihood is None
                or not likelihood.competing.any()
                or not all(fitted.regression for fitted in estimates)
            ):
                continue
            subject, tick = problem.sets.subject[problem.sets.leavers], problem.sets.ticks[likelihood.when]
            rates = [
                rates_at(fitted, other.x, subject, tick) for fitted, other in zip(estimates, problems, strict=True)
            ]
            competing = np.sum(rates[:edge] + rates[edge + 1 :], axis=0)
            # A leaver is at risk for about 1/2 - rate/12 of the interval.
            change = np.minimum(rates[edge], 1) * np.minimum(np.abs(competing - likelihood.competing), 1) / 12
            if change.sum() > _SETTLED * estimates[edge].events:
                likelihood.competing, settled = competing, False
                estimates[edge] = problem.solve(likes[edge])
        if settled:
            break
    return estimates


def rates_at(fitted: CoxEstimate, x: np.ndarray, subject: np.ndarray, tick: np.ndarray) -> np.ndarray:
    """Each subject's product-limit rate at their own tick."""
    if fitted.regression is None:
        return np.zeros(len(subject))
    place = np.searchsorted(fitted.ticks, tick)
    jump = np.append(fitted.scaled, 0)[place] * (np.append(fitted.ticks, -1)[place] == tick)
    return jump * relative_risk(fitted.regression, x.take(subject, axis=1))


def relative_risk(regression: Regression, x: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(regression.linear(x)[0], -LARGEST_LOG_RISK, LARGEST_LOG_RISK))
