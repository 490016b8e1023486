"""Carrying people's state probabilities through a sequence of hazard jumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from landmarkflow.study.targets import Process

_PEOPLE_PER_PASS = 32_768  # keeps one pass within the processor's cache
_MATRIX_VALUES = 100_000
_LARGEST_SERIES = 10.0  # total rate above which squaring matrices is quicker
_FEW = 900  # the work per step below which multiplying matrices in bulk beats stepping in Python


@dataclass(frozen=True)
class Schedule:
    """Jumps in order. Those with one `step` happen together; a person's rate is `size` times their risk."""

    step: np.ndarray  # (jump,) 0, 1, 2, ... without gaps
    edge: np.ndarray  # (jump,) position among the process's live edges
    size: np.ndarray  # (jump,)
    times: np.ndarray  # (step,)
    move_once: bool  # a product-limit step; otherwise the matrix exponential

    @classmethod
    def of(
        cls, ticks: Sequence[np.ndarray], times: Sequence[np.ndarray], sizes: Sequence[np.ndarray], once: bool
    ) -> "Schedule":
        """From each edge's own jumps."""
        edge = np.repeat(np.arange(len(ticks)), [len(of_edge) for of_edge in ticks])
        return cls.sorted(np.concatenate(ticks), edge, np.concatenate(sizes), np.concatenate(times), once)

    @classmethod
    def sorted(cls, tick: np.ndarray, edge: np.ndarray, size: np.ndarray, time: np.ndarray, once: bool) -> "Schedule":
        order = np.argsort(tick, kind="stable")
        new = np.diff(tick[order], prepend=-1) > 0
        return cls(np.cumsum(new) - 1, edge[order], size[order], time[order][new], once)

    def between(self, start: float, stop: float) -> "Schedule":
        low, high = np.searchsorted(self.times, [start, stop], "right")
        jumps = slice(self.bounds[low], self.bounds[high])
        return Schedule(
            self.step[jumps] - low, self.edge[jumps], self.size[jumps], self.times[low:high], self.move_once
        )

    @cached_property
    def bounds(self) -> np.ndarray:
        """The jumps of step i are bounds[i], ..., bounds[i + 1] - 1."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.step))])


def propagate(
    schedule: Schedule,
    process: Process,
    risk: np.ndarray,
    horizons: np.ndarray,
    origin: np.ndarray | int,
    integrate: bool = False,
) -> np.ndarray:
    """Probabilities (1, horizon, outcome, person) from `risk` (live edge, person) and each person's origin.

    With `integrate` the first axis has a second entry: the expected time in each outcome up to the horizon.
    """
    reachable = sorted(process.reachable, key=lambda state: state in process.graph.absorbing)  # transient first
    ends = np.array([[reachable.index(s) for s in process.graph.edges[e]] for e in process.live_edges])
    people = risk.shape[1]
    start = (np.array(reachable)[:, None] == np.broadcast_to(origin, people)).astype(float)
    stops = np.searchsorted(schedule.times, horizons, "right")
    ends_of_areas = horizons if integrate else None
    if people * len(reachable) * (ends[:, 0].max() + 1) ** 1.5 <= _FEW:
        states = _by_matrices(schedule, ends, start, risk, stops, ends_of_areas)
    else:
        parts = [slice(low, low + _PEOPLE_PER_PASS) for low in range(0, people, _PEOPLE_PER_PASS)]
        passes = [_by_steps(schedule, ends, start[:, part], risk[:, part], stops, ends_of_areas) for part in parts]
        states = np.concatenate(passes, axis=-1)
    result = np.zeros((len(states), len(horizons), len(process.outcomes), people))
    for position, state in enumerate(reachable):
        result[:, :, process.outcome_of[state]] += states[:, :, position]
    return result


def _by_steps(
    schedule: Schedule,
    ends: np.ndarray,
    start: np.ndarray,
    risk: np.ndarray,
    stops: np.ndarray,
    horizons: np.ndarray | None,
) -> np.ndarray:
    """One step at a time for many people: (probability and, given `horizons`, time; horizon, state, person)."""
    state = start.copy()
    rows, risks, moved = list(state), list(np.ascontiguousarray(risk)), np.empty(risk.shape[1])
    change, last_size = list(np.zeros(risk.shape)), [0.0] * len(risk)
    bounds, edges, sizes, pairs = (a.tolist() for a in (schedule.bounds, schedule.edge, schedule.size, ends))
    result, done = np.empty((1 if horizons is None else 2, len(stops), *state.shape)), 0
    area, now = np.zeros_like(state), 0.0
    for horizon, stop in enumerate(stops.tolist()):
        for step in range(done, stop):
            if horizons is not None and schedule.times[step] > now:
                area += state * (schedule.times[step] - now)
                now = schedule.times[step]
            low, high = bounds[step], bounds[step + 1]
            if high - low == 1:
                edge, size = edges[low], sizes[low]
                source, destination = pairs[edge]
                if size != last_size[edge]:  # merged runs use each size twice
                    last_size[edge] = size
                    np.expm1(np.multiply(risks[edge], -size, moved), change[edge])
                np.multiply(change[edge], rows[source], moved)
                rows[source] += moved
                rows[destination] -= moved
                continue
            jumps = [(*pairs[edges[j]], risks[edges[j]] * sizes[j]) for j in range(low, high)]
            if schedule.move_once:
                _move_once(rows, jumps)
            elif (bound := sum(rate.max() for _, _, rate in jumps)) < _LARGEST_SERIES:
                _move_freely(state, jumps, bound)
            else:
                state[:] = _times(state, _step_matrices(schedule, ends, len(start), risk, step, step + 1)[..., 0])
        result[0, horizon], done = state, stop
        if horizons is not None:
            result[1, horizon] = area + state * (horizons[horizon] - now)
    return result


def advance(start: np.ndarray, edges: Sequence[tuple[int, int]], hazards: np.ndarray, move_once: bool) -> np.ndarray:
    """(step + 1, state, person), where each person has hazards of their own (edge, step, person) over each step."""
    path = np.repeat(start[None], hazards.shape[1] + 1, axis=0)
    for step, state in enumerate(path[1:]):
        state[:] = path[step]
        jumps = [(*edge, hazard) for edge, hazard in zip(edges, hazards[:, step], strict=True)]
        if move_once:
            _move_once(list(state), jumps)
            continue
        total = hazards[:, step].sum(0)
        if (fast := total >= _LARGEST_SERIES).any():
            rates = np.zeros((fast.sum(), len(start), len(start)))
            rates[:, *np.array(edges).T] = hazards[:, step, fast].T
            jumps = [(a, b, hazard * ~fast) for a, b, hazard in jumps]
        _move_freely(state, jumps, total[~fast].max(initial=0) + 1e-300)
        if fast.any():
            state[:, fast] = np.einsum("an,nab->bn", path[step][:, fast], exponential(rates))
    return path


def _move_once(rows: list[np.ndarray], jumps: list[tuple[int, int, np.ndarray]]) -> None:
    totals: dict[int, np.ndarray] = {}
    for source, _, rate in jumps:
        totals[source] = totals[source] + rate if source in totals else rate + 1e-300
    per_rate = {}
    for source, total in totals.items():
        leaving = np.expm1(-total) * rows[source]
        rows[source] += leaving
        per_rate[source] = leaving / total
    for source, destination, rate in jumps:
        rows[destination] -= per_rate[source] * rate


def _move_freely(state: np.ndarray, jumps: list[tuple[int, int, np.ndarray]], bound: float) -> None:
    """The matrix exponential by uniformisation: a Poisson number of chances to move, `bound` on average."""
    sources, destinations, rates = (np.array(part) for part in zip(*jumps, strict=True))
    states = np.arange(len(state))[:, None]
    arrives, staying = 1.0 * (states == destinations), np.maximum(bound - (states == sources) @ rates, 0)
    term, chance = state * np.exp(-bound), 1.0
    state[:] = term
    for order in count(1):
        arriving = arrives @ (term[sources] * rates)
        term *= staying
        term += arriving
        term *= 1 / order
        state += term
        chance *= bound / order
        if chance * bound < 1e-16:
            return


def _by_matrices(
    schedule: Schedule,
    ends: np.ndarray,
    start: np.ndarray,
    risk: np.ndarray,
    stops: np.ndarray,
    horizons: np.ndarray | None,
) -> np.ndarray:
    """Many steps at a time for a few people: the same as `_by_steps`."""
    state = start[..., None]
    reached = np.repeat(state, len(stops), axis=-1)
    # The time spent in a state up to h is h * p(h) less the sum of t * (the change in p at t).
    moment, moments = np.zeros_like(state), np.zeros_like(reached)
    size = max(_MATRIX_VALUES // (start.size * (ends[:, 0].max() + 1)), 16)
    for low in range(0, stops.max(), size):
        high = min(low + size, stops.max())
        path = _running_product(state, _step_matrices(schedule, ends, len(start), risk, low, high))
        here = np.flatnonzero((stops > low) & (stops <= high))
        reached[..., here], state = path[..., stops[here] - low], path[..., -1:]
        if horizons is not None:
            running = moment + np.cumsum(np.diff(path) * schedule.times[low:high], axis=-1)
            moments[..., here], moment = running[..., stops[here] - low - 1], running[..., -1:]
    return np.array([reached] if horizons is None else [reached, reached * horizons - moments]).transpose(0, 3, 1, 2)


def _times(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Vectors (state, ...) times matrices (transient state, state, ...), whose absorbing rows are implied."""
    product = vectors[0] * matrices[0]
    for state in range(1, len(matrices)):
        product += vectors[state] * matrices[state]
    product[len(matrices) :] += vectors[len(matrices) :]
    return product


