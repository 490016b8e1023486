"""A discrete-time route: one-step transition matrices from multinomial models, multiplied together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import Horizons, MatrixRow, Row, Support, TargetFit, Training
from landmarkflow.models.categorical import Categorical, fit_categorical
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import IntervalSteps
from landmarkflow.study.targets import Process, derive

Steps = dict[tuple[int, int], Categorical]  # by step (always 0 if homogeneous) and the state at its start


@storable
@dataclass(frozen=True)
class IntervalsFit(TargetFit):
    step: float
    homogeneous: bool
    # Origins with the same derived graph are fitted together, under the first of them.
    pooled_with: dict[int, int]
    steps: dict[int, Steps]

    def _row(self, process: Process, step: int, state: int) -> Categorical | None:
        """None for an absorbing state, or one in which nobody was followed through this step."""
        return self.steps[self.pooled_with[process.origin]].get((0 if self.homogeneous else step, state))

    def _walk(self, process: Process, steps: int) -> Iterator[dict[int, Categorical | None]]:
        """For each step, the matrix rows of the transient states that can be occupied at its start."""
        occupied = {process.origin}
        for step in range(steps):
            transient = sorted(occupied & set(process.graph.transient))
            rows = {state: self._row(process, step, state) for state in transient}
            yield rows
            occupied = {s for state, row in rows.items() for s in (row.seen.tolist() if row else [state])}

    def _count(self, horizon: float) -> int:
        steps = round(horizon / self.step)
        if abs(steps * self.step - horizon) > 1e-9 * horizon:
            raise ValueError(f"horizon {horizon:g} is not a multiple of the step, {self.step:g}")
        return steps

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        x, counts = self.design.matrix(people), np.array([self._count(horizon) for horizon in horizons])
        to_outcomes = (np.arange(len(process.outcomes))[:, None] == process.outcome_of).astype(float)
        state = np.zeros((len(process.graph.states), len(people)))
        state[process.origin] = 1
        result = np.empty((len(horizons), len(process.outcomes), len(people)))
        result[counts == 0] = to_outcomes @ state
        for step, rows in enumerate(self._walk(process, counts.max()), 1):
            moving = {source: row for source, row in rows.items() if row}
            arrivals = sum(state[source] * row.probabilities(x) for source, row in moving.items())
            state[list(moving)] = 0
            state += arrivals
            if step in counts:
                result[counts == step] = to_outcomes @ state
        return result

    def _support(self, process: Process, horizon: float) -> Support:
        support, names = Support(), process.graph.states
        for rows in self._walk(process, self._count(horizon)):
            for state, row in rows.items():
                if row is None:
                    support += Support(cautions=(f"in some step nobody is followed from {names[state]}",))
                    continue
                own = row.support(names, process.graph.destinations(state))
                unseen = (f"in some step a move from {names[state]} is never seen",) * bool(own.cautions)
                support += Support(own.obstacles, unseen, own.events_per_parameter)
        return support

    def _without_few(self) -> Self:
        needed = {first for origin, first in self.pooled_with.items() if self.informants(origin) >= SMALLEST_GROUP}
        steps = {
            first: {key: row for key, row in self.steps[first].items() if not self.basis.secluded(key[1])}
            for first in sorted(needed)
        }
        return replace(self, steps=steps)

    def curve_horizons(self, declared: Horizons) -> tuple[float, ...]:
        named = {self._count(horizon): horizon for horizon in declared}
        return tuple(named.get(k, k * self.step) for k in range(_steps_within(self.basis.window, self.step) + 1))

    def coefficients(self) -> Iterator[Row]:
        graph = self.basis.graph
        for origin, steps in self.steps.items():
            names = derive(graph, self.target, origin).graph.states
            for (step, state), row in steps.items():
                end = np.nan if self.homogeneous else (step + 1) * self.step
                keys = {"target": self.target, "origin": names[state], "horizon": end}
                yield from (keys | found for found in row.coefficients(self.design, names))

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        x, identity = self.design.matrix(people), np.eye(len(process.graph.states))
        for step in range(self._count(max(horizons))):
            for state in set(process.reachable) & set(process.graph.transient):
                row = self._row(process, step, state)
                chances = row.probabilities(x) if row else np.tile(identity[:, [state]], len(people))
                yield step * self.step, (step + 1) * self.step, state, chances


def _steps_within(window: float, step: float) -> int:
    return int(window / step * (1 + 1e-9))


def fit_intervals(method: IntervalSteps, training: Training, like: IntervalsFit | None) -> IntervalsFit:
    cohort, censoring = training.cohort, training.censoring
    assert censoring is not None
    design, x = cohort.design(method.predictors or "", training.weights)
    times = (method.step * np.arange(_steps_within(cohort.window, method.step) + 1)).tolist()
    processes = [derive(cohort.graph, training.target, origin) for origin in training.origins]
    pooled_with = {p.origin: next(q.origin for q in processes if q.graph == p.graph) for p in processes}
    fitted: dict[int, Steps] = {}
    for first in sorted(set(pooled_with.values())):
        pool = [process for process in processes if pooled_with[process.origin] == first]
        graph = pool[0].graph
        subject = np.concatenate([np.arange(len(cohort))[cohort.members[p.origin]] for p in pool])
        states = np.hstack([[cohort.state_at(process, time) for time in times] for process in pool])
        weights = np.hstack([censoring.weights(cohort, process, times) for process in pool])
        fitted[first] = {}
        for step in [0] if method.homogeneous else range(len(times) - 1):
            span = slice(None) if method.homogeneous else slice(step, step + 2)
            visited, weight = states[span], weights[span]
            for state in graph.transient:
                counted = (visited[:-1] == state) & (weight[1:] > 0) & (training.weights[subject] > 0)
                if not counted.any():
                    continue
                who = subject[np.nonzero(counted)[1]]
                earlier = like.steps[like.pooled_with[first]].get((step, state)) if like else None
                fitted[first][step, state] = fit_categorical(
                    x.take(who, axis=1),
                    design,
                    visited[1:][counted],
                    len(graph.states),
                    training.weights[who],
                    weight[1:][counted] / weight[:-1][counted],  # 1 / the chance of being followed through it
                    method.penalty,
                    earlier,
                )
    basis = training.basis(design.variables, censoring.design.variables)
    return IntervalsFit(
        basis, {design.formula: design}, training.target, method.step, method.homogeneous, pooled_with, fitted
    )
