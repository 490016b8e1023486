"""Groups of people whose follow-up ends differently: the leaves of a relative-risk tree (LeBlanc and Crowley 1992).

Each split compares observed with expected censorings, overall and piece by piece in time. So it finds a site
that closes or a late year of entry, which no constant hazard ratio describes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.design import Design
from landmarkflow.data.histories import CENSORED, run_ends
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

_DEPTH = 6
_SMALLEST_LEAF = 10
_BINS = 128
_FEW_VALUES = 5  # a number with no more is also a set of groups
_PIECES = 8
_CENSORINGS_PER_PIECE = 20
_FALSE_SPLIT = 0.05  # a bound on the chance, per leaf
_INDEPENDENT_CUTS = 20  # roughly, among all the cuts of one number
_SAMPLE = 50_000  # subjects; more would find nothing that matters


@storable
@dataclass(frozen=True)
class Split:
    """Moves some people of a leaf to a new one, whose number is one more than this split's place in the tree."""

    leaf: int
    factor: str
    above: float | None = None  # a number moves if it is above this, or missing
    levels: tuple[float, ...] = ()  # otherwise a value moves if it is among these; -1 is missing

    def moves(self, values: np.ndarray) -> np.ndarray:
        if self.above is None:
            return np.isin(np.nan_to_num(values, nan=-1), self.levels)
        return ~(values <= self.above)


def leaves(tree: tuple[Split, ...], values: Mapping[str, np.ndarray], people: int) -> np.ndarray:
    leaf = np.zeros(people, np.int16)
    for number, split in enumerate(tree, 1):
        rows = np.flatnonzero(leaf == split.leaf)
        leaf[rows[split.moves(values[split.factor][rows])]] = number
    return leaf


