"""The pieces of time within which hazards are constant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.histories import ranges
from landmarkflow.data.times import NOISE, merge_close
from landmarkflow.storable import storable

_PIECES = 24
_MOST_MASSES = 12
_MOST_GROUPED_TIMES = 48
_TIES_PER_GROUPED_TIME = 3
# Of the stays that end, the share below each bound of the sojourn's bins.
_SOJOURN_SHARES = np.array([2, 5, 10, 17, 25, 35, 45, 55, 65, 75, 83, 90, 95, 98]) / 100


@storable
@dataclass(frozen=True)
class Timing:
    """Piece k is (cuts[k], cuts[k + 1]]. Grouped times are few and heavily tied, and then each is a cut."""

    cuts: np.ndarray
    grouped: bool
    move_once: bool  # times are grouped, and nobody moves twice at one of them
    masses: tuple[int, ...] = ()  # otherwise, the short pieces that end where many move at once

    @classmethod
    def of(cls, moves: np.ndarray, repeated: bool, landmarks: Sequence[float], window: float) -> "Timing":
        """`moves` are the times of the transitions, and `repeated` whether anyone has two at one time."""
        bounds = np.unique(merge_close(np.concatenate([landmarks, np.add(landmarks, window)])))
        distinct, counts = np.unique(moves, return_counts=True)
        if 0 < len(distinct) <= min(_MOST_GROUPED_TIMES, len(moves) / _TIES_PER_GROUPED_TIME) and len(moves) >= 20:
            width = np.diff(distinct).min(initial=window)
            regular = np.concatenate(
                [
                    np.arange(distinct[0], bounds[0] + width * 1e-6, -width),
                    np.arange(distinct[0], bounds[-1] + width * 1e-6, width),
                ]
            )
            cuts = np.unique(merge_close(np.append(regular, distinct)))
            cuts = cuts if len(cuts) <= 2 * _MOST_GROUPED_TIMES else distinct
            return cls(np.append(min(cuts[0] - width, bounds[0]), cuts), True, not repeated)
        grid = np.linspace(bounds[0], bounds[-1], 200)
        candidates = np.union1d(grid, distinct[:: len(distinct) // 2000 + 1])
        even = np.interp(np.linspace(0, 1, _PIECES + 1), _progress(candidates, moves), candidates)
        if len(moves) > 1.5 * len(distinct):  # times are in whole days or the like, so the cuts are too
            even = distinct[np.minimum(np.searchsorted(distinct, even), len(distinct) - 1)]
        apart = np.abs(even[:, None] - bounds).min(1) > np.gradient(even) / 3 + 1e-6 * window
        cuts, heaviest = np.union1d(even[apart], bounds), np.argsort(-counts, kind="stable")[:_MOST_MASSES]
        masses = distinct[heaviest[counts[heaviest] >= max(10, 0.02 * len(moves))]]
        width = grain_of(moves) or window / 2000
        cuts = np.unique(merge_close(np.concatenate([cuts, masses, np.maximum(masses - width, cuts[0])])))
        pieces = np.searchsorted(cuts, masses - 1e-3 * width) - 1
        return cls(cuts, False, False, tuple(np.unique(pieces).tolist()))

    @property
    def middles(self) -> np.ndarray:
        return (self.cuts[1:] + self.cuts[:-1]) / 2

    @property
    def shows_sojourns(self) -> bool:
        """Grouped times do so only if they are evenly spaced, and no stay lies wholly between two."""
        return not self.grouped or (
            self.move_once and np.allclose(np.diff(self.cuts[1:], 2), 0, atol=1e4 * self.tolerance)
        )

    @property
    def tolerance(self) -> float:
        return 4 * NOISE * np.abs(self.cuts).max()

    def settled(self, times: np.ndarray) -> np.ndarray:
        """Nothing happens between grouped times, so any other time stands for the one before it."""
        if not self.grouped:
            return times
        return self.cuts[np.maximum(np.searchsorted(self.cuts, times + self.tolerance, "right") - 1, 0)]

    def places(self, moves: np.ndarray) -> np.ndarray:
        """Each piece's middle on a scale from 0 to 1, along which smoothness is judged."""
        progress = _progress(self.cuts, moves)
        return (progress[1:] + progress[:-1]) / 2


def grain_of(moves: np.ndarray) -> float:
    """The unit in which times are recorded, such as a day; 0 if they have hardly any ties, but for a few masses."""
    distinct, counts = np.unique(moves, return_counts=True)
    return float(np.diff(distinct).min()) if np.count_nonzero(counts > 1) >= max(len(distinct) / 10, 3) else 0.0


def _progress(times: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Mostly the share of the moves so far, so that busy periods get more detail; and partly that of the time."""
    by_time = (times - times[0]) / (times[-1] - times[0])
    return 0.3 * by_time + 0.7 * np.searchsorted(np.sort(moves), times, "right") / len(moves) if len(moves) else by_time


def sojourn_cuts(durations: np.ndarray, grain: float) -> np.ndarray:
    """The inner bounds of the sojourn's bins, from the lengths of the stays that were seen to end.

    They are whole numbers of the `grain` in which times are recorded, since within one nothing is known.
    """
    cuts = np.quantile(durations, _SOJOURN_SHARES)
    repeated = cuts[1:][np.diff(cuts) < 1e-6 * cuts[1:]]  # a fixed length of stay gets a bin of its own
    cuts = np.append(cuts, repeated - (grain or 0.02 * repeated))
    return np.unique(np.maximum(np.ceil(cuts / grain - 1e-6), 1) * grain if grain else cuts)


def cut_up(start: np.ndarray, stop: np.ndarray, inner: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
    """Spans cut at the `inner` bounds: each part's span, its bin, its start and its stop."""
    last = np.searchsorted(inner, stop - tolerance)
    first = np.minimum(np.searchsorted(inner, start + tolerance, "right"), last)
    span, place = ranges(first, last - first + 1)
    bounds = np.concatenate([[-np.inf], inner, [np.inf]])
    return span, place, np.maximum(start[span], bounds[place]), np.minimum(stop[span], bounds[place + 1])
