"""Many replicates of a Markov model, with their jumps gathered into a few steps. They serve only for intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import Fit, Horizons, by_outcome, saved_as
from landmarkflow.models.forms import REGRESSION, each, plain, record
from landmarkflow.models.propagation import advance
from landmarkflow.models.ridge import Regression
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process

SAVED_STEPS = 16
_LARGEST_LOG_RISK = 50.0


@storable
@dataclass(frozen=True)
class Gathered:
    ends: np.ndarray  # (step,) times
    jumps: np.ndarray  # (edge, step, replicate)
    move_once: bool
    exact: bool  # the jumps happen at the ends; otherwise they are spread over the steps

    @classmethod
    def of(
        cls,
        ticks: Sequence[np.ndarray],
        times: Sequence[np.ndarray],
        jumps: Sequence[np.ndarray],
        once: bool,
        ends: np.ndarray,
    ) -> "Gathered":
        """From each edge's jumps (tick, replicate). A few stay as they are; many give constant rates between `ends`."""
        distinct, first = np.unique(np.concatenate(ticks), return_index=True)
        if len(distinct) > 2 * len(ends):
            return cls(ends, _summed(times, jumps, ends), False, False)
        return cls(np.concatenate(times)[first], _summed(ticks, jumps, distinct), once, True)

    def fewer(self, reach: np.ndarray) -> "Gathered":
        """For saving: about `SAVED_STEPS`, among whose ends are those of `reach`."""
        if self.exact:
            return self
        stride = len(self.ends) // SAVED_STEPS or 1
        ends = np.union1d(self.ends[stride - 1 :: stride], reach)
        return self._between(ends[ends <= reach[-1]])

    def _between(self, ends: np.ndarray) -> "Gathered":
        """The same constant rates, over other steps."""
        place = np.interp(np.append(0, ends), np.append(0, self.ends), np.arange(len(self.ends) + 1))
        shares = np.diff(np.clip(place[:, None] - np.arange(len(self.ends)), 0, 1), axis=0)
        return replace(self, ends=ends, jumps=shares @ self.jumps)

    def outcomes(
        self, process: Process, edges: Sequence[tuple[int, int]], risk: np.ndarray, reach: np.ndarray
    ) -> np.ndarray:
        """(horizon, outcome, replicate and person), given derived `edges` and `risk` (edge, replicate, person)."""
        if not self.exact and not np.isin(wanted := reach[reach > 0], self.ends).all():
            return self._between(np.union1d(self.ends, wanted)).outcomes(process, edges, risk, reach)
        hazards = (self.jumps[..., None] * np.nan_to_num(risk)[:, None]).reshape(
            len(risk), len(self.ends), risk[0].size
        )
        start = np.zeros((len(process.graph.states), hazards.shape[-1]))
        start[process.origin] = 1
        path = advance(start, edges, hazards, self.move_once)
        outcomes = by_outcome(path[np.searchsorted(self.ends, reach, "right")], process)
        return np.where(np.isnan(risk).any(0).ravel(), np.nan, outcomes)


def _summed(places: Sequence[np.ndarray], jumps: Sequence[np.ndarray], ends: np.ndarray) -> np.ndarray:
    sums = []
    for own, sizes in zip(places, jumps, strict=True):
        running = np.concatenate([np.zeros((1, sizes.shape[1])), np.cumsum(sizes, axis=0)])
        sums.append(np.diff(running[np.append(0, np.searchsorted(own, ends, "right"))], axis=0))
    return np.array(sums)


GATHERED = record(Gathered, plain("ends", "jumps", "move_once", "exact"))


@saved_as("stepped", plain("formulas") | {"regressions": each(REGRESSION), "steps": GATHERED})
@dataclass(frozen=True)
class SteppedFit(Fit):
    formulas: tuple[str, ...]  # by edge
    regressions: tuple[Regression | None, ...]  # by edge, with an equation for each replicate
    steps: Gathered

    @property
    def replicates(self) -> int:
        return self.steps.jumps.shape[-1]

    def informants(self, origin: int) -> int:
        return self.basis.visitors.get(origin, 0)

    def _without_few(self) -> Self:
        public = np.array([not self.basis.secluded(source) for source, _ in self.basis.graph.edges])
        return replace(self, steps=replace(self.steps, jumps=self.steps.jumps * public[:, None, None]))

    def compact(self, horizons: Horizons) -> Self:
        fit = self.shareable()
        return replace(fit, steps=fit.steps.fewer(self.basis.inclusive(horizons)))

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        x = {formula: design.matrix(people) for formula, design in self.designs.items()}
        live, lacking = (
            [process.study_edges[edge] for edge in process.live_edges],
            np.full((self.replicates, len(people)), np.nan),
        )
        linear = [fit.linear(x[self.formulas[edge]]) if (fit := self.regressions[edge]) else lacking for edge in live]
        risk = np.exp(np.clip(linear, -_LARGEST_LOG_RISK, _LARGEST_LOG_RISK))
        steps, edges = (
            replace(self.steps, jumps=self.steps.jumps[live]),
            [process.graph.edges[e] for e in process.live_edges],
        )
        return steps.outcomes(process, edges, risk, self.basis.inclusive(horizons))