def _running_product(start: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(state, person, step + 1): the vector before and after each step, in log(steps) rounds of pairing."""
    steps = matrices.shape[-1]
    path = np.empty((*start.shape[:2], steps + 1))
    if steps > 1:
        pairs = _times(matrices[..., :-1:2].swapaxes(0, 1), matrices[:, :, None, :, 1::2]).swapaxes(0, 1)
        path[..., ::2] = _running_product(start, pairs)
    else:
        path[..., :1] = start
    path[..., 1::2] = _times(path[..., :-1:2], matrices[..., ::2])
    return path


def _step_matrices(
    schedule: Schedule, ends: np.ndarray, states: int, risk: np.ndarray, low: int, high: int
) -> np.ndarray:
    """Transition matrices (transient state, state, person, step) of the steps low, ..., high - 1."""
    jumps, transient = slice(schedule.bounds[low], schedule.bounds[high]), ends[:, 0].max() + 1
    sizes = np.zeros((len(ends), 1, high - low))
    sizes[schedule.edge[jumps], 0, schedule.step[jumps] - low] = schedule.size[jumps]
    matrices = np.zeros((transient, states, risk.shape[1], high - low))
    matrices[*ends.T] = risk[..., None] * sizes
    tied = np.flatnonzero((np.diff(schedule.bounds[low : high + 1]) > 1) & (not schedule.move_once))
    if len(tied):
        rates = np.zeros((risk.shape[1], len(tied), states, states))
        rates[:, :, :transient] = matrices[..., tied].transpose(2, 3, 0, 1)
    total = matrices.sum(1) + 1e-300
    leaving = -np.expm1(-total)
    matrices *= (leaving / total)[:, None]
    matrices[range(transient), range(transient)] = 1 - leaving
    if len(tied):
        matrices[..., tied] = exponential(rates)[:, :, :transient].transpose(2, 3, 0, 1)
    return matrices


def exponential(rates: np.ndarray) -> np.ndarray:
    """exp(Q) for a stack of generators given by their off-diagonal rates.

    Every term is non-negative and impossible moves stay exactly 0, which general routines do not promise.
    """
    identity, exits = np.eye(rates.shape[-1]), rates.sum(-1, keepdims=True)
    fastest = exits.max(-2, keepdims=True)
    halvings = np.ceil(np.log2(np.maximum(fastest, 0.25) / 0.25))
    shifted = (rates + (fastest - exits) * identity) / 2**halvings
    result = identity + shifted / 12
    for order in range(11, 0, -1):
        result = identity + shifted @ result / order
    result *= np.exp(-fastest / 2**halvings)
    for done in range(int(halvings.max(initial=0))):
        more = halvings[..., 0, 0] > done
        squared = result[more] @ result[more]
        result[more] = squared / squared.sum(-1, keepdims=True)  # or rounding would double each time
    return result
