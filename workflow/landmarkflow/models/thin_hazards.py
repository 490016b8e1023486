"""A reset clock's hazard at durations that few stays reach, or none.

Someone who is already that far into a stay would get a risk of 0 or 1 from the few jumps there. So those
jumps give way to a rate: the nearest events over their time at risk. The last such rate goes on for ever.
"""

from dataclasses import dataclass

import numpy as np

from landmarkflow.models.risk_sets import Spells
from landmarkflow.storable import storable

_THIN_BELOW = 100  # stays at risk, or half the largest number if that is fewer
_NEAREST_EVENTS = 40


@storable
@dataclass(frozen=True)
class Rates:
    """A hazard that is constant from each start to the next, at the centre of the covariates."""

    starts: np.ndarray  # the first is 0
    rates: np.ndarray

    def cumulative(self, durations: np.ndarray) -> np.ndarray:
        gathered = np.append(0, np.cumsum(self.rates[:-1] * np.diff(self.starts)))
        return np.interp(durations, self.starts, gathered) + self.rates[-1] * np.maximum(durations - self.starts[-1], 0)


def thin_rates(spells: Spells, weights: np.ndarray, risk: np.ndarray, clock: np.ndarray) -> tuple[Rates, np.ndarray]:
    """The rates, and the ticks whose jumps they replace. `weights` and `risk` are by subject; there is an event."""
    rows = np.flatnonzero((weights[spells.subject] > 0) & (spells.stop > spells.start))
    subject, size = spells.subject[rows], len(clock)
    used = np.bincount(np.concatenate([[0], spells.start[rows], spells.stop[rows]]), minlength=size) > 0
    ticks, place = np.flatnonzero(used), np.cumsum(used) - 1
    start, stop = place[spells.start[rows]], place[spells.stop[rows]]

    def at_risk(values: np.ndarray) -> np.ndarray:
        """In the span that follows each tick. Nobody is in the last."""
        return np.cumsum(np.bincount(start, values, len(ticks)) - np.bincount(stop, values, len(ticks)))

    weights = spells.weights(weights)[rows]
    count = at_risk(weights)
    # Without late entry the jumps are a Kaplan-Meier curve, which is sound as far as it goes.
    late = bool(clock[ticks[start]].any())
    thin = count < (min(_THIN_BELOW, count.max() / 2) if late else 0.5)
    events = np.cumsum(np.bincount(stop, weights * spells.event[rows], len(ticks)))
    exposure = np.append(0, np.cumsum(at_risk(weights * risk[subject])[:-1] * np.diff(clock[ticks])))
    steps = np.flatnonzero(np.diff(events, prepend=0))
    by_events = (np.append(0, events[steps]), np.concatenate([[0], exposure[steps[:-1]], exposure[-1:]]))
    nearest = min(_NEAREST_EVENTS, events[-1])
    low = np.clip(events - nearest / 2, 0, events[-1] - nearest)
    spent = np.interp(low + nearest, *by_events) - np.interp(low, *by_events)
    rates = np.divide(nearest, spent, out=np.zeros(len(spent)), where=thin & (spent > 0))
    changes = np.flatnonzero(np.diff(rates, prepend=-1))
    return Rates(clock[ticks[changes]], rates[changes]), ticks[1:][thin[:-1]]