class _Search:
    """What the trees of one cohort share: its sample, binned, and that sample's stays."""

    def __init__(self, cohort: Cohort, design: Design) -> None:
        sampled = cohort.keys % np.uint64(2**32) < 2**32 * min(_SAMPLE / len(cohort), 1)
        self.sample, self.states, self.ticks = np.flatnonzero(sampled), len(cohort.graph.states), len(cohort.clock) + 1
        self.values = design.values(cohort.people.take(self.sample))
        self.cuts = {text: _cuts(column) for text, column in self.values.items() if text not in design.levels}
        self.bins = {
            text: np.searchsorted(self.cuts[text], column)
            if text in self.cuts
            else np.nan_to_num(column + 1).astype(int)
            for text, column in self.values.items()
        }
        self.categories = {
            text: np.unique(column[~np.isnan(column)]).tolist()
            for text, column in self.values.items()
            if text not in self.cuts or len(self.cuts[text]) <= _FEW_VALUES
        }
        paths = cohort.paths.take(sampled[cohort.paths.subject])
        self.subject, self.source, self.start = (np.cumsum(sampled) - 1)[paths.subject], paths.source, paths.start
        self.stop, self.lost = censoring_ticks(cohort, paths.stop, paths.destination)

    def counts(self, leaf: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(observed or expected, piece, subject) censorings, from the Nelson-Aalen hazard of each leaf and state."""
        weight = weights[self.subject]
        lost = self.lost & (weight > 0)
        pieces = min(1 + int(lost.sum()) // _CENSORINGS_PER_PIECE, _PIECES)
        ends = np.unique(np.quantile(self.stop[lost], np.arange(1, pieces + 1) / pieces, method="lower"))
        stratum = leaf[self.subject].astype(np.int64) * self.states + self.source
        times, which = np.unique((stratum * self.ticks + self.stop)[lost], return_inverse=True)
        first, last = (np.searchsorted(times, stratum * self.ticks + tick, "right") for tick in (self.start, self.stop))
        at_risk = np.cumsum(np.bincount(first, weight, len(times) + 1) - np.bincount(last, weight, len(times) + 1))
        jumps, piece = np.bincount(which, weight[lost]) / at_risk[:-1], np.searchsorted(ends, times % self.ticks)
        counts = np.empty((2, len(ends), len(leaf)))
        for index in range(len(ends)):
            here, hazard = piece[which] == index, np.append(0, np.cumsum(jumps * (piece == index)))
            counts[0, index] = np.bincount(self.subject[lost][here], weight[lost][here], len(leaf))
            counts[1, index] = np.bincount(self.subject, weight * (hazard[last] - hazard[first]), len(leaf))
        return counts

    def closures(self, weights: np.ndarray) -> Iterator[tuple[str, float]]:
        """The groups, too small for a deviance to show it, whose last members all leave at about one time.

        If the last k leave while the censoring hazard gathers H, the chance of that is about (1 - exp(-H))^(k - 1).
        """
        last = np.flatnonzero(run_ends(self.subject))[weights > 0]
        last = last[np.argsort(self.stop[last], kind="stable")]
        subject, stop, lost = self.subject[last], self.stop[last], self.lost[last]
        before, through = np.searchsorted(stop, stop), np.searchsorted(stop, stop, "right")
        hazard = np.append(0, np.cumsum(lost / (len(stop) - before)))
        groups = sum(len(kinds) for kinds in self.categories.values())
        for text, categories in self.categories.items():
            values = self.values[text][subject]
            for value in categories:
                alike = np.flatnonzero(values == value)
                if len(alike) >= SMALLEST_GROUP and lost[alike[-1]]:
                    leavers = alike[lost[alike]][::-1]
                    gathered = hazard[through[alike[-1]]] - hazard[before[leavers]]
                    if (np.arange(len(leavers)) * np.log(-np.expm1(-gathered))).min() < np.log(_FALSE_SPLIT / groups):
                        yield text, value

    def best(self, leaf: int, rows: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> Split | None:
        counts = counts[:, counts[0].take(rows, axis=1).any(1)].take(rows, axis=2)
        stacked = np.vstack([weights[rows], *counts])
        best, best_margin = None, 0.0
        for text, bins in self.bins.items() if counts.size else ():
            binned = bins[rows]
            by_bin = np.array([np.bincount(binned, row) for row in stacked])
            used = np.flatnonzero(by_bin[0])
            by_bin = by_bin[:, used]
            if len(used) < 2:
                continue
            if text in self.cuts:
                sides, tried = np.cumsum(by_bin, axis=1)[:, :-1], np.log(min(len(used) - 1, _INDEPENDENT_CUTS))
            else:  # each level alone, and the levels in order of their excess of censorings
                observed, expected = by_bin[1:].reshape(2, -1, len(used)).sum(1)
                rank = np.argsort(np.argsort((observed + 0.5) / (expected + 0.5), kind="stable"))
                chosen = np.vstack([np.eye(len(used), dtype=bool), rank >= np.arange(1, len(used))[:, None]])
                sides = by_bin @ chosen.T
                tried = np.where(chosen.sum(1) == 1, np.log(len(used)), (len(used) - 1) * np.log(2))
            margin = _margins(sides, by_bin.sum(1), tried + np.log(len(self.bins) / _FALSE_SPLIT))
            if margin[at := int(margin.argmax())] > best_margin:
                best_margin = margin[at]
                if text in self.cuts:
                    best = Split(leaf, text, above=float(self.cuts[text][used[at]]))
                else:
                    best = Split(leaf, text, levels=tuple((used[chosen[at]] - 1).tolist()))
        return best


def censoring_ticks(cohort: Cohort, stop: np.ndarray, destination: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last tick at which each stay could be censored, and whether it was, before the window's end.

    Censoring at a tick comes after its transitions, so it has the next tick.
    """
    censored = destination == CENSORED
    return stop + censored, censored & (stop < cohort.first_tick(cohort.window))


def _cuts(values: np.ndarray) -> np.ndarray:
    """Half-way between neighbouring values, at about equal counts. The last cut parts the known from the missing."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    below = np.arange(len(distinct))
    if len(distinct) > _BINS:
        below = np.unique(np.searchsorted(distinct, ordered[len(ordered) * np.arange(1, _BINS) // _BINS]))
    below = below[below + 1 < len(distinct)]
    return np.append((distinct[below] + distinct[below + 1]) / 2, np.inf)


def _margins(sides: np.ndarray, totals: np.ndarray, surprise: np.ndarray | float) -> np.ndarray:
    """How far each Poisson deviance passes chance. `sides` is (people, observed..., expected...; candidate).

    A chi-squared on k degrees of freedom passes k + 2 sqrt(k x) + 2 x with a chance below exp(-x) (Laurent and
    Massart 2000).
    """
    both = np.array([sides, totals[:, None] - sides])
    counts = np.maximum(both[:, 1:], 0).reshape(2, 2, -1, sides.shape[1])
    margins = []
    for table in (counts, counts.sum(2, keepdims=True)):
        observed, expected, pieces = table[:, 0], table[:, 1], table.shape[2]
        deviance = 2 * (observed * np.log((observed + 1e-9) / (expected + 1e-9))).sum((0, 1))
        margins.append(deviance - pieces - 2 * np.sqrt(pieces * surprise) - 2 * surprise)
    return np.where(both[:, 0].min(0) >= _SMALLEST_LEAF, np.maximum(*margins), 0)


def grow_tree(cohort: Cohort, design: Design, weights: np.ndarray) -> tuple[Split, ...]:
    if not design.names or not len(cohort):
        return ()
    search = cohort.remember(("strata", design.formula), lambda: _Search(cohort, design))
    weights = weights[search.sample]
    tree: tuple[Split, ...] = ()
    growing = [0] if weights[search.subject[search.lost]].any() else []
    for _ in range(_DEPTH):
        if not growing:
            break
        leaf = leaves(tree, search.values, len(weights))
        counts = search.counts(leaf, weights)
        candidates = (search.best(node, np.flatnonzero(leaf == node), counts, weights) for node in growing)
        splits = [split for split in candidates if split]
        growing = [*(split.leaf for split in splits), *range(len(tree) + 1, len(tree) + len(splits) + 1)]
        tree += tuple(splits)
    for text, value in search.closures(weights):
        leaf, chosen = leaves(tree, search.values, len(weights)), search.values[text] == value
        mixed = np.intersect1d(leaf[chosen & (weights > 0)], leaf[~chosen & (weights > 0)])
        tree += tuple(Split(node, text, levels=(value,)) for node in mixed.tolist())
    return tree
