"""Hazards of the edges of a graph, on the landmark's clock or on the time since entering the state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.cohort import Cohort, Paths
from landmarkflow.data.histories import CENSORED, entering_stay, run_starts
from landmarkflow.data.times import merge_close
from landmarkflow.models.cox_regression import CoxEstimate, relative_risk
from landmarkflow.models.cox_replicates import summable
from landmarkflow.models.pooling import pool
from landmarkflow.models.risk_sets import Spells
from landmarkflow.models.thin_hazards import Rates, thin_rates
from landmarkflow.storable import storable
from landmarkflow.study.graph import StateGraph


@storable
@dataclass(frozen=True)
class Hazard(CoxEstimate):
    times: np.ndarray  # of the ticks
    thin: Rates | None = None  # on a reset clock, what stands in for jumps where few are at risk

    @classmethod
    def of(cls, fitted: CoxEstimate, clock: np.ndarray) -> "Hazard":
        return cls(fitted.regression, fitted.events, fitted.ticks, fitted.jumps, fitted.scaled, clock[fitted.ticks])

    @classmethod
    def pooled(cls, hazards: Sequence["Hazard"]) -> "Hazard":
        """Of several imputations: the mean slopes, and the mean jumps at a common centre."""
        first, regression = hazards[0], pool([hazard.regression for hazard in hazards])
        if regression is None:
            return replace(first, regression=None)
        centre = regression.centre[:, None]
        shares = np.concatenate([relative_risk(h.regression, centre) for h in hazards if h.regression]) / len(hazards)
        return replace(
            first,
            regression=replace(regression, intercepts=np.zeros(1)),
            jumps=shares @ [hazard.jumps for hazard in hazards],
            scaled=shares @ [hazard.scaled for hazard in hazards],
            thin=first.thin and replace(first.thin, rates=shares @ [h.thin.rates for h in hazards if h.thin]),
        )

    def thinned(self, most: int) -> "Hazard":
        """Each run of jumps becomes one, at its mean time."""
        if len(self.times) <= most:
            return self
        starts, sizes = (
            np.linspace(0, len(self.times), most, endpoint=False).astype(int),
            summable(self.scaled),
        )
        sums = np.add.reduceat(sizes, starts)
        times = np.add.reduceat(sizes * self.times, starts) / sums
        return replace(self, ticks=self.ticks[starts], times=times, jumps=sums, scaled=sums)

    def emptied(self) -> "Hazard":
        return replace(self._only(np.zeros(len(self.ticks), bool)), events=0.0, thin=None)

    def _only(self, kept: np.ndarray) -> "Hazard":
        return replace(
            self, ticks=self.ticks[kept], times=self.times[kept], jumps=self.jumps[kept], scaled=self.scaled[kept]
        )

    def steadied(self, spells: Spells, weights: np.ndarray, x: np.ndarray, clock: np.ndarray) -> "Hazard":
        if self.regression is None or not self.events:
            return self
        rates, replaced = thin_rates(spells, weights, relative_risk(self.regression, x), clock)
        return replace(self._only(~np.isin(self.ticks, replaced)), thin=rates)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the cumulative hazard at each."""
        if self.thin is None:
            return self.times, np.cumsum(self.jumps)
        times = np.union1d(self.times, self.thin.starts[1:])
        jumped = np.append(0, np.cumsum(self.jumps))[np.searchsorted(self.times, times, "right")]
        return times, jumped + self.thin.cumulative(times)


@dataclass(frozen=True)
class Timeline:
    """The rows at risk of each edge, and the time of each tick."""

    spells: list[Spells]
    stays: list[np.ndarray]  # the stay behind each row
    clock: np.ndarray


def timeline(graph: StateGraph, paths: Paths, clock: np.ndarray) -> Timeline:
    by_stop = np.argsort(paths.stop, kind="stable")  # so that sums over risk sets run through memory in order
    in_state = {state: by_stop[paths.source[by_stop] == state] for state in graph.transient}
    stays = {state: paths.take(rows) for state, rows in in_state.items()}
    spells = []
    for source, destination in graph.edges:
        in_source = stays[source]
        spells.append(
            Spells(
                in_source.subject,
                in_source.start,
                in_source.stop,
                in_source.destination == destination,
                in_source.destination != CENSORED,
                in_source.scale,
            )
        )
    return Timeline(spells, [in_state[source] for source, _ in graph.edges], clock)


def forward_timeline(cohort: Cohort) -> Timeline:
    return cohort.remember("forward", lambda: timeline(cohort.graph, cohort.observed, cohort.clock))


def entry_times(cohort: Cohort) -> np.ndarray:
    """When each stay's state was entered, counted from the landmark."""
    paths = cohort.observed
    sojourn = cohort.people["sojourn"].values[paths.subject]
    entered = np.where(run_starts(paths.subject), -sojourn, cohort.clock[paths.start])
    return entered[entering_stay(paths.subject, paths.source)]


def reset_timeline(cohort: Cohort) -> Timeline:
    """A stay under way at the landmark or after a gap enters late, at its sojourn. Tick 0 is just before duration 0."""

    def build() -> Timeline:
        paths, entered = cohort.observed, entry_times(cohort)
        ends = np.minimum(cohort.clock[paths.stop], cohort.window) - entered
        durations, ticks = np.unique(
            merge_close(np.stack([np.maximum(cohort.clock[paths.start] - entered, 0), ends])), return_inverse=True
        )
        start, stop = ticks.reshape(2, -1) + 1
        under_way = run_starts(paths.subject) | ~run_starts(paths.source)
        start = np.where(under_way, np.minimum(start, stop - 1), 0)
        stop = np.where(paths.start == paths.stop, start, stop)  # censored on arrival: never at risk
        reset = replace(paths, start=start, stop=stop)
        return timeline(cohort.graph, reset, np.concatenate([[0.0], durations]))

    return cohort.remember("reset", build)
