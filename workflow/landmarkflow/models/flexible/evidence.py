"""How large each part is likely to be, and whether it is there at all.

A part's coefficients are normal about 0 with one variance, which is 0 or lies on a grid. Parts of one kind share a
distribution over that grid, on all edges. It is unknown too, and is averaged over (Scott and Berger 2010). Each
part is judged with the others integrated out, as in expectation propagation (Minka 2001).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

_SPREADS = np.geomspace(0.02, 2.5, 15)  # a part's standard deviation, in log hazard
_VARIANCES = np.append(0, _SPREADS**2)
_FINE = np.geomspace(1e-7, 8, 45)


@dataclass(frozen=True)
class Kind:
    """What is expected of such parts before any data."""

    shares: tuple[float, ...]  # equally likely values of the share that is not 0
    size: float  # the usual standard deviation of those, give or take a factor of 2

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Distributions (candidate, variance), and the log of their prior probabilities."""
        steps = np.linspace(-1.6, 1.6, 7)
        share, step, width = (grid.reshape(-1, 1) for grid in np.meshgrid(self.shares, steps, [0.25, 0.8]))
        slab = np.exp(-np.square((np.log(_SPREADS / self.size) - step) / width) / 2)
        return np.hstack([1 - share, share * slab / slab.sum(1, keepdims=True)]), -np.square(step.ravel() / 0.7) / 2

    def posterior(self, log_likelihood: np.ndarray) -> np.ndarray:
        """Both are (part, variance)."""
        distributions, log_prior = self.candidates
        likelihood = np.exp(log_likelihood - log_likelihood.max(1, keepdims=True))
        marginal = likelihood @ distributions.T + 1e-300
        evidence = np.log(marginal).sum(0) + log_prior
        return likelihood * ((np.exp(evidence - evidence.max()) / marginal) @ distributions) + 1e-300


@dataclass
class Quadratic:
    """One edge's log likelihood near its present coefficients: pull . b - b' information b / 2."""

    kinds: Sequence[str]  # by part
    sizes: np.ndarray
    information: np.ndarray
    pull: np.ndarray
    variances: np.ndarray  # by part: the one prior variance that shrinks it as the whole mixture does

    def only(self, kept: np.ndarray) -> "Quadratic":
        """With the other parts at 0."""
        columns, kinds = np.repeat(kept, self.sizes), list(compress(self.kinds, kept))
        return Quadratic(
            kinds, self.sizes[kept], self.information[columns][:, columns], self.pull[columns], self.variances[kept]
        )

    def cavities(self) -> tuple[np.ndarray, np.ndarray]:
        """What the data alone say of each part, the others integrated out: precisions and pulls (part, axis)."""
        spread = np.sqrt(np.repeat(self.variances, self.sizes))
        covariance = np.linalg.inv(spread[:, None] * self.information * spread + np.eye(len(spread)))
        mean, starts = covariance @ (spread * self.pull), np.cumsum(self.sizes) - self.sizes
        precisions, pulls = np.zeros((2, len(self.sizes), self.sizes.max()))
        for size in np.unique(self.sizes):
            parts = np.flatnonzero(self.sizes == size)
            columns = starts[parts, None] + np.arange(size)
            remaining, axes = np.linalg.eigh(covariance[columns[:, :, None], columns[:, None]])
            variance = self.variances[parts, None]
            precisions[parts, :size] = np.maximum(1 / remaining - 1, 0) / variance
            pulls[parts, :size] = np.einsum("pca,pc->pa", axes, mean[columns]) / remaining / np.sqrt(variance)
        return precisions, pulls


def log_bayes_factors(precisions: np.ndarray, pulls: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(part, variance) against a variance of 0."""
    gain = 1 + precisions[..., None] * variances
    return (np.square(pulls[..., None]) * variances / gain - np.log(gain)).sum(1) / 2


@dataclass(frozen=True)
class Judgement:
    """By part."""

    probability: np.ndarray  # that it is not 0
    evidence: np.ndarray  # (part, variance) log Bayes factors
    variance: np.ndarray  # the posterior mean of its variance


def weigh(
    edges: Sequence[Quadratic], kinds: Mapping[str, Kind], dropped: Sequence[tuple[str, np.ndarray]], sweeps: int
) -> list[Judgement]:
    """Updates each edge's `variances`. A part whose kind is not among `kinds` keeps its own.

    The kinds and the evidence of parts that were `dropped` still tell how common each kind is.
    """
    names = np.array([*(kind for edge in edges for kind in edge.kinds), *(kind for kind, _ in dropped)])
    ends = np.cumsum([len(edge.sizes) for edge in edges])
    for sweep in range(sweeps):
        cavities = [edge.cavities() for edge in edges]
        evidence = [log_bayes_factors(*cavity, _VARIANCES) for cavity in cavities]
        posterior = np.vstack([*evidence, *(row for _, row in dropped)])
        for name, kind in kinds.items():
            if (names == name).any():
                posterior[names == name] = kind.posterior(posterior[names == name])
        free = np.isin(names, list(kinds))
        posterior[~free] = _VARIANCES > 0
        posterior /= posterior.sum(1, keepdims=True)
        judgements = []
        by_edge = zip(edges, cavities, evidence, np.split(posterior, ends), np.split(free, ends), strict=False)
        for edge, (precisions, _), factors, shares, moving in by_edge:
            freedom = (shares * _freedom(precisions, _VARIANCES)).sum(1)
            matched = _matching_variance(_freedom(precisions, _FINE), freedom)
            step = 0.7 if sweep else 1  # damped, since overlapping parts would otherwise take turns
            edge.variances = np.where(moving, edge.variances ** (1 - step) * matched**step, edge.variances)
            judgements.append(Judgement(1 - shares[:, 0], factors, shares @ _VARIANCES))
    return judgements


def _freedom(precisions: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return (1 - 1 / (1 + precisions[..., None] * variances)).sum(1)


def _matching_variance(table: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    above = np.clip((table < freedom[:, None]).sum(1), 1, len(_FINE) - 1)
    low, high = (table[np.arange(len(table)), place] for place in (above - 1, above))
    return _FINE[above - 1] * (_FINE[1] / _FINE[0]) ** np.clip((freedom - low) / (high - low + 1e-300), 0, 1)
