"""The yardstick: what became of the subjects of one origin, whatever their predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.models.base import Groups, Horizons, TargetFit, curve_grid, saved_as
from landmarkflow.models.cox_regression import CoxProblem
from landmarkflow.models.cox_replicates import refit_cox
from landmarkflow.models.direct import DirectFit, fit_cells
from landmarkflow.models.dropout import follows_later_values, reweighted
from landmarkflow.models.edge_fits import schedule_of
from landmarkflow.models.forms import PLAIN, TARGET, pairs
from landmarkflow.models.hazards import Hazard, timeline
from landmarkflow.models.propagation import propagate
from landmarkflow.models.risk_sets import RiskSets
from landmarkflow.models.stepped import GATHERED, Gathered
from landmarkflow.models.support import Support, never_seen
from landmarkflow.models.together import batches
from landmarkflow.models.training import Training
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import REFERENCE, FittedMethod
from landmarkflow.study.targets import Process, derive


@saved_as("reference", {"target": TARGET, "horizons": PLAIN, "curves": pairs()})
@dataclass(frozen=True)
class ReferenceFit(TargetFit):
    horizons: tuple[float, ...]
    curves: dict[int, np.ndarray]  # by origin: (probability or expected time, horizon, outcome)

    def _at(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        chosen = self.curves[process.origin][:, [self.horizons.index(horizon) for horizon in horizons]]
        return np.broadcast_to(chosen[..., None], (*chosen.shape, len(people)))

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        return self._at(people, process, horizons)[0]

    def trace(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        traces = super().trace(groups, horizons)
        return traces | {p: self._at(people, p, horizons) for p, people in groups.items() if p.origin in self.curves}

    def _without_few(self) -> Self:
        return replace(
            self, curves={o: curve for o, curve in self.curves.items() if self.informants(o) >= SMALLEST_GROUP}
        )

    def compact(self, horizons: Horizons) -> Self:
        fit, chosen = self.shareable(), [self.horizons.index(horizon) for horizon in horizons]
        return replace(fit, horizons=tuple(horizons), curves={o: curve[:1, chosen] for o, curve in fit.curves.items()})

    def _support(self, process: Process, horizon: float) -> Support:
        probability = self.curves[process.origin][0, self.horizons.index(horizon)]
        unseen = [process.outcomes[outcome] for outcome in process.possible_outcomes if not probability[outcome]]
        return never_seen(unseen)


@saved_as("reference_replicates", {"target": TARGET, "count": PLAIN, "edges": pairs(), "steps": pairs(GATHERED)})
@dataclass(frozen=True)
class ReferenceReplicates(TargetFit):
    count: int
    edges: dict[int, tuple[tuple[int, int], ...]]  # by origin: the derived edges that its people took
    steps: dict[int, Gathered]  # NaN for a replicate without any of those people

    @property
    def replicates(self) -> int:
        return self.count

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        steps = self.steps[process.origin]
        risk = np.where(np.isnan(steps.jumps).any(1), np.nan, 1.0)[..., None]
        known = replace(steps, jumps=np.nan_to_num(steps.jumps))
        curves = known.outcomes(process, self.edges[process.origin], risk, self.basis.inclusive(horizons))
        return curves.repeat(len(people), axis=-1)

    def _without_few(self) -> Self:
        kept = [origin for origin in self.steps if self.informants(origin) >= SMALLEST_GROUP]
        return replace(self, edges={o: self.edges[o] for o in kept}, steps={o: self.steps[o] for o in kept})

    def compact(self, horizons: Horizons) -> Self:
        fit, reach = self.shareable(), self.basis.inclusive(horizons)
        return replace(fit, steps={origin: steps.fewer(reach) for origin, steps in fit.steps.items()})


class AalenJohansen(FittedMethod):
    route = REFERENCE
    continuous = True

    method: Literal["aalen_johansen"]

    def sentence(self, time_unit: str, window: float) -> str:
        return "the landmark Aalen-Johansen estimator within each origin"

    def fit(self, training: Training, like: ReferenceFit | None) -> ReferenceFit:
        return _fit_curves(training)

    def replicates(
        self, training: Training, seed: int, numbers: Sequence[int]
    ) -> tuple[ReferenceFit, list[ReferenceReplicates]] | None:
        if not training.origins or follows_later_values(training.view):
            return None
        whole = _fit_curves(training)
        return whole, [
            _refit_curves(whole, training, counts) for counts in batches(training.sample, training.view, seed, numbers)
        ]


class WeightedShares(FittedMethod):
    """For visit data, which lack the times of changes that Aalen-Johansen needs."""

    route = REFERENCE
    weighted = True

    method: Literal["weighted_shares"]

    def sentence(self, time_unit: str, window: float) -> str:
        return "the weighted share with each outcome within each origin"

    def fit(self, training: Training, like: DirectFit | None) -> DirectFit:
        return fit_cells(training, "", "auto", like)


def _problems(cohort: Cohort, process: Process, weights: np.ndarray) -> list[CoxProblem]:
    """For each live edge of the derived graph, without predictors."""
    build = partial(timeline, process.graph, cohort.follow(process, past_gaps=True), cohort.clock)
    line = cohort.remember(("timeline", process), build)
    return [
        CoxProblem(RiskSets(line.spells[edge], weights), np.empty((0, 0)), (), "none") for edge in process.live_edges
    ]


def _refit_curves(whole: ReferenceFit, training: Training, counts: np.ndarray) -> ReferenceReplicates:
    cohort, edges, steps = training.cohort, {}, {}
    for origin in whole.curves:
        process, rows = derive(cohort.graph, training.target, origin), cohort.members[origin]
        problems = dict(zip(process.live_edges, _problems(cohort, process, training.weights), strict=True))
        taken = [edge for edge, problem in problems.items() if len(problem.sets.ticks)] or process.live_edges[:1]
        refits = [refit_cox(problems[edge], problems[edge].flat, counts) for edge in taken]
        present = np.where(training.weights[rows] @ counts[rows] > 0, 1.0, np.nan)
        ticks, ends = [refit.ticks for refit in refits], whole.basis.inclusive(whole.horizons[1:])
        jumps = [refit.scaled * present for refit in refits]
        steps[origin] = Gathered.of(ticks, [cohort.clock[own] for own in ticks], jumps, True, ends)
        edges[origin] = tuple(process.graph.edges[edge] for edge in taken)
    return ReferenceReplicates(whole.basis, {}, whole.target, counts.shape[1], edges, steps)


def _fit_curves(training: Training) -> ReferenceFit:
    cohort, basis = reweighted(training.view, ""), training.basis((), ())
    horizons = curve_grid(cohort.window, training.horizons)
    curves = {}
    for origin in basis.origins:
        process = derive(cohort.graph, training.target, origin)
        estimates = (problem.solve() for problem in _problems(cohort, process, training.weights))
        schedule = schedule_of([Hazard.of(fitted, cohort.clock) for fitted in estimates])
        risk = np.ones((len(process.live_edges), 1))
        curves[origin] = propagate(schedule, process, risk, basis.inclusive(horizons), origin, integrate=True)[..., 0]
    return ReferenceFit(basis, {}, training.target, horizons, curves)
