"""Intervals from bootstrap replicates, for risks and for the difference between two models' risks."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.models.normal import wilson

_AT_A_BOUND = 1e-12


@dataclass(frozen=True)
class Spread:
    """Of any array of risks. The bounds are NaN where most replicates failed."""

    estimate: np.ndarray  # the model's own
    centre: np.ndarray  # the unshrunk fit's
    below: np.ndarray  # how far the interval reaches from the centre
    above: np.ndarray
    deviations: np.ndarray  # (replicate, ...) from their mean; NaN where one failed

    @classmethod
    def of(
        cls, values: np.ndarray, informants: int, uncertain: np.ndarray | bool = True, widening: float = 1.0
    ) -> "Spread":
        """`values` are the model's risks, then if there is a bootstrap the unshrunk fit's and each replicate's.

        The interval is Wilson's on the effective sample size p(1 - p)/variance (Korn and Graubard 1998). A replicate
        at 0 or 1 shows that events are too few to tell the variance, and then the size is at most the `informants`.
        """
        estimate, centre, draws = values[0], np.clip(values[min(len(values) - 1, 1)], 0, 1), values[2:]
        usable = np.count_nonzero(~np.isnan(draws), axis=0)
        deviations = draws - np.nansum(draws, axis=0) / np.maximum(usable, 1)
        freedom = np.maximum(usable - 3, 1)  # as Student's t has, for few replicates
        variance = widening**2 * np.nansum(deviations**2, axis=0) / freedom
        size = np.where(variance > _AT_A_BOUND**2, centre * (1 - centre) / (variance + 1e-300) + 1e-9, np.inf)
        bounded = (np.minimum(draws, 1 - draws) < _AT_A_BOUND).any(0) | np.isinf(size)
        lower, upper = wilson(centre, np.where(bounded, np.minimum(size, max(informants, 1)), size))
        scale = np.where((2 * usable >= len(draws)) & (usable > 1) & np.isfinite(widening), uncertain, np.nan)
        return cls(estimate, centre, (centre - lower) * scale, (upper - centre) * scale, deviations)

    def __sub__(self, other: "Spread") -> "Spread":
        """The two intervals combined, allowing for their correlation (Zou and Donner 2008)."""
        first, second = self.deviations, other.deviations
        norms = np.sqrt(np.nansum(first**2, axis=0) * np.nansum(second**2, axis=0))
        correlation = np.nansum(first * second, axis=0) / np.maximum(norms, _AT_A_BOUND**2)

        def reach(centre: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.sqrt(np.maximum(centre**2 + theirs**2 - 2 * correlation * centre * theirs, 0))

        below, above = reach(self.below, other.above), reach(self.above, other.below)
        return Spread(self.estimate - other.estimate, self.centre - other.centre, below, above, first - second)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Stretched to the model's own estimate, where shrinkage has taken that outside."""
        return np.minimum(self.centre - self.below, self.estimate), np.maximum(self.centre + self.above, self.estimate)

    @property
    def failed(self) -> np.ndarray:
        return np.isnan(self.deviations).sum(0)
