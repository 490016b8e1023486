"""Cohorts seen only at visits, from a Markov process whose true probabilities are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import expm

ILLNESS = {("Well", "Ill"): 0.15, ("Well", "Dead"): 0.03, ("Ill", "Dead"): 0.25}
RECOVERY = ILLNESS | {("Ill", "Well"): 0.3}


def regular(rng, now, ill):
    return np.round(now) + 1 + rng.uniform(-0.15, 0.15, len(now))


def irregular(rng, now, ill):
    return now + rng.gamma(4, 0.25, len(now))


def sooner_when_ill(rng, now, ill):
    return now + rng.gamma(4, np.where(ill, 0.12, 0.35))


def yearly(rng, now, ill):
    return now + 1


@dataclass
class Truth:
    rates: dict
    slopes: object = 0.0  # of x, by edge
    after: tuple = (np.inf, 1)  # a time, and the factor on every rate from then on

    @property
    def states(self):
        names = dict.fromkeys(name for edge in self.rates for name in edge)
        return {name: [to for source, to in self.rates if source == name] for name in names}

    def generators(self, x):
        names = list(self.states)
        q = np.zeros((len(x), len(names), len(names)))
        for ((a, b), rate), slope in zip(
            self.rates.items(), np.broadcast_to(self.slopes, len(self.rates)), strict=True
        ):
            q[:, names.index(a), names.index(b)] = rate * np.exp(slope * np.asarray(x))
        return q - np.eye(len(names)) * q.sum(2)[..., None]

    def matrices(self, x, span):
        return expm(self.generators(x) * np.reshape(span, (-1, 1, 1)))

    def cohort(self, size, seed=1, schedule=irregular, end=5.0):
        """The visits, and a function that gives everyone's true state at a time."""
        rng, names = np.random.default_rng(seed), np.array(list(self.states))
        x, (cut, factor) = rng.normal(size=size), self.after
        q = np.maximum(self.generators(x), 0)
        everyone, times, states = np.arange(size), [np.zeros(size)], [np.zeros(size, int)]
        while (times[-1] < np.max(end) * max(factor, 1)).any():
            waits = rng.exponential(size=(size, len(names))) / (q[everyone, states[-1]] + 1e-300)
            times.append(times[-1] + waits.min(1))
            states.append(np.where(waits.min(1) < 1e100, waits.argmin(1), states[-1]))
        times, states = np.array(times), np.array(states)
        times = np.minimum(times, cut) + np.maximum(times - cut, 0) / factor

        def state_at(time):
            return states[(times <= time).sum(0) - 1, everyone]

        absorbed = ~q.any((0, 2))[states]
        death = np.where(absorbed.any(0), times[absorbed.argmax(0), everyone], np.inf)
        now, seen = np.zeros(size), [pd.DataFrame({"id": everyone, "time": death, "state": names[states[-1]]})]
        while (attends := (now <= end) & (now < death)).any():
            seen.append(pd.DataFrame({"id": everyone, "time": now, "state": names[state_at(now)]})[attends])
            now = schedule(rng, now, state_at(now) > 0)
        seen[0] = seen[0][death <= end]
        visits = pd.concat(seen, ignore_index=True)
        return visits.assign(x=x[visits["id"]], end=np.minimum(death, end)[visits["id"]]), state_at

    def study(self, visits, histories=None, **changes):
        data = {"histories": {"path": visits, "layout": "visits", "end": "end"} | (histories or {})}
        study = {"time_unit": "years", "states": self.states, "data": data, "landmarks": [0], "horizons": [1, 2]}
        return study | {"predictors": "x", "bootstrap": {"replicates": 0}} | changes
