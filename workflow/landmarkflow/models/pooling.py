"""One regression from those of several imputations, by Rubin's (1987) rules."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from landmarkflow.models.normal import student_ratio
from landmarkflow.models.ridge import Regression


def pool(fits: Sequence[Regression | None]) -> Regression | None:
    """None if any imputation has no fit."""
    found = [fit for fit in fits if fit is not None]
    if len(found) < len(fits):
        return None
    centre, slopes = np.mean([fit.centre for fit in found], axis=0), np.array([fit.slopes for fit in found])
    intercepts = np.mean([fit.linear(centre[:, None])[:, 0] for fit in found], axis=0)
    covariances = [fit.covariance for fit in found if fit.covariance is not None]
    return Regression(
        centre,
        intercepts,
        slopes.mean(0),
        reduce(np.union1d, [fit.kept for fit in found]),
        float(np.mean([fit.strength for fit in found])),
        total_covariance(slopes.swapaxes(1, 2), np.array(covariances)) if len(covariances) == len(found) else None,
        any(fit.reduced for fit in found),
        tuple(sorted({column for fit in found for column in fit.aliased})),
    )


def total_covariance(estimates: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """W + (1 + 1/M) B, from (imputation, ..., parameter) and (imputation, ..., parameter, parameter).

    It is widened so that a normal interval equals Student's on (M - 1)/f^2 degrees, where f is the share due to B.
    """
    count, deviations = len(estimates), estimates - estimates.mean(0)
    between = np.einsum("m...a,m...b->...ab", deviations, deviations) * (1 + 1 / count) / max(count - 1, 1)
    total = covariances.mean(0) + between
    share = between.diagonal(0, -2, -1) / (total.diagonal(0, -2, -1) + 1e-300)
    widening = student_ratio(max(count - 1, 1) / np.maximum(share, 1e-4) ** 2)
    return total * widening[..., None] * widening[..., None, :]
