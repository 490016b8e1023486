"""How many subjects each regression needs, by the criteria of Riley and others (2019) and Pate and others (2023)."""

from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from landmarkflow.models.base import Fit, Row
from landmarkflow.models.equations import Size

COLUMNS = ["landmark", "from", "to", "target", "origin", "horizon", "parameters", "subjects", "events"]
COLUMNS += ["for_shrinkage", "for_optimism", "for_precision", "needed", "needed_if_strong"]
# Nagelkerke's R-squared, anticipated without looking at the data (Riley and others 2020).
_USUAL, _STRONG = 0.15, 0.5
_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05


def _for_shrinkage(parameters: float, explained: float, shrinkage: float) -> float:
    """n = p / ((S - 1) log(1 - R2/S)), with Cox and Snell's R2."""
    return parameters / ((shrinkage - 1) * np.log1p(-explained / shrinkage))


def _most_explained(shares: np.ndarray) -> float:
    """The largest possible R2, 1 - L0^(2/n): of categories, or of one share of events over time."""
    null = shares @ np.log(shares) if len(shares) > 1 else min(shares[0], 1) * (np.log(min(shares[0], 1)) - 1)
    return float(-np.expm1(2 * null))


def criteria(size: Size, strength: float) -> list[float]:
    """The subjects needed for little shrinkage, for little optimism in R2, and for a precise mean risk."""
    shares = size.outcomes / size.subjects
    pairs = [np.array(pair) for pair in combinations(shares, 2)]
    shrinkage = [
        _for_shrinkage(size.parameters, strength * _most_explained(pair / pair.sum()), _SHRINKAGE) / pair.sum()
        for pair in pairs
    ] or [_for_shrinkage(size.parameters, strength * _most_explained(shares), _SHRINKAGE)]
    slopes = size.parameters * max(len(shares) - 1, 1)
    optimism = _for_shrinkage(slopes, strength * _most_explained(shares), strength / (strength + _OPTIMISM))
    quantile = NormalDist().inv_cdf(1 - 0.025 / (len(shares) if len(shares) > 2 else 1))
    precision = np.square(quantile / _MARGIN) * (shares * (1 - shares)).clip(0).max()
    return np.ceil([max(shrinkage), optimism, precision]).tolist()


def _row(size: Size) -> Row:
    timed = "from" in size.keys
    events = size.outcomes.sum() - (0 if timed else size.outcomes.max())
    row = size.keys | {"parameters": size.parameters, "subjects": size.subjects, "events": events}
    if not events:
        return row
    usual = criteria(size, _USUAL)
    return row | dict(zip(COLUMNS[-5:], [*usual, max(usual), max(criteria(size, _STRONG))], strict=True))


def sample_sizes(fit: Fit) -> pd.DataFrame:
    return pd.DataFrame(map(_row, fit.sizes() if fit.basis.origins else ()), columns=COLUMNS)
