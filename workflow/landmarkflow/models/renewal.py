"""Propagation when hazards depend on the time since entering a state (a semi-Markov process).

The stay under way at the landmark is followed from each person's own sojourn. What follows it comes from
the renewal equations, solved on a grid of entry times.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from landmarkflow.models.base import CURVE_STEPS, Horizons, curve_grid
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process

CELLS = 3 * CURVE_STEPS
_LARGEST_LATTICE = 2 * CELLS
_PEOPLE_PER_PASS = 256
_LARGEST_INSTANT_HAZARD = 10.0  # keeps a cycle of near-instant stays from never ending

# The hazard gathered between neighbouring durations, along the last axis. A duration below 0 is before entry.
HazardBetween = Callable[[np.ndarray], np.ndarray]


@storable
@dataclass(frozen=True)
class EntryGrid:
    width: float
    lattice: bool  # every duration is a multiple of the width, which makes the grid exact


def entry_grid(durations: np.ndarray, window: float) -> EntryGrid:
    distinct = np.unique(np.append(durations, 0))
    width = np.diff(distinct).min(initial=window)
    for divisor in range(1, int(_LARGEST_LATTICE * width / window) + 1):
        steps = distinct * divisor / width
        if np.abs(steps - np.round(steps)).max() < 1e-7:
            return EntryGrid(float(width / divisor), True)
    return EntryGrid(window / CELLS, False)


def propagate_renewal(
    hazards: list[HazardBetween],
    process: Process,
    risk: np.ndarray,
    sojourn: np.ndarray,
    grid: EntryGrid,
    window: float,
    horizons: Horizons,
) -> np.ndarray:
    """Probabilities (horizon, outcome, person). `hazards` and the rows of `risk` go by live edge."""
    edges = [process.graph.edges[edge] for edge in process.live_edges]
    cells = int(np.ceil(max(horizons) / grid.width - 1e-7)) + 1
    cuts = np.array(curve_grid(window, horizons))
    nodes = grid.width * np.arange(cells)
    cuts = np.union1d(cuts, nodes[np.abs(nodes[:, None] - cuts).min(1) > 1e-9 * window])
    cuts = cuts[cuts <= max(horizons)]
    fresh = np.array([hazard(np.append(-1, nodes + grid.width / 2)) for hazard in hazards])
    first_edges = [index for index, (source, _) in enumerate(edges) if source == process.origin]
    result = np.zeros((len(horizons), len(process.outcomes), len(sojourn)))
    for low in range(0, len(sojourn), _PEOPLE_PER_PASS):
        people = slice(low, low + _PEOPLE_PER_PASS)
        durations = (sojourn[people, None] + cuts) * (1 + 1e-10)
        increments = np.array([hazards[index](durations).T for index in first_edges])
        staying, exits = _leave(increments * risk[first_edges, None, people])
        after = _after_entry(fresh[:, :, None] * risk[:, None, people], edges, process)
        for row, horizon in zip(result[:, :, people], horizons, strict=True):
            count = int(np.searchsorted(cuts, horizon))
            row[process.outcome_of[process.origin]] = staying[count - 1] if count else 1
            # Position i of `after` stands for the time (i + 1/2) widths since entry.
            if grid.lattice:
                place = np.floor((horizon - cuts[1 : count + 1]) / grid.width + 1e-7)
            else:
                place = np.maximum((horizon - (cuts[:count] + cuts[1 : count + 1]) / 2) / grid.width - 0.5, 0)
            below, share = place.astype(int), (place % 1)[:, None]
            for index, mass in zip(first_edges, exits[:, :count], strict=True):
                if (state := edges[index][1]) in after:
                    row += np.einsum("cn,con->on", mass * (1 - share), after[state][below])
                    row += np.einsum("cn,con->on", mass * share, after[state][np.minimum(below + 1, cells - 1)])
                else:
                    row[process.outcome_of[state]] += mass.sum(0)
    return result


def _leave(rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From one state's hazards (edge, cell, person): who is still there after each cell, and who left how."""
    total = rates.sum(0)
    staying = np.exp(-np.cumsum(total, axis=0))
    return staying, rates / (total + 1e-300) * -np.diff(staying, axis=0, prepend=1)


def _after_entry(rates: np.ndarray, edges: list[tuple[int, int]], process: Process) -> dict[int, np.ndarray]:
    """For each transient state that can be entered, the outcome (cell, outcome, person) since entering it."""
    states = sorted({b for _, b in edges} & {a for a, _ in edges})
    _, cells, people = rates.shape
    after = np.zeros((len(states), cells, len(process.outcomes), people))
    onward = []  # (from, to, the chance of that move in each cell)
    for position, state in enumerate(states):
        leaving = [index for index, (source, _) in enumerate(edges) if source == state]
        capped = rates[leaving]
        capped[:, 0] *= np.minimum(1, _LARGEST_INSTANT_HAZARD / (capped[:, 0].sum(0) + 1e-300))
        staying, exits = _leave(capped)
        after[position, :, process.outcome_of[state]] = staying
        for index, mass in zip(leaving, exits, strict=True):
            if (destination := edges[index][1]) in states:
                onward.append((position, states.index(destination), mass))
            else:
                after[position, :, process.outcome_of[destination]] += np.cumsum(mass, axis=0)
    if onward:
        # Moves within the first cell can chain without limit: sum the powers of their matrix by doubling.
        power = np.zeros((people, len(states), len(states)))
        for a, b, mass in onward:
            power[:, a, b] = mass[0]
        chains = np.eye(len(states)) + power
        while (power := power @ power).max() > 1e-18:
            chains += chains @ power
        chains = np.ascontiguousarray(chains.transpose(1, 2, 0))
        backwards = [(a, b, np.ascontiguousarray(mass[::-1])) for a, b, mass in onward]
        for cell in range(cells):
            for a, b, mass in backwards:
                after[a, cell] += np.einsum("cn,con->on", mass[cells - 1 - cell : -1], after[b, :cell])
            after[:, cell] = np.einsum("abn,bon->aon", chains, after[:, cell])
    return dict(zip(states, after, strict=True))
