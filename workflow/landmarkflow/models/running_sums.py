"""Sums over ranges of positive values that may differ by many orders of magnitude."""

import numpy as np

_BAND = 1e8


class RunningSums:
    """A difference of two running sums loses small values that follow a huge one.

    So values of very different size get running sums of their own. Ordinary data need just one.
    """

    def __init__(self, values: np.ndarray) -> None:
        parts = [values]
        least = values.min(initial=np.inf, where=values > 0)
        if values.max(initial=0) > _BAND * least:
            band = np.log(np.maximum(values, least)) // np.log(_BAND)
            parts = [values * (band == level) for level in np.unique(band)]
        self._sums = [np.concatenate([np.zeros((1, *part.shape[1:])), np.cumsum(part, axis=0)]) for part in parts]

    def between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """values[first:last].sum() for each pair."""
        total = self._sums[0][last] - self._sums[0][first]
        for sums in self._sums[1:]:
            total += sums[last] - sums[first]
        return total
