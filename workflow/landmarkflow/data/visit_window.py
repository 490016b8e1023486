"""A landmark cohort's visits: what they show of the true state at a later time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landmarkflow.data.histories import Visits, last_by, ranges, run_ends
from landmarkflow.storable import storable

_PAST_THE_WINDOW = 1.5  # windows after the landmark, beyond which no visit is near a horizon


@storable
@dataclass(frozen=True)
class VisitWindow:
    """From each member's last visit by the landmark, without exact absorptions. Times count from the landmark."""

    member: np.ndarray  # (visit,) in order
    time: np.ndarray
    state: np.ndarray
    absorbed: np.ndarray  # (member,) the time of an exact absorption, or infinity
    exact: tuple[int, ...]

    @classmethod
    def of(cls, visits: Visits, subject: np.ndarray, landmark: float, window: float, tolerance: float) -> "VisitWindow":
        first = last_by(visits.subject, visits.time, subject, landmark + tolerance)
        last = last_by(visits.subject, visits.time, subject, landmark + _PAST_THE_WINDOW * window)
        member, rows = ranges(first, last + 1 - first)
        time, exact = visits.time[rows] - landmark, np.isin(visits.state[rows], visits.exact)
        time[np.abs(time) <= tolerance] = 0
        absorbed = np.full(len(subject), np.inf)
        absorbed[member[exact]] = time[exact]
        return cls(member[~exact], time[~exact], visits.state[rows][~exact].astype(np.int8), absorbed, visits.exact)

    @cached_property
    def _first(self) -> np.ndarray:
        return np.searchsorted(self.member, np.arange(len(self.absorbed)))

    @cached_property
    def followed(self) -> np.ndarray:
        """The visits that have a next one."""
        return np.flatnonzero(~run_ends(self.member))

    def last(self, time: float) -> np.ndarray:
        """Each member's last visit at or before a time, which is not before the landmark."""
        return self._first + np.bincount(self.member[self.time <= time], minlength=len(self._first)) - 1

    def nearest(self, time: float) -> np.ndarray:
        before = self.last(time)
        after = before + ~run_ends(self.member)[before]
        return np.where(self.time[after] - time < time - self.time[before], after, before)
