"""The subject-level bootstrap. A replicate is a set of weights."""

from collections.abc import Iterable

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.models.base import Fit, Horizons, Training
from landmarkflow.models.censoring import CensoringModel, fit_censoring
from landmarkflow.models.fitting import fit_model
from landmarkflow.study.methods import FittedMethod


def replicate_weights(seed: int, replicate: int, subjects: int) -> np.ndarray:
    """Depends on nothing else, so every model sees the same replicates however they are sharded."""
    drawn = np.random.default_rng([seed, replicate]).integers(max(subjects, 1), size=subjects)
    return np.bincount(drawn, minlength=subjects).astype(float)


def refit(
    method: FittedMethod,
    cohort: Cohort,
    whole: Fit,
    censoring: CensoringModel | None,
    target: str,
    horizons: Horizons,
    seed: int,
    replicates: Iterable[int],
) -> list[Fit]:
    """Refit the model, and the censoring model if it uses one, keeping the full data's penalty strengths."""
    fits = []
    for replicate in replicates:
        weights = replicate_weights(seed, replicate, len(cohort))
        own = fit_censoring(cohort, censoring.formula, weights, censoring) if censoring else None
        fits.append(fit_model(method, Training(cohort, weights, target, tuple(horizons), own), like=whole))
    return fits


def percentile_interval(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """95% bounds over the first axis, and how many draws failed. There are none where most did."""
    usable = np.count_nonzero(~np.isnan(draws), axis=0)
    if not len(draws):
        return np.full(usable.shape, np.nan), np.full(usable.shape, np.nan), usable
    ordered, last, bounds = np.sort(draws, axis=0), np.maximum(usable - 1, 0), []
    for share in (0.025, 0.975):
        place = np.clip(share * (usable + 1) - 1, 0, last)  # the rule that leaves 2.5% in each tail
        low, high = (np.take_along_axis(ordered, step(place).astype(int)[None], 0)[0] for step in (np.floor, np.ceil))
        bounds.append(np.where((2 * usable >= len(draws)) & (usable > 1), low + (high - low) * (place % 1), np.nan))
    return bounds[0], bounds[1], len(draws) - usable
