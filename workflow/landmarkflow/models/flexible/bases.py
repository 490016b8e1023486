"""Basis functions: straight lines, and the smooth and rough ways in which a curve can depart from one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

_KNOTS = 25
_LEAST_VARIETY = 0.2  # the chance that two people differ in a factor, as when one in nine has a condition
_NEGLIGIBLE = 1e-9  # of a variance


@storable
@dataclass(frozen=True, eq=False)
class Functions:
    """Of some rows of a matrix (variable, case): `linear` in them, plus `table` between the first one's `knots`."""

    rows: tuple[int, ...]
    linear: np.ndarray  # (function, row)
    knots: np.ndarray
    table: np.ndarray  # (function, knot), constant beyond the outer ones

    def __len__(self) -> int:
        return len(self.table)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(function, case)."""
        values = self.linear @ x[list(self.rows)]
        if len(self.knots) == 1:
            return values + self.table
        place = np.interp(x[self.rows[0]], self.knots, np.arange(len(self.knots)))
        below = np.minimum(place.astype(int), len(self.knots) - 2)
        return values + self.table.take(below, 1) + np.diff(self.table).take(below, 1) * (place - below)


def proportional(row: int, centre: float, unit: float) -> Functions:
    return Functions((row,), np.array([[1 / unit]]), np.zeros(1), np.array([[-centre / unit]]))


def lines(x: np.ndarray, weights: np.ndarray, rows: Sequence[int], margins: Sequence[int] = ()) -> Functions:
    """A term's columns, freed of its margins and whitened. So units, baseline levels and shifts do not matter."""
    used, own = [*rows, *margins], len(rows)
    centre = x[used] @ weights / weights.sum()
    deviations = x[used] - centre[:, None]
    spread = np.sqrt(np.square(deviations) @ weights / weights.sum())
    unit = np.divide(1, spread, out=np.zeros(len(used)), where=spread > 1e-12 * np.abs(centre) + 1e-300)
    deviations *= unit[:, None]
    correlation = (deviations * weights) @ deviations.T / weights.sum()
    freed = np.hstack([np.eye(own), -correlation[:own, own:] @ np.linalg.pinv(correlation[own:, own:], 1e-9, True)])
    variances, axes = np.linalg.eigh(freed @ correlation @ freed.T)
    real = variances > _NEGLIGIBLE
    linear = (axes[:, real] / np.sqrt(variances[real])).T @ freed * unit
    return Functions(tuple(used), linear, np.zeros(1), -(linear @ centre)[:, None])


def levels(x: np.ndarray, weights: np.ndarray, rows: Sequence[int]) -> Functions:
    """A factor's indicators, the baseline's included, on one scale. So a rare level is expected to differ no more."""
    linear = np.vstack([-np.ones(len(rows)), np.eye(len(rows))])
    centre = x[list(rows)] @ weights / weights.sum()
    linear /= np.sqrt(max(1 - np.square(centre).sum() - (1 - centre.sum()) ** 2, _LEAST_VARIETY))
    return Functions(tuple(rows), linear, np.zeros(1), -(linear @ centre)[:, None])


@storable
@dataclass(frozen=True, eq=False)
class Axis:
    """One variable's knots. Curves are drawn on the scale of their `scores`, so its skewness does not matter."""

    row: int
    knots: np.ndarray
    scores: np.ndarray
    mass: np.ndarray  # the share of cases about each knot

    @classmethod
    def of(cls, row: int, values: np.ndarray, people: int) -> "Axis":
        """With normal scores. No knot lies among the few most extreme people, or at anyone's own value."""
        normal = NormalDist()
        edge = normal.inv_cdf(1 - min(max(SMALLEST_GROUP / people, 0.002), 0.4))
        ordered = np.sort(values)
        knots = np.quantile(ordered, [normal.cdf(z) for z in np.linspace(-edge, edge, _KNOTS)])
        grain = 10 ** np.floor(np.log10(np.diff(knots[[_KNOTS // 3, -_KNOTS // 3]])[0] or np.ptp(knots) or 1) - 2)
        knots = np.unique(np.round(knots / grain) * grain)
        ranks = np.searchsorted(ordered, knots - grain / 2) + np.searchsorted(ordered, knots + grain / 2)
        scores = np.array([normal.inv_cdf(share) for share in (ranks + 1) / (2 * len(values) + 2)])
        mass = np.diff(np.searchsorted(ordered, (knots[1:] + knots[:-1]) / 2), prepend=0, append=len(values))
        return cls(row, knots, scores, (mass + 1e-3) / (mass + 1e-3).sum())

    @classmethod
    def even(cls, row: int, knots: np.ndarray, places: np.ndarray) -> "Axis":
        """With scores that follow `places`, which are spread evenly over 0 to 1."""
        mass = np.gradient(places) if len(places) > 1 else np.ones(1)
        return cls(row, knots, (places - 0.5) * np.sqrt(12), mass / mass.sum())

    @cached_property
    def skewed(self) -> bool:
        return np.corrcoef(self.knots, self.scores)[0, 1] < 0.96

    def score(self) -> Functions:
        return self._components(np.outer(self.scores, self.scores), 1)

    def rank_line(self) -> Functions:
        """What a line in the scores adds to one in the values. For a skewed variable that is about its logarithm."""
        return self._components(np.outer(self.scores, self.scores), 1, beyond_line=True)

    def smooth(self, count: int, reach: float, beyond_line: bool = False) -> Functions:
        """Of a Gaussian process whose correlation fades over `reach` scores."""
        gaps = self.scores[:, None] - self.scores
        return self._components(np.exp(-np.square(gaps / reach) / 2), count, beyond_line)

    def rough(self, count: int, beyond_line: bool = False) -> Functions:
        """Of a random walk, which can follow a threshold."""
        return self._components(-np.abs(self.scores[:, None] - self.scores), count, beyond_line)

    def _components(self, covariance: np.ndarray, count: int, beyond_line: bool = False) -> Functions:
        """The leading ones, with mean 0 and variances that sum to 1."""
        centred, root = self.knots - self.knots @ self.mass, np.sqrt(self.mass)
        slope = centred * self.mass / (np.square(centred) @ self.mass) if beyond_line else np.zeros(len(centred))
        freed = np.eye(len(centred)) - self.mass - np.outer(centred, slope)
        variances, axes = np.linalg.eigh(root[:, None] * (freed @ covariance @ freed.T) * root)
        kept = np.flatnonzero(variances > _NEGLIGIBLE)[::-1][:count]
        # Before the line is taken out, a component is flat beyond the outer knots. The line itself runs on.
        whole = (
            covariance @ freed.T @ (root[:, None] * axes[:, kept]) / np.sqrt(variances[kept] * variances[kept].sum())
        ).T
        slopes = whole @ slope
        table = whole - (whole @ self.mass - slopes * (self.knots @ self.mass))[:, None]
        return Functions((self.row,), -slopes[:, None], self.knots, table)
