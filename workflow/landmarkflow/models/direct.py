"""The direct route: a weighted multinomial model for each origin and horizon."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import Horizons, Row, Support, TargetFit, Training
from landmarkflow.models.categorical import Categorical, fit_categorical
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import Multinomial
from landmarkflow.study.targets import Process, derive


@storable
@dataclass(frozen=True)
class DirectFit(TargetFit):
    one_curve: ClassVar[bool] = False

    horizons: tuple[float, ...]
    cells: dict[tuple[int, float], Categorical]  # by origin and horizon

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        x = self.design.matrix(people)
        return np.array([self.cells[process.origin, horizon].probabilities(x) for horizon in horizons])

    def _support(self, process: Process, horizon: float) -> Support:
        return self.cells[process.origin, horizon].support(process.outcomes, process.possible_outcomes)

    def _without_few(self) -> Self:
        cells = {key: cell for key, cell in self.cells.items() if self.informants(key[0]) >= SMALLEST_GROUP}
        return replace(self, cells=cells)

    def _horizons(self, asked: Horizons) -> tuple[float, ...]:
        return self.horizons

    def coefficients(self) -> Iterator[Row]:
        graph = self.basis.graph
        for (origin, horizon), cell in self.cells.items():
            keys = {"target": self.target, "origin": graph.states[origin], "horizon": horizon}
            outcomes = derive(graph, self.target, origin).outcomes
            yield from (keys | row for row in cell.coefficients(self.design, outcomes))


def fit_direct(method: Multinomial, training: Training, like: DirectFit | None) -> DirectFit:
    cohort, censoring, horizons = training.cohort, training.censoring, training.horizons
    assert censoring is not None
    design, x = cohort.design(method.predictors or "", training.weights)
    cells = {}
    for origin in training.origins:
        process, rows = derive(cohort.graph, training.target, origin), cohort.members[origin]
        for horizon, weights in zip(horizons, censoring.weights(cohort, process, horizons), strict=True):
            cells[origin, horizon] = fit_categorical(
                x[:, rows],
                design,
                np.array(process.outcome_of)[cohort.state_at(process, horizon)],
                len(process.outcomes),
                training.weights[rows],
                weights,
                method.penalty,
                like.cells.get((origin, horizon)) if like else None,
            )
    basis = training.basis(design.variables, censoring.design.variables)
    return DirectFit(basis, {design.formula: design}, training.target, horizons, cells)
