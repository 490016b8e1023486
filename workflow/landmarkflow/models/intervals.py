"""A discrete-time route: one-step transition matrices from multinomial models, multiplied together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.errors import first_few
from landmarkflow.models.base import Horizons, MatrixRow, TargetFit, penalty_words, saved_as
from landmarkflow.models.categorical import CATEGORICAL, Categorical, fit_categorical
from landmarkflow.models.clusters import clustering
from landmarkflow.models.equations import Equation
from landmarkflow.models.forms import TARGET, pairs, plain
from landmarkflow.models.support import Support
from landmarkflow.models.training import Training
from landmarkflow.study.fields import Penalty, Positive
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import INTERVAL_STEPS, SMALLEST_GROUP
from landmarkflow.study.methods import TRANSITION, FittedMethod
from landmarkflow.study.targets import Process, derive

Steps = dict[tuple[int, int], Categorical]  # by step (always 0 if homogeneous) and the state at its start


@saved_as(
    "intervals",
    plain("step", "homogeneous") | {"target": TARGET, "pooled_with": pairs(), "steps": pairs(pairs(CATEGORICAL))},
)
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
        for (origin, time), reason in self.basis.unseen.items():  # the first step whose end no visits show
            if origin == process.origin and self._count(time) <= self._count(horizon):
                return Support(obstacles=(reason,))
        support, names = Support(), process.graph.states
        for rows in self._walk(process, self._count(horizon)):
            for state, row in rows.items():
                if row is None:
                    support += Support(cautions=(f"in some step nobody is followed from {names[state]}",))
                    continue
                in_step = row.support(names, process.graph.destinations(state))
                if in_step.cautions:
                    in_step = replace(in_step, cautions=(f"in some step a move from {names[state]} is never seen",))
                support += in_step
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

    def pooled(self, fits: Sequence[Self]) -> Self:
        steps = {
            first: {key: Categorical.pooled([fit.steps[first][key] for fit in fits]) for key in rows}
            for first, rows in self.steps.items()
        }
        return replace(self, steps=steps)

    def equations(self) -> Iterator[Equation]:
        graph = self.basis.graph
        for origin, steps in self.steps.items():
            names = derive(graph, self.target, origin).graph.states
            for (step, state), row in steps.items():
                end = np.nan if self.homogeneous else (step + 1) * self.step
                keys = {"target": self.target.name, "origin": names[state], "horizon": end}
                yield from row.equations(self.design, names, **keys)

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        x, identity = self.design.matrix(people), np.eye(len(process.graph.states))
        for step in range(self._count(max(horizons))):
            for state in set(process.reachable) & set(process.graph.transient):
                row = self._row(process, step, state)
                chances = row.probabilities(x) if row else np.tile(identity[:, [state]], len(people))
                yield step * self.step, (step + 1) * self.step, state, chances


def _steps_within(window: float, step: float) -> int:
    return int(window / step * (1 + 1e-9))


class IntervalSteps(FittedMethod):
    route = TRANSITION
    in_short = "Predicts each step of time, and chains the steps."
    per_horizon = False
    weighted = True

    method: Literal["intervals"]
    step: Positive
    homogeneous: bool = False
    penalty: Penalty = "auto"

    def check(self, graph: StateGraph, horizons: list[float], window: float) -> tuple[str, ...]:
        if window / self.step > INTERVAL_STEPS:
            return f"the window holds more than the limit of {INTERVAL_STEPS:,} steps.", "step"
        if off := [f"{h:g}" for h in horizons if abs(h - self.step * round(h / self.step)) > 1e-9 * h]:
            return f"horizons must be multiples of the step, and {first_few(off)} are not.", "step"
        return ()

    def sentence(self, time_unit: str, window: float) -> str:
        shared = "one set of matrices for all steps" if self.homogeneous else "separate matrices for each step"
        return (
            f"a product of transition matrices over steps of {self.step:g} {time_unit}, from censoring-weighted "
            f"multinomial models with {shared}, {penalty_words(self, self.penalty)}"
        )

    def fit(self, training: Training, like: IntervalsFit | None) -> IntervalsFit:
        return _fit_steps(self, training, like)


def _fit_steps(method: IntervalSteps, training: Training, like: IntervalsFit | None) -> IntervalsFit:
    cohort, censoring = training.cohort, training.censoring
    design, x = training.view.design(method.predictors or "")
    times = (method.step * np.arange(_steps_within(cohort.window, method.step) + 1)).tolist()
    processes = [derive(cohort.graph, training.target, origin) for origin in training.origins]
    pooled_with = {p.origin: next(q.origin for q in processes if q.graph == p.graph) for p in processes}
    fitted: dict[int, Steps] = {}
    unseen, clusters = {}, clustering(training.view, design.formula)
    for first in sorted(set(pooled_with.values())):
        pool = [process for process in processes if pooled_with[process.origin] == first]
        graph = pool[0].graph
        subject = np.concatenate([np.arange(len(cohort))[cohort.members[p.origin]] for p in pool])
        states = np.hstack([[cohort.state_at(process, time) for time in times] for process in pool])
        weighed = [censoring.weigh(cohort, process, times) for process in pool]
        weights = np.hstack([by_time for by_time, _ in weighed])
        followed = np.hstack([censoring.survival(cohort, process, times) for process in pool])
        for process, (_, reasons) in zip(pool, weighed, strict=True):
            if reasons:
                unseen[process.origin, min(reasons)] = reasons[min(reasons)]
        fitted[first] = {}
        for step in [0] if method.homogeneous else range(len(times) - 1):
            span = slice(None) if method.homogeneous else slice(step, step + 2)
            visited, weight = states[span], weights[span]
            for state in graph.transient:
                counted = (visited[:-1] == state) & (weight[:-1] * weight[1:] > 0) & (training.weights[subject] > 0)
                if not counted.any():
                    continue
                who = subject[np.nonzero(counted)[1]]
                earlier = like.steps[like.pooled_with[first]].get((step, state)) if like else None
                fitted[first][step, state] = fit_categorical(
                    x.take(who, axis=1),
                    design.blocks,
                    visited[1:][counted],
                    len(graph.states),
                    training.weights[who],
                    (weight[1:] * followed[span][:-1])[counted],  # 1 / the chance of being followed through it
                    method.penalty,
                    earlier,
                    clusters.take(who),
                )
    basis = replace(training.basis(design.variables, censoring.design.variables), unseen=unseen)
    return IntervalsFit(
        basis, {design.formula: design}, training.target, method.step, method.homogeneous, pooled_with, fitted
    )
