"""Fitting any method: within its population, to each imputation, and to bootstrap replicates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from landmarkflow.models.base import Fitted, faint
from landmarkflow.models.imputation import count_imputations, imputed
from landmarkflow.models.training import Training
from landmarkflow.study.methods import FittedMethod


def _pooled(fits: Sequence[Any]) -> Fitted:
    return fits[0].pooled(fits) if len(fits) > 1 else fits[0]


def fit_model(method: FittedMethod, training: Training, most_imputations: int | None = None) -> Fitted:
    training = replace(training, condition=method.population or "")
    return _pooled([method.fit(each, None) for each in imputed(training, method.variables, most_imputations)])


def fit_replicates(method: FittedMethod, training: Training, seed: int, numbers: range) -> list[Fitted]:
    """Refits the model all but unshrunk, and the censoring model if it uses one.

    Replicate 0 is preceded by the same fit to the whole sample, which the replicates scatter about. Replicates take
    the imputations in turn, so their variance is that within plus that between (Schomaker and Heumann 2018).
    """
    training = replace(training, condition=method.population or "")
    turns = next(iter(training.sample.cohorts.values())).imputations or 1
    shares = [[number for number in numbers if number % turns == turn] for turn in range(turns)]
    if not count_imputations(training, method.variables):  # in the same order, to pair with other models' replicates
        shares = [[number for share in shares for number in share]]
    centres, fits = [], list[Fitted]()
    for each, share in zip(imputed(training, method.variables), shares, strict=True):
        centre, drawn = method.replicates(each, seed, share) or _refitted(method, each, seed, share)
        centres.append(centre)
        fits += drawn if share else []
    return [_pooled(centres), *fits] if numbers.start == 0 else fits


def _refitted(
    method: FittedMethod, training: Training, seed: int, numbers: Sequence[int]
) -> tuple[Fitted, list[Fitted]]:
    if penalty := getattr(method, "penalty", None):
        method = method.model_copy(update={"penalty": faint(penalty)})
    whole = method.fit(training, None)
    return whole, [method.fit(training.on(training.sample.replicate(seed, number)), whole) for number in numbers]
