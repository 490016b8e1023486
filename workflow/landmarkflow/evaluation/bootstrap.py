"""The subject-level bootstrap. A replicate is a set of weights."""

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.models.base import Fit, Horizons, Training
from landmarkflow.models.censoring import CensoringModel, fit_censoring
from landmarkflow.models.fitting import fit_model
from landmarkflow.study.methods import FittedMethod

# A shrunk fit is biased, so an interval about it would miss. This ridge only keeps slopes finite.
_FAINT_RIDGE = 1.0


def replicate_weights(seed: int, replicate: int, subjects: int) -> np.ndarray:
    """Depends on nothing else, so every model sees the same replicates however they are sharded."""
    drawn = np.random.default_rng([seed, replicate]).integers(max(subjects, 1), size=subjects)
    return np.bincount(drawn, minlength=subjects).astype(float)


def refit(
    method: FittedMethod,
    cohort: Cohort,
    censoring: CensoringModel | None,
    target: str,
    horizons: Horizons,
    seed: int,
    replicates: range,
) -> list[Fit]:
    """Refits the model all but unshrunk, and the censoring model if it uses one.

    Replicate 0 is preceded by the same fit to the cohort itself, which the replicates scatter about.
    """
    if (penalty := getattr(method, "penalty", "none")) != "none":
        faint = _FAINT_RIDGE if penalty == "auto" else min(float(penalty), _FAINT_RIDGE)
        method = method.model_copy(update={"penalty": faint})
    whole = fit_model(method, Training(cohort, np.ones(len(cohort)), target, tuple(horizons), censoring))
    fits = [whole] if 0 in replicates else []
    for replicate in replicates:
        weights = replicate_weights(seed, replicate, len(cohort))
        own = fit_censoring(cohort, censoring.design.formula, weights, censoring) if censoring else None
        fits.append(fit_model(method, Training(cohort, weights, target, tuple(horizons), own), like=whole))
    return fits
