"""Carrying people through hazards that depend both on the time and on the sojourn."""

from collections.abc import Mapping, Sequence

import numpy as np

from landmarkflow.models.propagation import advance

Edges = Sequence[tuple[int, int]]


class SojournFactor:
    """A factor on one edge's hazard that is constant within each bin of the sojourn."""

    def __init__(self, inner: np.ndarray, factors: np.ndarray, unknown: np.ndarray) -> None:
        """`factors` is (bin, person or 1), and `unknown` (person or 1,) is for a sojourn that is NaN."""
        self.starts, self.factors, self.unknown = np.append(0, inner), factors, unknown
        self.gathered = np.vstack([0 * factors[:1], np.cumsum(factors[:-1] * np.diff(self.starts)[:, None], axis=0)])

    def integral(self, sojourn: np.ndarray, width: float) -> np.ndarray:
        """Over the `width` that follows each sojourn, shaped (..., person or 1)."""

        def up_to(end: np.ndarray) -> np.ndarray:
            place = np.searchsorted(self.starts[1:], end)
            person = np.arange(self.factors.shape[1])
            return self.gathered[place, person] + self.factors[place, person] * (end - self.starts[place])

        return np.where(np.isnan(sojourn), self.unknown * width, np.maximum(up_to(sojourn + width) - up_to(sojourn), 0))


def ageing_path(
    start: np.ndarray,
    edges: Edges,
    rates: np.ndarray,
    times: np.ndarray,
    factors: Mapping[int, SojournFactor],
    sojourn: np.ndarray,
    move_once: bool,
) -> np.ndarray:
    """(time, state, person), from `start` (state, person) and `rates` (edge, step, person) between the `times`.

    Those who enter a state within one step are kept together, and taken to have entered at its middle.
    """
    widths, aged = np.diff(times), sorted({edges[edge][0] for edge in factors})
    entered = (times[1:] if move_once else times[:-1] + widths / 2)[:, None]
    path = np.zeros((len(times), *start.shape))
    path[0] = start
    groups = {state: np.vstack([start[[state]], np.zeros((len(widths), start.shape[1]))]) for state in aged}
    exits_of = {state: [edge for edge, (source, _) in enumerate(edges) if source == state] for state, _ in edges}
    for step, width in enumerate(widths):
        staying, arriving = path[step].copy(), np.zeros_like(start)
        for state, exits in exits_of.items():
            mass = groups[state][: step + 1] if state in aged else staying[[state]]
            hazards = np.empty((len(exits), *mass.shape))
            for hazard, edge in zip(hazards, exits, strict=True):
                hazard[:] = width
                if edge in factors:
                    hazard[0] = factors[edge].integral(sojourn + times[step] - times[0], width)
                    hazard[1:] = factors[edge].integral(times[step] - entered[:step], width)
                hazard *= rates[edge, step]
            total = hazards.sum(0) + 1e-300
            leaving = -np.expm1(-total) * mass
            for hazard, edge in zip(hazards, exits, strict=True):
                arriving[edges[edge][1]] += np.einsum("gn,gn->n", leaving, hazard / total)
            mass -= leaving
            staying[state] = mass.sum(0)
        if not move_once:
            halves = [
                factors[edge].integral(np.zeros(1), width / 2) if edge in factors else width / 2
                for edge in range(len(edges))
            ]
            arriving = advance(
                arriving,
                edges,
                np.array([[rate * half] for rate, half in zip(rates[:, step], halves, strict=True)]),
                False,
            )[1]
        for state in aged:
            groups[state][step + 1] = arriving[state]
        path[step + 1] = staying + arriving
    return path
