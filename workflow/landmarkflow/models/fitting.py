"""The one way in to every method."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from landmarkflow.models.base import Fit, Training
from landmarkflow.models.cox import fit_transitions
from landmarkflow.models.direct import fit_direct
from landmarkflow.models.intervals import fit_intervals
from landmarkflow.models.reference import fit_reference
from landmarkflow.study.methods import FittedMethod

_FITTERS: dict[str, Callable[[Any, Training, Any], Fit]] = {
    "multinomial": fit_direct,
    "cox": fit_transitions,
    "intervals": fit_intervals,
    "aalen_johansen": fit_reference,
}


def fit_model(method: FittedMethod, training: Training, like: Fit | None = None) -> Fit:
    """Fit within the method's population. `like`, the full data's fit, lends penalties and starting values."""
    inside = training.weights * training.cohort.inside(method.population)
    return _FITTERS[method.method](method, replace(training, weights=inside, condition=method.population or ""), like)
