"""The direct route: a weighted multinomial model for each origin and horizon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import labels_at
from landmarkflow.data.covariates import People
from landmarkflow.errors import UserError
from landmarkflow.models.base import Horizons, Row, TargetFit, faint, penalty_words, saved_as
from landmarkflow.models.categorical import (
    CATEGORICAL,
    Categorical,
    effective_weights,
    fit_categorical,
    refit_categorical,
)
from landmarkflow.models.clusters import clustering
from landmarkflow.models.equations import Equation, Size
from landmarkflow.models.forms import PLAIN, TARGET, pairs
from landmarkflow.models.imputation import count_imputations
from landmarkflow.models.ridge import UNSHRUNK
from landmarkflow.models.support import Support
from landmarkflow.models.together import batches
from landmarkflow.models.training import Training
from landmarkflow.study.fields import Penalty
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import DIRECT, FittedMethod
from landmarkflow.study.targets import Process, derive


@saved_as("direct", {"target": TARGET, "horizons": PLAIN, "cells": pairs(CATEGORICAL), "count": PLAIN})
@dataclass(frozen=True)
class DirectFit(TargetFit):
    one_curve: ClassVar[bool] = False

    horizons: tuple[float, ...]
    cells: dict[tuple[int, float], Categorical]  # by origin and horizon
    count: int = 1  # of replicates

    @property
    def replicates(self) -> int:
        return self.count

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        x = self.design.matrix(people)
        return np.array([self.cells[process.origin, horizon].probabilities(x, self.count) for horizon in horizons])

    def _support(self, process: Process, horizon: float) -> Support:
        return self.cells[process.origin, horizon].support(process.outcomes, process.possible_outcomes)

    def _without_few(self) -> Self:
        cells = {key: cell for key, cell in self.cells.items() if self.informants(key[0]) >= SMALLEST_GROUP}
        return replace(self, cells=cells)

    def _horizons(self, asked: Horizons) -> tuple[float, ...]:
        return self.horizons

    def equations(self) -> Iterator[Equation]:
        for (origin, horizon), cell in self.cells.items():
            outcomes = derive(self.basis.graph, self.target, origin).outcomes
            yield from cell.equations(self.design, outcomes, **self._cell_keys(origin, horizon))

    def sizes(self) -> Iterator[Size]:
        for key, cell in self.cells.items():
            if cell.counts.sum() >= SMALLEST_GROUP:
                yield Size(self._cell_keys(*key), len(self.design.names), cell.counts.sum(), cell.counts[cell.seen])

    def _cell_keys(self, origin: int, horizon: float) -> Row:
        return {"target": self.target.name, "origin": self.basis.graph.states[origin], "horizon": horizon}

    def pooled(self, fits: Sequence[Self]) -> Self:
        return replace(self, cells={key: Categorical.pooled([fit.cells[key] for fit in fits]) for key in self.cells})


class Multinomial(FittedMethod):
    route = DIRECT
    in_short = "Predicts the outcome at each horizon in one step."
    weighted = True

    method: Literal["multinomial"]
    penalty: Penalty = "auto"

    def sentence(self, time_unit: str, window: float) -> str:
        model = "a censoring-weighted multinomial logistic model for each landmark, origin and horizon"
        return f"{model}, {penalty_words(self, self.penalty)}"

    def fit(self, training: Training, like: DirectFit | None) -> DirectFit:
        return fit_cells(
            training, " + ".join(filter(None, [self.predictors, *training.cohort.stale])), self.penalty, like
        )

    def replicates(
        self, training: Training, seed: int, numbers: Sequence[int]
    ) -> tuple[DirectFit, list[DirectFit]] | None:
        if self.penalty == "none" or training.cohort.visits or training.censoring.along:
            return None
        whole = self.model_copy(update={"penalty": faint(self.penalty)}).fit(training, None)
        return whole, list(_refit_cells(whole, training, seed, numbers))

    def statsmodels_results(self, training: Training, origin: int) -> Any:
        """The unshrunk fit at the training's one horizon, in the predictors' own units, with sandwich errors."""
        from landmarkflow.models.mnlogit import WeightedMNLogit  # statsmodels takes a second to import

        if count_imputations(training, self.variables):
            raise UserError("With multiple imputation there is no single fit. The pooled ratios are in `effects`.")
        fit = self.model_copy(update={"penalty": UNSHRUNK}).fit(training, None)
        cell = fit.cells.get((origin, training.horizons[0]))
        if cell is None or cell.regression is None or cell.regression.reduced or len(cell.seen) < 2:
            raise UserError(
                "This cell has no finite unshrunk fit: it has one outcome, or the predictors separate them."
            )
        process, members = derive(training.cohort.graph, training.target, origin), training.cohort.members[origin]
        (labels,) = labels_at(training.cohort, process, training.horizons)
        (weights,) = training.censoring.weights(training.cohort, process, training.horizons)
        rows, kept = np.flatnonzero(weights * training.weights[members]), cell.regression.kept
        index = pd.Index(training.cohort.people.ids[members][rows], name="id")
        x = fit.design.matrix(training.cohort.people.take(members).take(rows))[kept]
        exog = pd.DataFrame(x.T, index, np.array(fit.design.names)[kept])
        exog.insert(0, "const", 1.0)
        endog = pd.DataFrame(labels[rows, None] == cell.seen, index, np.array(process.outcomes)[cell.seen], float)
        at_zero = cell.regression.linear(np.zeros((len(fit.design.names), 1)))
        start = np.hstack([at_zero, cell.regression.slopes[kept].T])[1:].ravel()
        model = WeightedMNLogit(endog, exog, effective_weights(np.ones(len(rows)), weights[rows]))
        if (cluster := training.cohort.cluster) is None:
            return model.fit(start, disp=False, cov_type="HC0")
        return model.fit(start, disp=False, cov_type="cluster", cov_kwds={"groups": cluster[members][rows]})


def fit_cells(training: Training, formula: str, penalty: float | str, like: DirectFit | None) -> DirectFit:
    design, x = training.view.design(formula)
    cells, clusters = {}, clustering(training.view, formula)
    unseen: dict[tuple[int, float], str] = {}
    for origin in training.origins:
        process, rows = derive(training.cohort.graph, training.target, origin), training.cohort.members[origin]
        by_horizon, reasons = training.censoring.weigh(training.cohort, process, training.horizons)
        unseen |= {(origin, horizon): reason for horizon, reason in reasons.items()}
        for horizon, weights in zip(training.horizons, by_horizon, strict=True):
            earlier = like.cells.get((origin, horizon)) if like else None
            cells[origin, horizon] = fit_categorical(
                x[:, rows],
                design.blocks,
                labels_at(training.cohort, process, [horizon])[0],
                len(process.outcomes),
                training.weights[rows],
                weights,
                penalty,
                earlier,
                clusters.take(rows),
            )
    basis = replace(training.basis(design.variables, training.censoring.design.variables), unseen=unseen)
    return DirectFit(basis, {design.formula: design}, training.target, training.horizons, cells)


def _refit_cells(whole: DirectFit, training: Training, seed: int, numbers: Sequence[int]) -> Iterator[DirectFit]:
    cohort, horizons, (design, x) = training.cohort, training.horizons, training.view.design(whole.design.formula)
    refit_censoring = training.censoring.replicated(training.sample.at(cohort.landmark))
    processes = [derive(cohort.graph, training.target, origin) for origin in training.origins]
    known = {process: training.censoring.weights(cohort, process, horizons) for process in processes}
    for counts in batches(training.sample, training.view, seed, numbers):
        censoring, cells = refit_censoring(counts), {}
        for process in processes:
            rows, followed = cohort.members[process.origin], censoring.survival(cohort, process, horizons)
            for at, (horizon, labels) in enumerate(zip(horizons, labels_at(cohort, process, horizons), strict=True)):
                as_fitted = x[:, rows], design.blocks, labels, training.weights[rows], known[process][at]
                cell = process.origin, horizon
                cells[cell] = refit_categorical(whole.cells[cell], *as_fitted, counts[rows], followed[at])
        yield replace(whole, cells=cells, count=counts.shape[1])
