"""The likelihood of pairs of visits (Kalbfleisch and Lawless 1985), with exact deaths (Kay 1986), and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from landmarkflow.data.histories import CENSORED, ranges
from landmarkflow.data.visit_pairs import VisitPairs
from landmarkflow.models.panel.exponentials import Exponentials
from landmarkflow.study.graph import StateGraph

LARGEST_LOG_RATIO = 25.0  # of a rate to the crude one
_VALUES_PER_BATCH = 12_000  # pieces x states; keeps a batch's series within the processor's cache


@dataclass(frozen=True)
class Evaluation:
    value: float
    gradient: np.ndarray
    moves: np.ndarray  # (edge,) expected, given the visits
    outer: np.ndarray  # the sum of squares of the pairs' scores, if asked for; it estimates the information


@dataclass(frozen=True)
class _Batch:
    """Pairs of about one length. Their pieces are in order."""

    pairs: np.ndarray
    counts: np.ndarray  # (pair,)
    first: np.ndarray  # (pair,) piece
    sizes: np.ndarray  # (pair,) pieces
    length: np.ndarray  # (piece,)
    x: list[np.ndarray]  # by edge: (column, piece)
    start: np.ndarray  # (state, pair) 1 for the state seen first
    end: np.ndarray  # (state, pair) 1 for the states in which it may end
    ends_by: np.ndarray  # (edge, pair) true for those into the exact state that ends it


class Likelihood:
    """An edge's log rate is its `log_rates` plus its `x` (column, piece) times its share of the parameters."""

    def __init__(
        self,
        graph: StateGraph,
        exact: Sequence[int],
        pairs: VisitPairs,
        counts: np.ndarray,
        x: Sequence[np.ndarray],
        log_rates: np.ndarray,
    ) -> None:
        states = [state for state in range(len(graph.states)) if state not in exact]
        place = np.argsort([*states, *exact])
        source, destination = np.array(graph.edges).T
        self._ends, self._size, self._log_rates = (place[source], place[destination]), len(states), log_rates
        self.blocks = [slice(*bounds) for bounds in pairwise(np.cumsum([0, *map(len, x)]))]
        sizes = np.bincount(pairs.pair, minlength=len(counts))
        first, order = np.cumsum(sizes) - sizes, np.argsort(np.bincount(pairs.pair, pairs.length), kind="stable")
        order = order[counts[order] > 0]
        number = np.cumsum(sizes[order]) // max(_VALUES_PER_BATCH // len(states), 500)
        self._batches = []
        for chosen in np.split(order, np.flatnonzero(np.diff(number)) + 1) if len(order) else ():
            pieces, seen = ranges(first[chosen], sizes[chosen])[1], pairs.destination[chosen]
            taken = {id(columns): columns.take(pieces, 1) for columns in x}  # edges share their columns
            self._batches.append(
                _Batch(
                    chosen,
                    counts[chosen],
                    np.cumsum(sizes[chosen]) - sizes[chosen],
                    sizes[chosen],
                    pairs.length[pieces],
                    [taken[id(columns)] for columns in x],
                    (np.array(states)[:, None] == pairs.source[chosen]).astype(float),
                    ((np.array(states)[:, None] == seen) | (seen == CENSORED)).astype(float),
                    (destination[:, None] == seen) & np.isin(seen, exact),
                )
            )

    def at(self, params: np.ndarray, with_outer: bool = False) -> Evaluation:
        value, gradient, moves = 0.0, np.zeros(len(params)), np.zeros(len(self.blocks))
        outer = np.zeros(2 * params.shape if with_outer else 0)
        for batch in self._batches:
            log_chance, made, slopes = self._of_batch(batch, params)
            by_piece = np.repeat(batch.counts, batch.sizes)
            value += batch.counts @ log_chance
            moves += made @ by_piece
            gradient += np.concatenate([x @ row for x, row in zip(batch.x, slopes * by_piece, strict=True)])
            if with_outer:
                scores = self._scores(batch, slopes * np.sqrt(by_piece))
                outer += scores @ scores.T
        return Evaluation(value, gradient, moves, outer)

    def information(self, params: np.ndarray) -> np.ndarray:
        """The observed information, by differences of the gradient."""
        here = self.at(params).gradient
        rows = np.array([here - self.at(params + step).gradient for step in 1e-6 * np.eye(len(params))]) / 1e-6
        return (rows + rows.T) / 2

    def pair_scores(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that count, and their scores (parameter, pair)."""
        scores = [self._scores(batch, self._of_batch(batch, params)[2]) for batch in self._batches]
        return np.concatenate([batch.pairs for batch in self._batches]), np.hstack(scores)

    def _scores(self, batch: _Batch, slopes: np.ndarray) -> np.ndarray:
        """(parameter, pair)"""
        scores = np.vstack([x * row for x, row in zip(batch.x, slopes, strict=True)])
        return scores if len(batch.first) == len(batch.length) else np.add.reduceat(scores, batch.first, axis=1)

    def _of_batch(self, batch: _Batch, params: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair's log-likelihood. By edge and piece: the expected moves, and the derivative by the log rate."""
        ratios = np.array([params[block] @ x for block, x in zip(self.blocks, batch.x, strict=True)])
        rates = np.exp(np.minimum(ratios, LARGEST_LOG_RATIO) + self._log_rates[:, None])
        (source, destination), last = self._ends, batch.first + batch.sizes - 1
        steps = Exponentials(source, destination, self._size, rates * batch.length)
        final_rates = rates.take(last, 1) * batch.ends_by
        end = batch.end + (source == np.arange(self._size)[:, None]) @ final_rates
        # Before each piece, the chance of each state; after it, that of what was next seen.
        u, v = np.repeat(batch.start, batch.sizes, axis=1), np.repeat(end, batch.sizes, axis=1)
        for nth in range(1, batch.sizes.max()):
            later, earlier = batch.first[batch.sizes > nth] + nth, last[batch.sizes > nth] - nth
            u[:, later] = steps.take(later - 1).times(u[:, later - 1], from_left=True)
            v[:, earlier] = steps.take(earlier + 1).times(v[:, earlier + 1])
        reached, derivatives = steps.flows(u, v)
        chance = np.einsum("an,an->n", reached, v) + 1e-250  # leaves room to divide by it
        per_chance, inner = steps.hazards / chance, destination < self._size
        made = np.zeros_like(rates)
        made[inner] = per_chance[inner] * derivatives[source[inner], destination[inner]]
        at_end = final_rates * (reached / chance).take(last, 1)[source]
        made[:, last if len(last) < len(chance) else slice(None)] += at_end
        slopes = (made - per_chance * derivatives[source, source]) * (ratios < LARGEST_LOG_RATIO)
        return np.log(chance[last]), made, slopes
