"""The flexible method: its options, its fit to a sample, and its draws for intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from landmarkflow.data.sample import Sample
from landmarkflow.models.base import StudyFit
from landmarkflow.models.clusters import clustering
from landmarkflow.models.flexible.estimation import EdgeEstimate, Estimation
from landmarkflow.models.flexible.exposure import FollowUp
from landmarkflow.models.flexible.fit import EdgeHazard, FlexibleFit, Hazards
from landmarkflow.models.flexible.likelihood import Likelihood
from landmarkflow.models.flexible.options import Switches
from landmarkflow.models.flexible.parts import Catalogue
from landmarkflow.models.flexible.predictors import learn_predictors
from landmarkflow.models.flexible.samples import thinned, with_lead_in
from landmarkflow.models.flexible.tables import TABLES, describe
from landmarkflow.models.imputation import imputed
from landmarkflow.models.training import Training
from landmarkflow.study.estimand import history_of
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import TRANSITION, FittedMethod

_ROWS_FOR_BASES = 20_000
_LINE_VARIANCE = 0.5  # of a line that is all but unshrunk
_DRAWS_FOR_CURVES = 200
_LEARNED = {
    "selection": "which predictors matter",
    "curves": "their curves",
    "time_effects": "their change with time",
    "interactions": "interactions",
    "sojourn": "dependence on the sojourn",
}


class Flexible(FittedMethod, Switches):
    route = TRANSITION
    in_short = "Models each move, and learns the shape of its effects."
    per_study = continuous = needs_dates = True
    per_target = per_horizon = False
    tables = TABLES
    standing = 18

    method: Literal["flexible"]

    def sentence(self, time_unit: str, window: float) -> str:
        learned = ", ".join(words for switch, words in _LEARNED.items() if getattr(self, switch)) or "the shrinkage"
        markers = ", with any repeated measurements summed up by a linear mixed model" if self.history else ""
        return (
            f"one piecewise-exponential model for each transition over all landmarks, fitted over {window:g} "
            f"{time_unit} after each{markers}, with hierarchical priors that learned {learned}"
        )

    def fit(self, training: Training, like: object) -> StudyFit:
        estimation = self._estimate(training)
        return _as_fit(training, estimation, _fitted(estimation))

    def replicates(self, training: Training, seed: int, numbers: Sequence[int]) -> tuple[StudyFit, list[StudyFit]]:
        estimation = self._estimate(training)
        drawn = _drawn(estimation, training.sample, seed, numbers or [0])
        return _as_fit(training, estimation, drawn.only(slice(1))), [
            _as_fit(training, estimation, drawn.only(slice(1, None)))
        ]

    def describe(self, training: Training, fitted: object, unshrunk: object) -> dict[str, pd.DataFrame]:
        """Over any imputations: their mean fit, their mean centre, and each one's draws."""
        estimations = list(map(self._estimate, imputed(training, self.variables)))
        count, each = len(estimations), max(_DRAWS_FOR_CURVES // len(estimations), 1)
        drawn = [
            _drawn(estimation, training.sample, 0, range(turn * each, (turn + 1) * each))
            for turn, estimation in enumerate(estimations)
        ]
        is_centre = np.arange(count * (each + 1)) % (each + 1) == 0
        shares = np.vstack([is_centre / count, np.eye(len(is_centre))[~is_centre]])
        return describe(estimations, Hazards.mean(list(map(_fitted, estimations))), Hazards.mixed(drawn, shares))

    def _estimate(self, training: Training) -> Estimation:
        sample, sampling = thinned(training.sample)
        if self.lead_in:
            sample = with_lead_in(sample, self.predictors or "", training.condition)
        predictors = learn_predictors(self.predictors or "", sample.stacked(training.condition), self.history)
        follow_up = FollowUp(sample, sampling, training.condition, predictors, min(training.sample.cohorts))
        rows = slice(None, None, len(follow_up.subject) // _ROWS_FOR_BASES + 1)
        if self.curves:
            predictors = predictors.with_limits(follow_up.x[:, rows], follow_up.people)
            predictors.limited(follow_up.x)
        catalogue = Catalogue(
            predictors, follow_up.x[:, rows], follow_up.row_weights[rows], follow_up.people, self.curves
        )
        first = sample.at(min(training.sample.cohorts), training.condition)
        estimation = Estimation(follow_up, catalogue, self, clustering(first, self.predictors or "").design_effect)
        estimation.run()
        return estimation


def _hazards(estimation: Estimation, by_edge: dict[int, tuple[Likelihood, np.ndarray]], draws: int) -> Hazards:
    """From each edge's likelihood and its coefficients (coefficient, draw)."""
    edges = [EdgeHazard(0.0, -np.inf, (), np.zeros((draws, 0)))] * len(estimation.follow_up.sample.dataset.graph.edges)
    for edge, (likelihood, coefficients) in by_edge.items():
        data = likelihood.data
        cuts = data.exposure.sojourn_cuts if any(part.of_sojourn for part in likelihood.parts) else None
        edges[edge] = EdgeHazard(
            data.total * data.design_effect,
            float(data.log_rate),
            tuple(likelihood.parts),
            likelihood.untied(coefficients).T,
            cuts,
        )
    return Hazards(estimation.catalogue.predictors, estimation.follow_up.timing, tuple(edges))


def _fitted(estimation: Estimation) -> Hazards:
    edges = estimation.edges.items()
    return _hazards(
        estimation, {edge: (Likelihood(fit.data, list(fit.variances)), fit.vector[:, None]) for edge, fit in edges}, 1
    )


def _drawn(estimation: Estimation, sample: Sample, seed: int, numbers: Sequence[int]) -> Hazards:
    """A less shrunk fit; then one Newton step from it towards each replicate's, with the prior's centre drawn too.

    That is a draw from the approximate posterior, but for the sandwich; and it moves with other models' replicates.
    """
    subjects = np.unique(estimation.follow_up.subject)
    extra = np.array([sample.replicate(seed, number).counts[subjects] - 1 for number in numbers], np.float32).T
    by_edge = {}
    for edge, fitted in estimation.edges.items():
        generous = _less_shrunk(fitted)
        likelihood, expected = generous.maximise()
        precisions, random = generous.precisions[:, None], np.random.default_rng([seed, numbers[0], edge])
        pulls = likelihood.score(expected, extra[np.searchsorted(subjects, fitted.data.exposure.subject)])
        pulls += np.sqrt(precisions) * random.standard_normal(pulls.shape[::-1]).T
        information = likelihood.information(expected)
        covariance = np.linalg.inv(information + np.diag(precisions[:, 0]))
        # Residuals shrink as parameters are fitted, and estimates overshoot; each by about this share.
        fitted_share = min(float((covariance * information).sum()) / fitted.data.total, 0.3)
        steps = covariance @ pulls / (1 - fitted_share)
        by_edge[edge] = likelihood, generous.vector[:, None] + np.pad(steps, [(0, 0), (1, 0)])
    return _hazards(estimation, by_edge, extra.shape[1] + 1)


def _less_shrunk(fitted: EdgeEstimate) -> EdgeEstimate:
    variances = {
        part: _LINE_VARIANCE if part.kind == "line" else 2 * fitted.generous[part] for part in fitted.variances
    }
    return replace(
        fitted,
        variances=variances | {part: v for part, v in fitted.variances.items() if part.kind in ("level", "mass")},
    )


def _as_fit(training: Training, estimation: Estimation, hazards: Hazards) -> StudyFit:
    predictors, design = hazards.predictors, hazards.predictors.design
    information = [
        *design.variables,
        *(history_of(predictors.expression(marker.term).variables[0]) for marker in predictors.markers),
    ]
    if any(edge.sojourn_cuts is not None for edge in hazards.edges):
        information.append("sojourn")
    visitors = {
        state: len(np.unique(exposure.subject[exposure.stay])) for state, exposure in estimation.exposures.items()
    }
    fits = {}
    for landmark, cohort in training.sample.cohorts.items():
        here = training.at(landmark)
        sojourns = {
            origin: cohort.people["sojourn"].values[rows][here.weights[rows] > 0]
            for origin, rows in cohort.members.items()
        }
        usual = {
            origin: float(f"{np.median(known):.2g}")
            for origin, known in sojourns.items()
            if len(known) >= SMALLEST_GROUP
        }
        basis = replace(here.basis(information, design.variables, dates=True), visitors=visitors)
        fits[landmark] = FlexibleFit(basis, {design.formula: design}, hazards, usual)
    return StudyFit({**fits})
