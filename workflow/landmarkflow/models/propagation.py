"""Carrying people's state probabilities through a sequence of hazard jumps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landmarkflow.study.conservation import check_vectors
from landmarkflow.study.targets import Process

_PEOPLE_PER_PASS = 8192  # keeps one pass within the processor's cache
_MATRIX_VALUES = 150_000
_FEW = 400  # people x states^2 below which multiplying matrices in bulk beats stepping in Python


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
        edge = np.repeat(np.arange(len(ticks)), [len(own) for own in ticks])
        return cls.sorted(np.concatenate(ticks), edge, np.concatenate(sizes), np.concatenate(times), once)

    @classmethod
    def sorted(
        cls, tick: np.ndarray, edge: np.ndarray, size: np.ndarray, time: np.ndarray, once: bool
    ) -> "Schedule":
        order = np.argsort(tick, kind="stable")
        new = np.diff(tick[order], prepend=-1) > 0
        return cls(np.cumsum(new) - 1, edge[order], size[order], time[order][new], once)

    def between(self, start: float, stop: float) -> "Schedule":
        low, high = np.searchsorted(self.times, [start, stop], "right")
        jumps = slice(self.bounds[low], self.bounds[high])
        return Schedule(self.step[jumps] - low, self.edge[jumps], self.size[jumps], self.times[low:high], self.move_once)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The jumps of step i are bounds[i], ..., bounds[i + 1] - 1."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.step))])


def propagate(
    schedule: Schedule, process: Process, risk: np.ndarray, horizons: np.ndarray, integrate: bool = False
) -> np.ndarray:
    """Probabilities (1, horizon, outcome, person) from `risk` (live edge, person).

    With `integrate` the first axis has a second entry: the expected time in each outcome up to the horizon.
    """
    reachable = process.reachable
    ends = np.array([[reachable.index(s) for s in process.graph.edges[e]] for e in process.live_edges])
    start = np.eye(len(reachable))[reachable.index(process.origin)]
    stops = np.searchsorted(schedule.times, horizons, "right")
    people = risk.shape[1]
    if integrate or people * len(start) ** 2 <= _FEW:
        states = _by_matrices(schedule, ends, start, risk, stops, horizons)[: 1 + integrate]
    else:
        parts = np.array_split(risk, -(-people // _PEOPLE_PER_PASS), axis=1)
        states = np.concatenate([_by_steps(schedule, ends, start, part, stops) for part in parts], -1)[None]
    result = np.zeros((len(states), len(horizons), len(process.outcomes), people))
    for position, state in enumerate(reachable):
        result[:, :, process.outcome_of[state]] += states[:, :, position]
    return result


def _by_steps(
    schedule: Schedule, ends: np.ndarray, start: np.ndarray, risk: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """One step at a time for many people: (horizon, state, person)."""
    state = np.repeat(start[:, None], risk.shape[1], axis=1)
    rows, risks, moved = list(state), list(risk), np.empty(risk.shape[1])
    bounds, edges, sizes, pairs = (a.tolist() for a in (schedule.bounds, schedule.edge, schedule.size, ends))
    result, done = np.empty((len(stops), *state.shape)), 0
    for horizon, stop in enumerate(stops.tolist()):
        for step in range(done, stop):
            low, high = bounds[step], bounds[step + 1]
            if high - low == 1:
                source, destination = pairs[edges[low]]
                np.expm1(np.multiply(risks[edges[low]], -sizes[low], moved), moved)
                moved *= rows[source]
                rows[source] += moved
                rows[destination] -= moved
            elif schedule.move_once:
                _move_once(rows, [(*pairs[edges[j]], risks[edges[j]] * sizes[j]) for j in range(low, high)])
            else:
                matrix = _step_matrices(schedule, ends, len(start), risk, step, step + 1)[:, 0]
                state[:] = np.einsum("in,nij->jn", state, matrix)
        result[horizon], done = state, stop
    return result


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


def _by_matrices(
    schedule: Schedule,
    ends: np.ndarray,
    start: np.ndarray,
    risk: np.ndarray,
    stops: np.ndarray,
    horizons: np.ndarray,
) -> np.ndarray:
    """Many steps at a time for a few people: (probability or time, horizon, state, person)."""
    people, states = risk.shape[1], len(start)
    state = np.tile(start, (people, 1, 1))
    result = np.tile(start, (2, people, len(stops), 1))
    result[1] *= horizons[:, None]
    # The time spent in a state up to h is h * p(h) less the sum of t * (the change in p at t).
    moment = np.zeros((people, 1, states))
    size = max(_MATRIX_VALUES // (people * states**2), 16)
    for low in range(0, stops.max(), size):
        high = min(low + size, stops.max())
        path = _running_product(state, _step_matrices(schedule, ends, states, risk, low, high))
        changes = np.diff(path, axis=1, prepend=state) * schedule.times[low:high, None]
        moments = moment + np.cumsum(changes, axis=1)
        here = np.flatnonzero((stops > low) & (stops <= high))
        reached = path[:, stops[here] - low - 1]
        result[0][:, here] = reached
        result[1][:, here] = reached * horizons[here, None] - moments[:, stops[here] - low - 1]
        state, moment = path[:, -1:], moments[:, -1:]
    return result.transpose(0, 2, 3, 1)


def _running_product(start: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """The vector after each of (person, step, state, state), in log(steps) rounds of pairing."""
    people, steps, states, _ = matrices.shape
    path = np.empty((people, steps + 1, states))
    path[:, :1] = start
    if steps > 1:
        path[:, 2::2] = _running_product(start, matrices[:, :-1:2] @ matrices[:, 1::2])
    path[:, 1::2] = np.einsum("nsi,nsij->nsj", path[:, :-1:2], matrices[:, ::2])
    return path[:, 1:]


def _step_matrices(
    schedule: Schedule, ends: np.ndarray, states: int, risk: np.ndarray, low: int, high: int
) -> np.ndarray:
    """Transition matrices (person, step, from, to) of the steps low, ..., high - 1."""
    jumps = slice(schedule.bounds[low], schedule.bounds[high])
    step, edge = schedule.step[jumps] - low, schedule.edge[jumps]
    source, destination = ends[edge].T
    rate = risk.T[:, edge] * schedule.size[jumps]
    row = step * states + source
    first = np.flatnonzero(np.diff(row, prepend=-1))  # edges out of one state are neighbours
    total = np.repeat(np.add.reduceat(rate, first, axis=1), np.diff(first, append=len(row)), axis=1) + 1e-300
    leaving = -np.expm1(-total)
    matrices = np.tile(np.eye(states), (risk.shape[1], high - low, 1, 1))
    flat = matrices.reshape(len(matrices), -1)
    flat[:, row * states + source] = 1 - leaving
    flat[:, row * states + destination] = leaving * (rate / total)
    if not schedule.move_once and (tied := np.flatnonzero(np.bincount(step[first]) > 1)).size:
        rates = np.zeros_like(flat)
        rates[:, row * states + destination] = rate
        matrices[:, tied] = exponential(rates.reshape(matrices.shape)[:, tied])
        check_vectors(matrices[:, tied], -1)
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
