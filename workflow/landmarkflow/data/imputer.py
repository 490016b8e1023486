"""Predicting a person's missing predictors from their others, with no regard to outcomes."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

_ROUNDS = 8
_MOST_VALUES = 200_000  # to learn from
_PEOPLE_PER_PASS = 5_000


@storable
@dataclass(frozen=True)
class Imputer:
    """The best linear prediction: mean[m] + C[m, o] C[o, o]^-1 (x[o] - mean[o]), for missing m and observed o."""

    mean: np.ndarray  # (feature,)
    covariance: np.ndarray | None = None  # None if nothing was missing in training; the mean then stands in

    @classmethod
    def learn(cls, features: np.ndarray, weights: np.ndarray, incomplete: bool) -> "Imputer":
        """By the EM algorithm (Dempster and others 1977). `features` are (feature, person)."""
        known = ~np.isnan(features) & (weights > 0)
        values = np.where(known, features, 0)
        # A feature that only a few have, or have other than 0, would tell of them.
        public = np.count_nonzero(values, axis=1) >= SMALLEST_GROUP
        mean = public * (values @ weights) / np.maximum(known @ weights, 1e-300)
        if not incomplete or not public.any():
            return cls(mean)
        people = np.flatnonzero(weights)
        people = people[:: len(people) // max(_MOST_VALUES // len(features), 2_000) + 1]
        known, share = known[:, people], weights[people] / weights[people].sum()
        deviations = np.where(known, values[:, people] - mean[:, None], 0) * public[:, None]
        scale = np.sqrt(np.square(deviations) @ share / np.maximum(known @ share, 1e-300))
        scale = np.where(scale > 1e-12 * np.abs(mean), scale, 0)
        standard = np.where(known | (scale == 0)[:, None], deviations / np.where(scale, scale, np.inf)[:, None], np.nan)
        ridge = np.eye(len(mean)) * max(len(mean) / len(people), 1e-4)
        centre, covariance = np.zeros(len(mean)), np.eye(len(mean))
        if np.count_nonzero(complete := ~np.isnan(standard).any(0)) > 2 * len(mean) + 10:  # a far better start
            centre = np.average(standard[:, complete], 1, share[complete])
            covariance = np.atleast_2d(np.cov(standard[:, complete], aweights=share[complete]))
        for _ in range(_ROUNDS):
            filled, doubt = _expected(standard - centre[:, None], np.linalg.inv(covariance + ridge), share)
            shift = filled @ share
            centre, covariance = centre + shift, (filled * share) @ filled.T - np.outer(shift, shift) + doubt
        return cls(mean + scale * centre, (covariance + ridge) * np.outer(scale, scale))

    def filled(self, features: np.ndarray) -> np.ndarray:
        absent, mean = np.isnan(features), self.mean[:, None]
        if self.covariance is None:
            return np.where(absent, mean, features)
        scale = np.sqrt(self.covariance.diagonal())
        inverse = 1 / np.where(scale, scale, np.inf)
        precision = np.linalg.inv(self.covariance * np.outer(inverse, inverse) + np.diag(scale == 0))
        expected = _expected((features - mean) * inverse[:, None], precision, np.zeros(features.shape[1]))[0]
        return np.where(absent, mean + scale[:, None] * expected, features)


def _expected(deviations: np.ndarray, precision: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The deviations with the missing ones predicted, and the sum of `share` times the covariance that is left."""
    absent, size = np.isnan(deviations), len(deviations)
    filled, lacking, doubt = np.where(absent, 0, deviations), absent.sum(0), np.zeros(size * size)
    pulls = precision @ filled
    for count in np.flatnonzero(np.bincount(lacking)[1:]) + 1:
        alike = np.flatnonzero(lacking == count)
        for people in np.array_split(alike, len(alike) * count // _PEOPLE_PER_PASS + 1):
            which = np.nonzero(absent[:, people].T)[1].reshape(len(people), count)
            places = which[:, :, None] * size + which[:, None]
            left = 1 / precision.take(places) if count == 1 else np.linalg.inv(precision.take(places))
            filled[which, people[:, None]] = -np.einsum("nab,nb->na", left, pulls[which, people[:, None]])
            doubt += np.bincount(places.ravel(), (left * share[people, None, None]).ravel(), size * size)
    return filled, doubt.reshape(size, size)
