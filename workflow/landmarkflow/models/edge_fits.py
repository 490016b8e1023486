"""Predicting from a hazard for each edge, on either clock. Any method that fits such hazards can give these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from landmarkflow.data.covariates import People
from landmarkflow.models.base import Fit, Groups, Horizons, MatrixRow, curve_grid, saved_as
from landmarkflow.models.cox_regression import relative_risk
from landmarkflow.models.cox_replicates import summable
from landmarkflow.models.equations import Equation, Size
from landmarkflow.models.forms import PLAIN, REGRESSION, each, plain, record
from landmarkflow.models.hazards import Hazard
from landmarkflow.models.merging import Merger, risk_tiers
from landmarkflow.models.propagation import Schedule, propagate
from landmarkflow.models.renewal import EntryGrid, propagate_renewal
from landmarkflow.models.ridge import Regression
from landmarkflow.models.running_sums import RunningSums
from landmarkflow.models.stepped import SAVED_STEPS, Gathered, SteppedFit
from landmarkflow.models.support import Support
from landmarkflow.models.thin_hazards import Rates
from landmarkflow.study.conservation import check_predictions
from landmarkflow.study.targets import Process

_HAZARD = record(
    Hazard,
    plain("events", "ticks", "times", "jumps", "scaled")
    | {"regression": REGRESSION, "thin": record(Rates, plain("starts", "rates"))},
)
_EDGES = {"formulas": PLAIN, "hazards": each(_HAZARD)}


@dataclass(frozen=True)
class EdgeFit(Fit):
    """What the two clocks share."""

    formulas: tuple[str, ...]  # by edge
    hazards: tuple[Hazard, ...]  # by edge

    def live(self, process: Process) -> list[int]:
        return [process.study_edges[edge] for edge in process.live_edges]

    def risks(self, people: People, process: Process) -> np.ndarray | None:
        """Shaped (live edge, person), or None if an edge that the process can reach has no fit."""
        x = {formula: design.matrix(people) for formula, design in self.designs.items()}
        risks = []
        for edge in self.live(process):
            if (regression := self.hazards[edge].regression) is None:
                return None
            risks.append(relative_risk(regression, x[self.formulas[edge]]))
        return np.array(risks)

    def informants(self, origin: int) -> int:
        return self.basis.visitors.get(origin, 0)

    def _without_few(self) -> Self:
        edges = zip(self.basis.graph.edges, self.hazards, strict=True)
        return replace(
            self, hazards=tuple(hazard.emptied() if self.basis.secluded(a) else hazard for (a, _), hazard in edges)
        )

    def _support(self, process: Process, horizon: float) -> Support:
        support = Support()
        for edge in self.live(process):
            hazard, name = self.hazards[edge], self.basis.graph.edge_name(edge)
            if hazard.regression is None:
                reason = f"the unpenalised fit for {name} does not exist (a slope is infinite); use `penalty: auto`"
                support += Support(obstacles=(reason,))
            elif not hazard.events:
                support += Support(cautions=(f"no events on {name}",))
            elif slopes := len(hazard.regression.kept):
                support += Support(events_per_parameter=hazard.events / slopes)
        return support

    def equations(self) -> Iterator[Equation]:
        for edge, (formula, hazard) in enumerate(zip(self.formulas, self.hazards, strict=True)):
            if (
                hazard.regression is not None
                and hazard.events
                and not self.basis.few_in(self.basis.graph.edges[edge][0])
            ):
                keys = self._edge_keys(edge) | {"events": hazard.events}
                yield Equation(keys, self.designs[formula], hazard.regression)

    def sizes(self) -> Iterator[Size]:
        for edge, (formula, hazard) in enumerate(zip(self.formulas, self.hazards, strict=True)):
            yield from self._edge_size(edge, self.designs[formula], hazard.events)

    def pooled(self, fits: Sequence[Self]) -> Self:
        by_edge = zip(*(fit.hazards for fit in fits), strict=True)
        return replace(self, hazards=tuple(map(Hazard.pooled, by_edge)))


@saved_as("markov", _EDGES | plain("move_once", "merge"))
@dataclass(frozen=True)
class MarkovFit(EdgeFit):
    move_once: bool
    merge: bool

    def compact(self, horizons: Horizons) -> Fit:
        sizes = [summable(h.scaled if self.move_once else h.jumps)[:, None] for h in self.hazards]
        return self.stepped([hazard.regression for hazard in self.hazards], sizes, horizons).compact(horizons)

    def stepped(
        self, regressions: Sequence[Regression | None], sizes: Sequence[np.ndarray], horizons: Horizons
    ) -> SteppedFit:
        """With other slopes and jumps (time, replicate) on each edge."""
        ends = self.basis.inclusive(self.curve_horizons(horizons)[1:])
        steps = Gathered.of(
            [h.ticks for h in self.hazards], [h.times for h in self.hazards], sizes, self.move_once, ends
        )
        return SteppedFit(self.basis, self.designs, self.formulas, tuple(regressions), steps)

    def _predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        return {process: stacked[0] for process, stacked in self._in_batches(groups, horizons, integrate=False)}

    def trace(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        able = {process: people for process, people in groups.items() if process.origin in self.basis.origins}
        traces = dict(self._in_batches(able, horizons, integrate=True))
        for process, stacked in traces.items():
            check_predictions(stacked[0], process, one_curve=True)
        return traces | super().trace({p: people for p, people in groups.items() if p not in able}, horizons)

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        """From each horizon to the next, using every event time."""
        if (risk := self.risks(people, process)) is None:
            return
        states, reach = process.graph.states, self.basis.inclusive([0, *horizons])
        by_state = replace(process, outcomes=states, outcome_of=tuple(range(len(states))))
        sources = [state for state in process.reachable if state in process.graph.transient]
        whole = schedule_of([self.hazards[edge] for edge in self.live(process)], self.move_once)
        risk, origin = np.tile(risk, len(sources)), np.repeat(sources, len(people))
        for index, (start, stop) in enumerate(pairwise([0, *horizons])):
            moved = propagate(whole.between(reach[index], reach[index + 1]), by_state, risk, reach[[index + 1]], origin)
            yield from ((start, stop, source, moved[0, 0][:, origin == source]) for source in sources)

    def _in_batches(self, groups: Groups, horizons: Horizons, integrate: bool) -> Iterator[tuple[Process, np.ndarray]]:
        """Origins that reach the same edges go through the jumps together."""
        batches: dict[object, dict[Process, People]] = {}
        for process, people in groups.items():
            batches.setdefault((process.graph, *process.live_edges), {})[process] = people
        for batch in batches.values():
            ends = np.cumsum([len(people) for people in batch.values()])
            yield from zip(batch, np.split(self._propagate(batch, horizons, integrate), ends[:-1], -1), strict=True)

    def _propagate(self, batch: Groups, horizons: Horizons, integrate: bool) -> np.ndarray:
        process = next(iter(batch))
        origin = np.concatenate([np.full(len(people), member.origin) for member, people in batch.items()])
        shape = (1 + integrate, len(horizons), len(process.outcomes))
        risks = [by_edge for people in batch.values() if (by_edge := self.risks(people, process)) is not None]
        if not risks:
            return np.full((*shape, len(origin)), np.nan)
        distinct, copies = distinct_columns(np.vstack([np.hstack(risks), origin]))
        risk, origin = distinct[:-1], distinct[-1].astype(int)
        schedule = schedule_of([self.hazards[edge] for edge in self.live(process)], self.move_once)
        reach = self.basis.inclusive(horizons)
        if not self.merge:
            return propagate(schedule, process, risk, reach, origin, integrate)[..., copies]
        # Always cutting at the curve's grid gives one answer whether or not the whole curve is asked for.
        cuts = self.basis.inclusive(curve_grid(self.basis.window, horizons))
        merger = Merger(schedule, [process.graph.edges[edge] for edge in process.live_edges], cuts)
        tiers, result = risk_tiers(risk), np.empty((*shape, len(origin)))
        for tier in np.unique(tiers):
            in_tier = np.flatnonzero(tiers == tier)
            result[..., in_tier] = propagate(
                merger.at_tier(tier), process, risk.take(in_tier, 1), reach, origin[in_tier], integrate
            )
        return result[..., copies]


@saved_as("semi_markov", _EDGES | {"grid": record(EntryGrid, plain("width", "lattice"))})
@dataclass(frozen=True)
class SemiMarkovFit(EdgeFit):
    grid: EntryGrid

    def compact(self, horizons: Horizons) -> Self:
        fit = self.shareable()
        return replace(fit, hazards=tuple(hazard.thinned(4 * SAVED_STEPS) for hazard in fit.hazards))

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        risk = self.risks(people, process)
        if risk is None:
            return self._blank(people, process, horizons)
        known, copies = distinct_columns(np.vstack([risk, people["sojourn"].values]))
        hazards = [self.hazards[edge] for edge in self.live(process)]
        curves = [partial(self._between, hazard, RunningSums(hazard.scaled)) for hazard in hazards]
        window = self.basis.window
        return propagate_renewal([*curves], process, known[:-1], known[-1], self.grid, window, horizons)[..., copies]

    def _between(self, hazard: Hazard, jumps: RunningSums, durations: np.ndarray) -> np.ndarray:
        passed = np.searchsorted(hazard.times, durations, "right")
        gathered = jumps.between(passed[..., :-1], passed[..., 1:])
        if hazard.thin is None:
            return gathered
        if self.grid.lattice:  # nobody leaves between its points
            durations = np.floor(durations / self.grid.width + 1e-7) * self.grid.width
        return gathered + np.maximum(np.diff(hazard.thin.cumulative(durations)), 0)


def schedule_of(hazards: list[Hazard], move_once: bool = True) -> Schedule:
    sizes = [hazard.scaled if move_once else hazard.jumps for hazard in hazards]
    return Schedule.of([h.ticks for h in hazards], [h.times for h in hazards], sizes, move_once)


def distinct_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """People with equal values are propagated once. Also gives each person's place among the distinct."""
    sample = values[:, :2000].sum(0)
    if len(sample) < 20 or len(np.unique(sample)) > 0.9 * len(sample):
        return values, slice(None)
    group = pd.DataFrame(values.T).groupby(list(range(len(values))), sort=False, dropna=False).ngroup().to_numpy()
    return values[:, np.unique(group, return_index=True)[1]], group
