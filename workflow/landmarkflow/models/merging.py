"""Merging small jumps, which makes propagation linear in the size of a large cohort.

A run of small jumps is replaced by two halves. Each half takes every edge in a symmetric sweep, and each
edge's hazard is split between the halves so that its mean position in the run is kept. Where jumps were
tied, a share is taken as one product-limit step, so that nobody gains the chance to move twice at one time.
Every replacement is itself a probability matrix. Runs are shorter for people at higher risk.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from landmarkflow.models.propagation import Schedule

EXACT_UP_TO = 5_000  # subjects in the cohort
# Limits for one run, set so that probabilities stay within 1e-4 of the exact product.
_HAZARD_PER_RUN = 0.1
_ROUGHNESS_PER_RUN = 1e-7


def risk_tiers(risk: np.ndarray) -> np.ndarray:
    """The power of two above the geometric mean of each person's two largest risks (edge, person).

    The order of jumps matters only between two edges, so one high risk alone needs no finer steps.
    """
    largest, second = np.zeros((2, risk.shape[1]))
    for by_person in risk:
        largest, second = np.maximum(largest, by_person), np.maximum(second, np.minimum(largest, by_person))
    return np.ceil(np.log2(np.clip(largest * second, 1, 1e12)) / 2).astype(int)


class Merger:
    def __init__(self, schedule: Schedule, edges: Sequence[tuple[int, int]], cuts: np.ndarray) -> None:
        """No run crosses one of the times in `cuts`."""
        self.schedule, self.edges = schedule, edges
        self.size = np.minimum(schedule.size, 1.0)  # a larger jump stands alone anyway
        self.hazard = np.bincount(schedule.step, self.size)
        self.elapsed = np.cumsum(self.hazard) - self.hazard / 2
        self.segment_starts = np.searchsorted(schedule.times, cuts, "right")

    @cached_property
    def roughness(self) -> np.ndarray:
        """Per step: large where an edge's jump differs much from its jump in the step before."""
        step, change = self.schedule.step, self.size.copy()
        if len(step) > len(self.hazard):
            for edge in range(len(self.edges)):
                of_edge = np.flatnonzero(self.schedule.edge == edge)
                change[of_edge[1:]] -= self.size[of_edge[:-1]] * (np.diff(step[of_edge]) == 1)
        return np.square(np.bincount(step, np.square(change))) / (self.hazard + 1e-300)

    @cached_property
    def chained(self) -> np.ndarray:
        """Whether a second edge starts where a first ends."""
        return np.array([[b == c for c, _ in self.edges] for _, b in self.edges], float)

    @cached_property
    def tied_chains(self) -> np.ndarray:
        """Per step: the products of the jumps of chained edges."""
        schedule, products = self.schedule, np.zeros(len(self.hazard))
        for gap in range(1, np.diff(schedule.bounds).max()):
            a = np.flatnonzero(schedule.step[gap:] == schedule.step[:-gap])
            either = (self.chained + self.chained.T)[schedule.edge[a], schedule.edge[a + gap]]
            products += np.bincount(schedule.step[a], either * self.size[a] * self.size[a + gap], len(products))
        return products * schedule.move_once

    def at_tier(self, tier: int) -> Schedule:
        schedule, count, scale = self.schedule, len(self.edges), 2.0**tier
        if not len(schedule.step):
            return schedule
        cost = np.minimum(scale * self.hazard / _HAZARD_PER_RUN + scale**3 * self.roughness / _ROUGHNESS_PER_RUN, 2)
        opens = self._run_starts(cost)
        first, run = np.flatnonzero(opens), np.cumsum(opens) - 1
        lengths = np.diff(first, append=len(run))
        merged = (lengths > 2 * count) & (np.diff(schedule.bounds[np.append(first, len(run))]) > 5 * count)
        if not merged.any():
            return schedule

        hazard = np.add.reduceat(self.hazard, first) + 1e-300
        position = (self.elapsed - (self.elapsed - self.hazard / 2)[first][run]) / hazard[run]
        cell, cells = run[schedule.step] * count + schedule.edge, len(first) * count
        total = np.bincount(cell, self.size, cells).reshape(-1, count)[merged]
        moment = np.bincount(cell, self.size * position[schedule.step], cells).reshape(-1, count)[merged]
        pairs = ((total @ self.chained) * total).sum(1)
        tied = np.sqrt(np.add.reduceat(self.tied_chains, first)[merged] / (pairs + 1e-300))[:, None] * total
        late = np.clip(2 * moment - total / 2 - tied / 2, 0, total - tied)
        sweep = np.array([*range(count), *range(count - 2, -1, -1)])
        portion = np.where(sweep == count - 1, 1, 0.5)
        sizes = np.hstack([(total - tied - late)[:, sweep] * portion, tied, late[:, sweep] * portion])
        edges = np.concatenate([sweep, np.arange(count), sweep])
        slots = np.concatenate([range(len(sweep)), [len(sweep)] * count, len(sweep) + 1 + np.arange(len(sweep))])

        # A merged run takes its mean time, and its place in the order from its first step.
        time = (np.add.reduceat(self.hazard * schedule.times, first) / hazard)[merged]
        time = np.clip(time, schedule.times[first[merged]], schedule.times[(first + lengths - 1)[merged]])
        kept, (row, column) = ~merged[run[schedule.step]], np.nonzero(sizes)
        stride = slots[-1] + 1
        tick = np.concatenate([schedule.step[kept] * stride, first[merged][row] * stride + slots[column]])
        edge = np.concatenate([schedule.edge[kept], edges[column]])
        size = np.concatenate([schedule.size[kept], sizes[row, column]])
        times = np.concatenate([schedule.times[schedule.step[kept]], time[row]])
        return Schedule.sorted(tick, edge, size, times, schedule.move_once)

    def _run_starts(self, cost: np.ndarray) -> np.ndarray:
        """Split each stretch between cuts into runs of equal cost, none much above one."""
        opens = np.zeros(len(cost) + 1, bool)
        opens[0] = opens[self.segment_starts] = True
        costly = np.flatnonzero(cost > 0.5)
        opens[costly] = opens[costly + 1] = True
        opens = opens[:-1]
        first, segment = np.flatnonzero(opens), np.cumsum(opens) - 1
        spent, total = np.cumsum(cost) - cost, np.add.reduceat(cost, first) + 1e-300
        part = np.floor((spent - spent[first][segment]) * (np.ceil(total) / total)[segment])
        return opens | (np.diff(part, prepend=0) > 0)
