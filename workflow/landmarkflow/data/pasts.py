"""People's measurements up to a moment, and the model that tells their course from their noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from landmarkflow.data.histories import ranges
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

_PEOPLE_TO_LEARN_FROM = 5000
_ROUNDS = 60
_LEAST_VARIANCE = 1e-8  # of the measurements' own


@storable
@dataclass(frozen=True)
class Past:
    """Person i's measurements are the `count[i]` from `first[i]` on, in order of time."""

    now: float | np.ndarray  # or by person
    times: np.ndarray
    values: np.ndarray
    first: np.ndarray
    count: np.ndarray

    @classmethod
    def of(
        cls, now: float | np.ndarray, person: np.ndarray, times: np.ndarray, values: np.ndarray, people: int
    ) -> Self:
        """From measurements in order of person and time."""
        count = np.bincount(person, minlength=people)
        return cls(now, times, values, np.cumsum(count) - count, count)

    @classmethod
    def single(cls, now: float, values: np.ndarray) -> Self:
        """Each value as one measurement, made now."""
        known = np.flatnonzero(~np.isnan(values))
        return cls.of(now, known, np.full(len(known), now), values[known], len(values))

    def take(self, rows: np.ndarray | slice) -> Self:
        now = self.now[rows] if isinstance(self.now, np.ndarray) else self.now
        return replace(self, now=now, first=self.first[rows], count=self.count[rows])

    def flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each measurement's person, time and value."""
        person, rows = ranges(self.first, self.count)
        return person, self.times[rows], self.values[rows]

    def with_values(self, values: np.ndarray) -> Self:
        """Others, in the order of `flat`. NaN removes a measurement."""
        (person, times, _), kept = self.flat(), ~np.isnan(values)
        return self.of(self.now, person[kept], times[kept], values[kept], len(self.count))

    def changing(self) -> np.ndarray:
        """Who has two different values."""
        person, _, values = self.flat()
        return np.bincount(person, values != self.values[self.first[person]], len(self.count)) > 0


@storable
@dataclass(frozen=True)
class Course:
    """A line per person, measured with noise (Laird and Ware 1982). Time is (t - `start`) / `span`."""

    start: float
    span: float
    mean: np.ndarray  # (2,) of the level at `start`, and of the slope
    covariance: np.ndarray  # (2, 2)
    noise: float  # variance

    @classmethod
    def learn(cls, past: Past, weights: np.ndarray) -> Self:
        """By the EM algorithm. If hardly anyone's value changes, the level is the mean and the slope 0."""
        chosen = np.flatnonzero((weights > 0) & (past.count > 0))
        chosen = chosen[:: len(chosen) // _PEOPLE_TO_LEARN_FROM + 1]
        past, weights = past.take(chosen), weights[chosen]
        if np.count_nonzero(past.changing()) < SMALLEST_GROUP:
            return cls(0, 1, np.zeros(2), np.diag([1.0, 0]), 1e-12)
        _, times, values = past.flat()
        course = cls(
            times.mean(),
            times.std() or 1.0,
            np.array([values.mean(), 0]),
            np.diag([0.5, 0.1]) * values.var(),
            values.var() / 2,
        )
        sums, share = course._sums(past), weights / weights.sum()
        centre, floor = course.mean, _LEAST_VARIANCE * values.var()
        for _ in range(_ROUNDS):
            lines, spreads = course._posterior(sums, centre)
            mean = lines @ share
            second = spreads + lines[:, None] * lines
            squares = sums[2] - 2 * (lines * sums[1]).sum(0) + (second * sums[0]).sum((0, 1))
            noise = max(squares @ weights / (past.count @ weights), floor)
            covariance = second @ share - np.outer(mean, mean) + floor * np.eye(2)
            course = replace(course, mean=centre + mean, covariance=covariance, noise=float(noise))
        return course

    def _sums(self, past: Past) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By person: Z'Z, Z'y and y'y, where Z is 1 and the time, and y is taken from the mean line."""
        person, times, values = past.flat()
        time = (times - self.start) / self.span
        y = values - self.mean[0] - self.mean[1] * time
        t, tt, one_y, t_y, yy = (
            np.bincount(person, part, len(past.count)) for part in (time, time**2, y, time * y, y**2)
        )
        return np.array([[past.count, t], [t, tt]], float), np.array([one_y, t_y], float), yy

    def _posterior(self, sums: tuple[np.ndarray, ...], centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each person's line less `centre`, from which the sums were taken, and its covariance."""
        gram, shift = sums[0], self.mean - centre
        (a, b), (c, d) = np.einsum("ij,jkn->ikn", self.covariance, gram) + self.noise * np.eye(2)[..., None]
        gain = np.einsum("ijn,jk->ikn", np.array([[d, -b], [-c, a]]) / (a * d - b * c), self.covariance)
        residual = sums[1] - np.einsum("ijn,j->in", gram, shift)
        return shift[:, None] + np.einsum("ijn,jn->in", gain, residual), self.noise * gain

    def now(self, past: Past) -> tuple[np.ndarray, np.ndarray]:
        """Each person's level at present and slope per unit of time: their best linear unbiased predictions."""
        level, slope = self.mean[:, None] + self._posterior(self._sums(past), self.mean)[0]
        return level + slope * (past.now - self.start) / self.span, slope / self.span
