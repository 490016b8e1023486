"""Who is at risk at each event time, and sums over them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_BAND = 14.0  # of log risk; sums within one band lose at most six digits


@dataclass(frozen=True)
class Spells:
    """Rows at risk on (start, stop], in whole ticks."""

    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    exit: np.ndarray | None = None  # leaves at `stop`, by this event or a competing one; None if nothing competes
    scale: np.ndarray | None = None  # a factor on the subject's weight

    def weights(self, by_subject: np.ndarray) -> np.ndarray:
        return by_subject[self.subject] if self.scale is None else by_subject[self.subject] * self.scale


class RiskSets:
    """The risk set at each event time. Rows that are in none, or have no weight, are left out.

    With `grouped`, a time at which several rows leave and some stay stands for an interval. Those `leavers`
    were at risk for only part of it, so they are kept out of its sums for the likelihood to add.
    """

    def __init__(self, spells: Spells, subject_weights: np.ndarray, grouped: bool = False) -> None:
        weights = spells.weights(subject_weights)
        events = np.bincount(spells.stop, weights * spells.event)
        rank = np.cumsum(events > 0, dtype=np.int32)
        first, last = rank[spells.start], rank[spells.stop]
        self.rows = np.flatnonzero((last > first) & (weights > 0))
        self.ticks = np.flatnonzero(events)
        self.events = events[self.ticks]
        self.subject, self.weights = spells.subject[self.rows], weights[self.rows]
        self.event_weights = self.weights * spells.event[self.rows]
        # A row is at risk at the event times first, ..., last - 1.
        self.first, self.last = first[self.rows], last[self.rows]
        self.final = self.last - 1
        self.at_risk = self.total(self.weights)

        exits = (spells.event if spells.exit is None else spells.exit)[self.rows]
        leavers = np.flatnonzero(exits)
        leavers = leavers[self.ticks[self.final[leavers]] == spells.stop[self.rows[leavers]]]
        self.exits = np.zeros(len(self.rows), bool)  # at an event time
        self.exits[leavers] = True
        self.leaving = np.bincount(self.final[leavers], self.weights[leavers], len(self.ticks))  # by any route
        self.grouped = np.zeros(len(self.ticks), bool)
        self.informative = np.ones(len(self.ticks))
        if grouped and len(leavers) > len(self.ticks):
            count = np.bincount(self.final[leavers], minlength=len(self.ticks))
            emptied = count == self.total(np.ones(len(self.rows)))
            self.grouped = (count > 1) & ~emptied
            # When all leave by one route, nothing tells a higher risk from a lower.
            self.informative[emptied & (self.leaving == self.events)] = 0
        leavers = leavers[self.grouped[self.final[leavers]]]
        self.leavers = leavers[np.argsort(self.final[leavers], kind="stable")]
        self.last[self.leavers] -= 1
        self._changes: sparse.csc_array | None = None

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of one value per row over each risk set."""
        size = len(self.ticks) + 1
        changes = np.bincount(self.last, values, size) - np.bincount(self.first, values, size)
        return np.cumsum(changes[:0:-1])[::-1]

    def weighted_sums(self, log_risk: np.ndarray, risk: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Sums of risk * columns (row, column) over each risk set.

        Late entrants are added and then taken away again, which would swamp far smaller risks.
        So rows of very different risk are summed apart.
        """
        if np.ptp(log_risk) <= _BAND:
            return self._sums(risk, columns)
        band = (log_risk - log_risk.min()) // _BAND
        bands = (band == value for value in np.unique(band))
        return np.sum([self._sums(risk * b, columns) * (self.total(b) > 0)[:, None] for b in bands], axis=0)

    def _sums(self, risk: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self._changes is None:
            count = len(self.rows)
            places = np.column_stack([self.first, self.last]).ravel()
            layout = (np.empty(2 * count), places, np.arange(0, 2 * count + 1, 2, dtype=np.int32))
            self._changes = sparse.csc_array(layout, shape=(len(self.ticks) + 1, count))
        np.negative(risk, out=self._changes.data[0::2])
        self._changes.data[1::2] = risk
        return np.cumsum((self._changes @ columns)[:0:-1], axis=0)[::-1]
