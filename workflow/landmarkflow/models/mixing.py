"""A blend's predictions from its members'."""

from collections.abc import Mapping, Sequence

import numpy as np


def mix(members: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """Missing wherever any member is."""
    return np.sum([weight * members[name] for name, weight in weights.items()], axis=0)


def stand_in(blended: np.ndarray, members: Sequence[np.ndarray], beyond: np.ndarray) -> np.ndarray:
    """Gives those beyond follow-up the mean of these members, if any. `beyond` is (horizon, person)."""
    if not members or not beyond.any():
        return blended
    return np.where(beyond[:, None] & ~np.isnan(blended), np.mean(members, axis=0), blended)
