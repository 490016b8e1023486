"""Weights for fitting hazards when drop-out follows values that were recorded after the landmark."""

from dataclasses import replace

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.sample import AtLandmark
from landmarkflow.models.censoring import fit_censoring

_SLICES = 20  # of the window, within each of which a person's weight is constant


def follows_later_values(sample: AtLandmark) -> bool:
    return bool(sample.cohort.updates and fit_censoring(sample, sample.cohort.censoring_formula).along)


def stabilised_weights(sample: AtLandmark, formula: str, times: np.ndarray) -> np.ndarray | None:
    """(time since the landmark, member), or None if drop-out does not follow later values.

    The chance of still being followed given the model's own predictors, over that given the recorded path
    (Robins and Finkelstein 2000).
    """
    cohort = sample.cohort
    if not cohort.updates or not (full := fit_censoring(sample, cohort.censoring_formula)).along:
        return None
    own = replace(full if formula == cohort.censoring_formula else fit_censoring(sample, formula), along=None)
    ticks = np.searchsorted(cohort.clock, times)[:, None]
    return np.exp(np.clip(full.cumulative(cohort, ticks) - own.cumulative(cohort, ticks), -20, 20))


def reweighted(sample: AtLandmark, formula: str) -> Cohort:
    """The cohort, with its stays cut into slices that carry those weights, if there are any."""
    cohort = sample.cohort
    bounds = np.linspace(0, cohort.window, _SLICES + 1)
    if (weights := stabilised_weights(sample, formula, (bounds[1:] + bounds[:-1]) / 2)) is None:
        return cohort
    ticks = np.searchsorted(cohort.clock, bounds[1:-1], "right") - 1
    slices = cohort.observed.split(np.repeat(np.arange(len(cohort)), len(ticks)), np.tile(ticks, len(cohort)))
    scale = weights[np.searchsorted(ticks, slices.start, "right"), slices.subject]
    return replace(cohort, observed=replace(slices, scale=scale))
