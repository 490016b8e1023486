"""The fitted panel model, and its predictions from the last visit."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import DrawnFit, Horizons, MatrixRow, by_outcome, saved_as
from landmarkflow.models.equations import Equation, Size
from landmarkflow.models.forms import REGRESSION, each, plain, record
from landmarkflow.models.panel.likelihood import LARGEST_LOG_RATIO
from landmarkflow.models.pooling import pool, total_covariance
from landmarkflow.models.propagation import advance
from landmarkflow.models.ridge import Regression
from landmarkflow.models.support import Support
from landmarkflow.storable import storable
from landmarkflow.study.formula import SINCE_VISIT
from landmarkflow.study.targets import Process
from landmarkflow.study.targets.unseen import joint

NOT_CONVERGED = "the panel model did not converge; use `penalty: auto`, or fewer transitions"
UNIDENTIFIED = "the visits cannot identify"


@storable
@dataclass(frozen=True)
class Intensity:
    """Of one edge. Its regression has an equation for each replicate."""

    formula: str
    regression: Regression
    levels: np.ndarray  # (period, replicate) log rates, to which the regression adds
    moves: float  # expected, given the visits
    identified: np.ndarray  # (period,)

    @classmethod
    def pooled(cls, edges: Sequence["Intensity"]) -> "Intensity":
        regression, moves = pool([edge.regression for edge in edges]), float(np.mean([edge.moves for edge in edges]))
        assert regression
        levels = np.mean([edge.levels for edge in edges], axis=0)
        return cls(edges[0].formula, regression, levels, moves, np.all([edge.identified for edge in edges], axis=0))

    def rates(self, x: np.ndarray) -> np.ndarray:
        """(period, replicate and person)"""
        ratios = np.minimum(self.regression.linear(x), LARGEST_LOG_RATIO)
        return np.exp(self.levels[..., None] + ratios).reshape(len(self.levels), -1)


_INTENSITY = record(Intensity, plain("formula", "levels", "moves", "identified") | {"regression": REGRESSION})


@saved_as("panel", plain("cuts", "exact", "converged") | {"edges": each(_INTENSITY)})
@dataclass(frozen=True)
class PanelFit(DrawnFit):
    cuts: tuple[float, ...]
    exact: tuple[int, ...]
    converged: bool
    edges: tuple[Intensity, ...]
    covariance: np.ndarray | None = None  # (edge, period, edge, period) of the levels, for an unshrunk fit

    @property
    def replicates(self) -> int:
        return self.edges[0].levels.shape[1]

    def _without_few(self) -> Self:
        edges = list(self.edges)
        for index, (edge, (source, _)) in enumerate(zip(self.edges, self.basis.graph.edges, strict=True)):
            if self.basis.secluded(source) and self.basis.visitors.get(source):
                flat = replace(
                    edge.regression,
                    intercepts=0 * edge.regression.intercepts,
                    slopes=0 * edge.regression.slopes,
                    covariance=None,
                )
                edges[index] = Intensity(
                    edge.formula, flat, np.full_like(edge.levels, -np.inf), 0.0, np.zeros_like(edge.identified)
                )
        return replace(self, edges=tuple(edges))

    def _support(self, process: Process, horizon: float) -> Support:
        if not self.converged:
            return Support(obstacles=(NOT_CONVERGED,))
        support, now = Support(), self.basis.landmark
        periods = slice(bisect_right(self.cuts, now), bisect_left(self.cuts, now + horizon) + 1)
        for index in (process.study_edges[edge] for edge in process.live_edges):
            edge = self.edges[index]
            if not edge.identified[periods].all():
                support += Support(cautions=(f"{UNIDENTIFIED} the rate of {self.basis.graph.edge_name(index)}",))
            elif slopes := len(edge.regression.kept):
                support += Support(events_per_parameter=edge.moves / slopes)
        return support

    def equations(self) -> Iterator[Equation]:
        for index, (edge, (source, _)) in enumerate(zip(self.edges, self.basis.graph.edges, strict=True)):
            if self.converged and not self.basis.few_in(source):
                keys = self._edge_keys(index) | {"events": round(edge.moves)}
                yield Equation(keys, self.designs[edge.formula], edge.regression)

    def sizes(self) -> Iterator[Size]:
        for index, edge in enumerate(self.edges):
            yield from self._edge_size(index, self.designs[edge.formula], round(edge.moves))

    def pooled(self, fits: Sequence[Self]) -> Self:
        edges = tuple(map(Intensity.pooled, zip(*(fit.edges for fit in fits), strict=True)))
        covariance = self.covariance
        if covariance is not None:
            levels = np.array([[edge.levels for edge in fit.edges] for fit in fits]).reshape(len(fits), -1)
            within = np.array([fit.covariance for fit in fits]).reshape(*levels.shape, -1)
            covariance = total_covariance(levels, within).reshape(covariance.shape)
        return replace(self, edges=edges, covariance=covariance, converged=all(fit.converged for fit in fits))

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        rates = self._rates(people)
        for state in set(process.reachable) & set(process.graph.transient):
            known = np.zeros((len(process.graph.states), len(people)))
            known[state] = 1
            for start, stop in pairwise([0, *horizons]):
                yield start, stop, state, self._onwards(known, rates, process, start, [stop])[0]

    def _outcomes(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        rates = self._rates(people)
        since = people.columns[SINCE_VISIT].values if SINCE_VISIT in people.columns else np.zeros(len(people))
        start = self._at_landmark(rates, process, np.tile(since, self.replicates))
        outcomes = by_outcome(self._onwards(start, rates, process, 0, horizons), process)
        return outcomes if self.converged else outcomes * np.nan

    def _rates(self, people: People) -> np.ndarray:
        """(edge, period, replicate and person)"""
        x = {formula: design.matrix(people) for formula, design in self.designs.items()}
        return np.array([edge.rates(x[edge.formula]) for edge in self.edges])

    def _at_landmark(self, rates: np.ndarray, process: Process, since: np.ndarray) -> np.ndarray:
        """(derived state, person), from the origin at the last visit and no exact absorption since."""
        both, now = joint(self.basis.graph, process), self.basis.landmark
        bounds = np.clip(np.array([-np.inf, *self.cuts, np.inf])[:, None], now - since, now)
        hazards = rates[list(both.study_edges)] * np.diff(bounds, axis=0)
        alive = np.array([state not in self.exact for _, state in both.pairs])
        chances = np.zeros((len(both.pairs), len(since)))
        chances[0] = 1
        for period in np.flatnonzero(hazards.any((0, 2))):
            chances = advance(chances, both.edges, hazards[:, [period]], move_once=False)[-1] * alive[:, None]
            chances[0] += 1e-300  # even if the model held survival to be impossible
            chances /= chances.sum(0)
        return (np.arange(len(process.graph.states))[:, None] == [derived for derived, _ in both.pairs]) @ chances

    def _onwards(
        self, start: np.ndarray, rates: np.ndarray, process: Process, since: float, horizons: Sequence[float]
    ) -> np.ndarray:
        """(horizon, derived state, person), from the chances at the time `since` after the landmark."""
        cuts = np.array(self.cuts) - self.basis.landmark
        times = np.union1d(cuts[(cuts > since) & (cuts < max(horizons))], [since, *horizons])
        live = [process.study_edges[edge] for edge in process.live_edges]
        hazards = rates[live][:, np.searchsorted(cuts, times[:-1], "right")] * np.diff(times)[:, None]
        edges = [process.graph.edges[edge] for edge in process.live_edges]
        return advance(start, edges, hazards, move_once=False)[np.searchsorted(times, horizons)]
