"""Fitting a model without each fold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from landmarkflow.data.sample import Sample
from landmarkflow.evaluation.folds import Folds, Split
from landmarkflow.models.base import Fitted
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.models.fitting import fit_model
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
