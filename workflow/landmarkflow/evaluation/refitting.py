"""Fitting a model to the whole sample, without folds, and to bootstrap replicates."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from landmarkflow.data.sample import Sample
from landmarkflow.evaluation.folds import Folds, Split
from landmarkflow.models.base import Fitted, faint, fit_model
from landmarkflow.models.censoring import CensoringModel, fit_censoring
from landmarkflow.models.training import Training
from landmarkflow.study.methods import FittedMethod


def splits_for(method: FittedMethod, sample: Sample, folds: Folds) -> Folds:
    """A fit at one landmark needs only the folds that have someone there."""
    return folds if method.per_study else folds.of(*sample.cohorts.values())


def fit_folds(
    method: FittedMethod,
    training: Training,
    folds: Folds,
    splits: Iterable[Split],
    censorings: Mapping[float, Mapping[Split, CensoringModel]],
) -> dict[Split, Fitted]:
    """Each fit starts cold: even a starting value from the whole sample would carry held-out outcomes."""
    fits = {}
    for split in splits:
        sample = training.sample.only(folds.train(split))
        weighing = {landmark: by_split[split] for landmark, by_split in censorings.items()}
        fits[split] = fit_model(method, replace(training, sample=sample, censorings=weighing))
    return fits


def fit_replicates(method: FittedMethod, training: Training, seed: int, replicates: range) -> list[Fitted]:
    """Refits the model all but unshrunk, and the censoring model if it uses one.

    Replicate 0 is preceded by the same fit to the whole sample, which the replicates scatter about.
    """
    if drawn := method.replicates(replace(training, condition=method.population or ""), seed, replicates):
        return drawn
    if penalty := getattr(method, "penalty", None):
        method = method.model_copy(update={"penalty": faint(penalty)})
    whole = fit_model(method, training)
    fits = [whole] if 0 in replicates else []
    for number in replicates:
        sample = training.sample.replicate(seed, number)
        censorings = {
            landmark: fit_censoring(sample.at(landmark), model.design.formula, like=model)
            for landmark, model in training.censorings.items()
        }
        fits.append(fit_model(method, replace(training, sample=sample, censorings=censorings), like=whole))
    return fits
