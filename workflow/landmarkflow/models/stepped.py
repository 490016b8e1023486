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
            return cls(ends, _summed(times, jumps, ends), False)
        return cls(np.concatenate(times)[first], _summed(ticks, jumps, distinct), once)

    def outcomes(self, process: Process, edges: Sequence[int], risk: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """(horizon, outcome, replicate and person), given the live edges' `risk` (edge, replicate, person)."""
        hazards = (self.jumps[edges][..., None] * np.nan_to_num(risk)[:, None]).reshape(
            len(risk), len(self.ends), risk[0].size
        )
        start = np.zeros((len(process.graph.states), hazards.shape[-1]))
        start[process.origin] = 1
        path = advance(start, [process.graph.edges[edge] for edge in process.live_edges], hazards, self.move_once)
        outcomes = by_outcome(path[np.searchsorted(self.ends, reach, "right")], process)
        return np.where(np.isnan(risk).any(0).ravel(), np.nan, outcomes)


def _summed(places: Sequence[np.ndarray], jumps: Sequence[np.ndarray], ends: np.ndarray) -> np.ndarray:
    sums = []
    for own, sizes in zip(places, jumps, strict=True):
        running = np.concatenate([np.zeros((1, sizes.shape[1])), np.cumsum(sizes, axis=0)])
        sums.append(np.diff(running[np.append(0, np.searchsorted(own, ends, "right"))], axis=0))
    return np.array(sums)


_STEPS = record(Gathered, plain("ends", "jumps", "move_once"))


@saved_as("stepped", plain("formulas") | {"regressions": each(REGRESSION), "steps": _STEPS})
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
        fit, ends = self.shareable(), self.steps.ends
        stride, reach = len(ends) // SAVED_STEPS or 1, self.basis.inclusive(horizons)
        if self.steps.move_once or len(ends) < 2 * SAVED_STEPS:
            return fit
        fewer = np.union1d(ends[stride - 1 :: stride], reach)
        fewer = fewer[fewer <= reach[-1]]
        return replace(
            fit, steps=Gathered(fewer, _summed([ends] * len(self.formulas), [*fit.steps.jumps], fewer), False)
        )

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        x = {formula: design.matrix(people) for formula, design in self.designs.items()}
        live, lacking = (
            [process.study_edges[edge] for edge in process.live_edges],
            np.full((self.replicates, len(people)), np.nan),
        )
        linear = [fit.linear(x[self.formulas[edge]]) if (fit := self.regressions[edge]) else lacking for edge in live]
        risk = np.exp(np.clip(linear, -_LARGEST_LOG_RISK, _LARGEST_LOG_RISK))
        return self.steps.outcomes(process, live, risk, self.basis.inclusive(horizons))
