"""Estimates with every subject's influence, and the tests that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

from landmarkflow.models.clusters import standard_errors

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    """One value for each outcome, then one for all outcomes. NaN where undefined."""

    value: np.ndarray  # (outcome + 1,)
    influence: np.ndarray  # (outcome + 1, subject); its sum of squares is the variance
    cluster: np.ndarray | None = None  # (subject,)

    @property
    def error(self) -> np.ndarray:
        return standard_errors(self.influence, self.cluster)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence, self.cluster)


def pool(parts: Sequence[tuple[Estimate, np.ndarray, Sequence[int]]], size: int, absent: float) -> Estimate:
    """Average origins by their sums of weights.

    Each part is an origin's estimate, its subjects' weights, and where its outcomes go among `size` places.
    An outcome that an origin lacks has the value `absent`; NaN leaves the origin out for that outcome.
    """
    values = np.full((len(parts), size), absent)
    for row, (estimate, _, places) in zip(values, parts, strict=True):
        row[list(places)] = estimate.value
    mass = np.array([weights.sum() for _, weights, _ in parts])[:, None] * ~np.isnan(values)
    total = np.where(mass.any(0), mass.sum(0), np.nan)
    value = (np.nan_to_num(values) * mass).sum(0) / total
    blocks = []
    for part, share, (estimate, weights, places) in zip(values, mass / total, parts, strict=True):
        block = np.nan_to_num((part - value) / total)[:, None] * weights
        block[list(places)] += np.nan_to_num(share)[list(places), None] * estimate.influence
        blocks.append(block)
    clusters = [estimate.cluster for estimate, _, _ in parts if estimate.cluster is not None]
    return Estimate(value, np.hstack(blocks), np.concatenate(clusters) if clusters else None)


def informative(error: float) -> float:
    """A standard error of 0 says only that a few subjects happened to agree, so it gives no interval."""
    return error if error > 1e-12 else np.nan


def p_value(difference: float, error: float) -> float:
    """Two-sided. A difference within rounding error of zero is none, however small its standard error."""
    return erfc(abs(difference) / error / sqrt(2)) if abs(difference) > 1e-10 and error > 0 else 1.0


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted for the tests that were made; NaN stays NaN."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested], kind="stable")]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
