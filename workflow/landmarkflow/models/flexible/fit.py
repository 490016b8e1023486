"""The fitted model, and its predictions from any time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.models.base import DrawnFit, Groups, Horizons, MatrixRow, by_outcome, saved_as
from landmarkflow.models.equations import Size
from landmarkflow.models.flexible.bases import Functions
from landmarkflow.models.flexible.likelihood import LARGEST_LOG_RATE
from landmarkflow.models.flexible.parts import Evaluated, Part
from landmarkflow.models.flexible.predictors import Marker, Predictors
from landmarkflow.models.flexible.stepping import SojournFactor, ageing_path
from landmarkflow.models.flexible.timing import Timing
from landmarkflow.models.forms import COURSE, DESIGN, each, pairs, plain, record
from landmarkflow.models.propagation import advance
from landmarkflow.models.support import Support
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process

_FEW_PEOPLE = 2_000
_AGEING_STEPS = 25  # in the window, besides the model's own cuts


@storable
@dataclass(frozen=True)
class EdgeHazard:
    events: float
    log_rate: float  # the crude one, from which the parts depart
    parts: tuple[Part, ...]
    coefficients: np.ndarray  # (draw, coefficient). A fit has one draw.
    sojourn_cuts: np.ndarray | None = None

    def log_ratios(self, of_person: Evaluated, of_moment: Evaluated, chosen: list[Part]) -> np.ndarray:
        """The sum of some parts, shaped (moment, draw, person)."""
        draws, people, moments = len(self.coefficients), of_person.x.shape[1], of_moment.x.shape[1]
        sums: dict[tuple[Functions | None, bool], np.ndarray] = {}
        for part, end in zip(self.parts, accumulate(map(len, self.parts)), strict=True):
            if part in chosen:
                block = self.coefficients[:, end - len(part) : end].reshape(draws, *part.shape).swapaxes(0, 1)
                values = block @ of_person.product(part.person) if part.person else block
                key = part.moment, bool(part.person)
                sums[key] = sums.get(key, 0) + values
        total = np.zeros((moments, draws, people))
        for (moment, _), values in sums.items():
            total += np.tensordot(of_moment[moment].T, values, 1) if moment else values
        return total

    def rates(self, of_person: Evaluated, of_moment: Evaluated) -> np.ndarray:
        """(moment, draw and person), but for the factor for the sojourn."""
        ratios = self.log_ratios(of_person, of_moment, [part for part in self.parts if not part.of_sojourn])
        return np.exp(np.minimum(ratios, LARGEST_LOG_RATE) + self.log_rate).reshape(len(ratios), -1)

    def sojourn_factor(self, people: int) -> SojournFactor | None:
        if self.sojourn_cuts is None:
            return None
        bins = len(self.sojourn_cuts) + 1
        moments = np.zeros((5, bins + 1))
        moments[-2], moments[-1, -1] = [*range(bins), (bins - 1) / 2], 1
        ratios = self.log_ratios(
            Evaluated(np.zeros((0, 1))), Evaluated(moments), [part for part in self.parts if part.of_sojourn]
        )
        factors = np.exp(np.minimum(ratios[..., 0], LARGEST_LOG_RATE))
        factors = np.repeat(factors, people, axis=1) if factors.shape[1] > 1 else factors
        return SojournFactor(self.sojourn_cuts, factors[:-1], factors[-1])


@storable
@dataclass(frozen=True)
class Hazards:
    """All that the landmarks share."""

    predictors: Predictors
    timing: Timing
    edges: tuple[EdgeHazard, ...]

    @property
    def draws(self) -> int:
        return len(self.edges[0].coefficients)

    @classmethod
    def mixed(cls, several: Sequence["Hazards"], shares: np.ndarray) -> "Hazards":
        """Mixes of the log hazards of several imputations. `shares` is (new draw, their draws end to end)."""
        bounds, edges = np.cumsum([hazards.draws for hazards in several])[:-1], []
        for alike in zip(*(hazards.edges for hazards in several), strict=True):
            blocks = [part @ edge.coefficients for part, edge in zip(np.hsplit(shares, bounds), alike, strict=True)]
            parts = tuple(part for edge in alike for part in edge.parts)
            cuts = next((edge.sojourn_cuts for edge in alike if edge.sojourn_cuts is not None), None)
            edges.append(replace(alike[0], parts=parts, coefficients=np.hstack(blocks), sojourn_cuts=cuts))
        return replace(several[0], edges=tuple(edges))

    @classmethod
    def mean(cls, several: Sequence["Hazards"]) -> "Hazards":
        return cls.mixed(several, np.full((1, len(several)), 1 / len(several)))

    def only(self, draws: slice) -> "Hazards":
        return replace(self, edges=tuple(replace(edge, coefficients=edge.coefficients[draws]) for edge in self.edges))


def _ageing_steps(window: float, hazards: Sequence[EdgeHazard]) -> np.ndarray:
    """Even steps, but ever finer ones near the landmark if stays are short beside them."""
    usual = min(float(np.median(hazard.sojourn_cuts)) for hazard in hazards if hazard.sojourn_cuts is not None)
    steps = [0.0]
    while steps[-1] < window:
        steps.append(steps[-1] + np.clip(max(usual / 8, steps[-1] / 6), window / 5000, window / _AGEING_STEPS))
    return np.minimum(steps, window)


_FUNCTIONS = record(Functions, plain("rows", "linear", "knots", "table"))
_PART = record(Part, plain("kind", "terms") | {"person": each(_FUNCTIONS), "moment": _FUNCTIONS})
_EDGE = record(EdgeHazard, plain("events", "log_rate", "coefficients", "sojourn_cuts") | {"parts": each(_PART)})
_MARKER = record(Marker, plain("term", "knots", "scores") | {"course": COURSE})
_HAZARDS = record(
    Hazards,
    {
        "predictors": record(Predictors, {"design": DESIGN, "markers": each(_MARKER), "limits": pairs()}),
        "edges": each(_EDGE),
    }
    | {"timing": record(Timing, plain("cuts", "grouped", "move_once", "masses"))},
)


@saved_as("flexible", {"hazards": _HAZARDS, "usual_sojourn": pairs()})
@dataclass(frozen=True)
class FlexibleFit(DrawnFit):
    hazards: Hazards
    usual_sojourn: dict[int, float]  # by origin, for someone whose own is not given; NaN if some in training had none

    @property
    def replicates(self) -> int:
        return self.hazards.draws

    def _without_few(self) -> Self:
        edges = zip(self.basis.graph.edges, self.hazards.edges, strict=True)
        none = EdgeHazard(0.0, -np.inf, (), np.zeros((self.replicates, 0)))
        kept = tuple(none if self.basis.secluded(source) else hazard for (source, _), hazard in edges)
        return replace(self, hazards=replace(self.hazards, edges=kept))

    def sizes(self) -> Iterator[Size]:
        for edge, hazard in enumerate(self.hazards.edges):
            yield from self._edge_size(edge, self.hazards.predictors.design, round(hazard.events))

    def pooled(self, fits: Sequence[Self]) -> Self:
        fullest = max(fits, key=lambda fit: len(fit.basis.information))
        return replace(fullest, hazards=Hazards.mean([fit.hazards for fit in fits]))

    def _support(self, process: Process, horizon: float) -> Support:
        live = (process.study_edges[edge] for edge in process.live_edges)
        unseen = (self.basis.graph.edge_name(edge) for edge in live if not self.hazards.edges[edge].events)
        return Support(cautions=tuple(f"no events on {name}" for name in unseen))

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        """From each horizon to the next, unless what happens then depends on the sojourn."""
        if all(hazard.sojourn_cuts is None for hazard in self.hazards.edges):
            states = sorted(set(process.reachable) & set(process.graph.transient))
            for start, stop in pairwise([0, *horizons]):
                rows = self._states([(people, state) for state in states], process, process.live_edges, start, [stop])
                by_state = rows.reshape(-1, self.hazards.draws, len(states), len(people))
                for place, state in enumerate(states):
                    yield start, stop, state, by_state[:, :, place].reshape(len(by_state), -1)

    def _outcomes(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        return by_outcome(self._states([(people, process.origin)], process, process.live_edges, 0, horizons), process)

    def _predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """A few people take no longer than one, so origins with one graph and one kind of step go together."""
        if self.replicates > 1 or sum(map(len, groups.values())) > _FEW_PEOPLE:
            return super()._predict_groups(groups, horizons)
        batches: dict[object, list[Process]] = {}
        for process in groups:
            live = (self.hazards.edges[process.study_edges[edge]] for edge in process.live_edges)
            batches.setdefault((process.graph, any(edge.sojourn_cuts is not None for edge in live)), []).append(process)
        predicted: dict[Process, np.ndarray] = {}
        for batch in batches.values():
            edges = sorted({edge for process in batch for edge in process.live_edges})
            states = self._states(
                [(groups[process], process.origin) for process in batch], batch[0], edges, 0, horizons
            )
            parts = np.split(states, np.cumsum([len(groups[process]) for process in batch]), axis=-1)
            predicted |= {process: by_outcome(part, process) for process, part in zip(batch, parts, strict=False)}
        return predicted

    def _sojourns(self, people: People, state: int) -> np.ndarray:
        given = people.columns["sojourn"].values if "sojourn" in people.columns else np.full(len(people), np.nan)
        return np.where(np.isnan(given), self.usual_sojourn.get(state, np.nan), given)

    def _states(
        self,
        starts: Sequence[tuple[People, int]],
        process: Process,
        live: Sequence[int],
        since: float,
        horizons: Horizons,
    ) -> np.ndarray:
        """(horizon, derived state, draw and person), for groups in some state `since` that long after the landmark."""
        origin = np.concatenate([np.full(len(people), state) for people, state in starts])
        timing, landmark, draws = self.hazards.timing, self.basis.landmark, self.hazards.draws
        hazards = [self.hazards.edges[process.study_edges[edge]] for edge in live]
        edges = [process.graph.edges[edge] for edge in live]
        factors = {
            edge: factor for edge, hazard in enumerate(hazards) if (factor := hazard.sojourn_factor(len(origin)))
        }
        begin, *ends = timing.settled(landmark + np.array([since, *horizons]))
        # With sojourns the steps are approximate, so they must not depend on the horizons that are asked for.
        bounds = timing.settled(landmark + _ageing_steps(self.basis.window, self.hazards.edges)) if factors else ends
        times = np.union1d(timing.cuts[(timing.cuts > begin) & (timing.cuts < max(bounds))], [begin, *bounds])
        start = 1.0 * (np.arange(len(process.graph.states))[:, None] == np.tile(origin, draws))
        if len(times) == 1:
            return np.repeat(start[None], len(horizons), axis=0)
        middle = timing.middles[np.searchsorted(timing.cuts[1:-1], (times[1:] + times[:-1]) / 2)]
        moments = Evaluated(np.array([middle, np.maximum(middle - landmark, 0), np.full(len(middle), landmark)]))
        of_person = Evaluated(np.hstack([self.hazards.predictors.matrix(people, landmark) for people, _ in starts]))
        rates = np.array([hazard.rates(of_person, moments) for hazard in hazards])
        if not factors:
            return advance(start, edges, rates * np.diff(times)[:, None], timing.move_once)[
                np.searchsorted(times, ends)
            ]
        sojourn = np.concatenate([self._sojourns(*group) for group in starts])
        path = ageing_path(start, edges, rates, times, factors, np.tile(sojourn, draws), timing.move_once)
        place = np.interp(ends, times, np.arange(len(times)))
        below, share = np.minimum(place.astype(int), len(times) - 2), place[:, None, None]
        return path[below] * (below[:, None, None] + 1 - share) + path[below + 1] * (share - below[:, None, None])
