"""People who are not independent: the variance of sums over clusters, and how much less their data tell."""

from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.sample import AtLandmark
from landmarkflow.models.normal import student_ratio


def totals(values: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    """From (row, person) to (row, cluster), scaled so that their products give a covariance (Liang and Zeger 1986)."""
    if cluster is None:
        return values
    distinct, place = np.unique(cluster, return_inverse=True)
    sums = np.array([np.bincount(place, row, len(distinct)) for row in values]).reshape(len(values), len(distinct))
    return sums * widening(place)


def standard_errors(influence: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    """Of each row's sum."""
    sums = totals(influence, cluster)
    return np.sqrt(np.einsum("on,on->o", sums, sums))


def effective_size(weights: np.ndarray, event: np.ndarray, cluster: np.ndarray | None) -> float:
    """Behind a weighted share: Kish's number, less by the design effect of any clusters."""
    size = float(weights.sum() ** 2 / (weights @ weights))
    if cluster is None:
        return size
    residuals = weights * (event - weights @ event / weights.sum() if 0 < event.sum() < len(event) else 1)
    effect = standard_errors(residuals[None], cluster)[0] ** 2 / (residuals @ residuals or 1)
    return size / float(np.maximum(effect, 1))


def widening(cluster: np.ndarray | None) -> float:
    """For few clusters: sqrt(G/(G - 1)), and Student's t on G - 1 (Cameron and Miller 2015). G is their Kish number."""
    if cluster is None:
        return 1.0
    sizes = np.bincount(cluster)
    if np.count_nonzero(sizes) < 2:
        return np.nan
    count = max(sizes.sum() ** 2 / (sizes @ sizes), 2)
    return float(np.sqrt(count / (count - 1)) * student_ratio(count - 1))


@dataclass(frozen=True)
class Clustering:
    cluster: np.ndarray | None = None  # (person,)
    design_effect: float = 1.0  # how many of these people tell as much about a slope as one independent person

    def take(self, rows: np.ndarray | slice) -> "Clustering":
        return self if self.cluster is None else replace(self, cluster=self.cluster[rows])


INDEPENDENT = Clustering()


def clustering(sample: AtLandmark, formula: str) -> Clustering:
    """The design effect is the median over edges and columns of that of a slope's score (Rao and Scott 1981)."""
    cohort, present = sample.cohort, sample.weights > 0
    if cohort.cluster is None or not present.any():
        return INDEPENDENT
    x = cohort.design(formula)[1][:, present] if formula else np.empty((0, 0))
    paths, cluster = cohort.observed, np.unique(cohort.cluster[present], return_inverse=True)[1]
    length = np.minimum(cohort.clock[paths.stop], cohort.window) - cohort.clock[paths.start]
    ratios = []
    for source, destination in cohort.graph.edges:
        here = paths.source == source
        moves, time = (paths.total(here * part)[present] for part in (1.0 * (paths.destination == destination), length))
        if not time.sum():
            continue
        residuals = moves - time * moves.sum() / time.sum()
        for column in x - (x @ time / time.sum())[:, None] if len(x) else [np.ones(len(time))]:
            score = column * residuals - np.mean(column * residuals)
            if size := score @ score:
                ratios.append(np.square(np.bincount(cluster, score)).sum() / size)
    return Clustering(cohort.cluster, max(float(np.median(ratios or [1])), 1.0))
