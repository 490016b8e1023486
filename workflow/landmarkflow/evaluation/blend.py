"""Convex mixes of models' predictions, with fixed or learned weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.folds import WHOLE, Folds, Split
from landmarkflow.evaluation.outcomes import Outcomes, observe
from landmarkflow.evaluation.predictions import (
    APPARENT,
    HELD_OUT,
    ByOrigin,
    Predictions,
    predict_members,
)
from landmarkflow.evaluation.refitting import splits_for
from landmarkflow.models.censoring import CensoringModel, fit_censoring
from landmarkflow.models.fitting import fit_model
from landmarkflow.models.mixing import mix, stand_in
from landmarkflow.models.support import Support
from landmarkflow.models.training import Training
from landmarkflow.study.methods import FittedMethod

_INNER_SAMPLE = 10_000
_INNER_IMPUTATIONS = 3  # enough to settle a weight

Weights = dict[str, float]


def blend_predictions(
    members: Mapping[str, Predictions],
    weights: Mapping[Split, Weights],
    cohort: Cohort | None = None,
    folds: Folds | None = None,
) -> Predictions:
    """Held-out predictions use their fold's weights where there are any, and otherwise the whole cohort's."""
    first, *others = members.values()
    same = ("target", "landmark", "horizons", "states", "population")
    if any(getattr(first.estimand, name) != getattr(other.estimand, name) for name in same for other in others):
        raise ValueError("only predictions of one event in one population can be blended")
    values = {
        evaluation: {
            origin: mix({name: member.values[evaluation][origin] for name, member in members.items()}, weights[WHOLE])
            for origin in by_origin
        }
        for evaluation, by_origin in first.values.items()
    }
    for split, shares in weights.items():
        if split and cohort is not None and folds:
            for origin, rows in cohort.members.items():
                test = folds.test(split)[rows]
                parts = {name: member.values[HELD_OUT][origin][split[0]][..., test] for name, member in members.items()}
                values[HELD_OUT][origin][split[0]][..., test] = mix(parts, shares)
    estimand = replace(
        first.estimand,
        information=tuple(sorted({name for member in members.values() for name in member.estimand.information})),
        censoring=tuple(sorted({given for member in members.values() for given in member.estimand.censoring})),
    )
    support = {cell: sum((m.support[cell] for m in members.values()), Support()) for cell in first.support}
    return Predictions(estimand, values, support)


def with_stand_ins(
    blended: Predictions, members: Sequence[Predictions], beyond: Mapping[str, Mapping[int, np.ndarray]]
) -> Predictions:
    """`beyond` is by evaluation and origin: (repeat, horizon, subject)."""
    for evaluation, by_origin in blended.values.items():
        for origin, values in by_origin.items():
            for repeat, flags in enumerate(beyond[evaluation][origin]):
                parts = [member.values[evaluation][origin][repeat] for member in members]
                values[repeat] = stand_in(values[repeat], parts, flags)
    return blended


def beyond_by_fold(
    cohort: Cohort, folds: Folds, censorings: Mapping[Split, CensoringModel], outcomes: Outcomes
) -> dict[str, ByOrigin]:
    """Who is beyond follow-up. For a held-out prediction that is judged without the subject's own fold."""
    apparent = {origin: beyond[None] for origin, beyond in outcomes.beyond.items()}
    held_out = {origin: np.zeros((len(folds.fold), *flags.shape[1:]), bool) for origin, flags in apparent.items()}
    for split, (origin, rows) in product(folds.outer, cohort.members.items()):
        held_out[origin][split[0]] |= (
            censorings[split].beyond(cohort, origin, outcomes.horizons) & folds.test(split)[rows]
        )
    return {APPARENT: apparent, HELD_OUT: held_out}


def whole_weights(members: Mapping[str, Predictions], outcomes: Outcomes, prior: Weights) -> Weights:
    """Learned from the first repeat's held-out predictions. Not for those same predictions' blend."""
    pieces = (
        (
            np.array([member.values[HELD_OUT][origin][0] for member in members.values()]),
            labels,
            outcomes.weights[origin],
        )
        for origin, labels in outcomes.labels.items()
    )
    return _minimise_brier(prior, pieces)


def _inner_sample(cohort: Cohort, folds: Folds, split: Split) -> np.ndarray:
    """The subjects of an inner split's two folds. In a large cohort a sample settles a weight well enough."""
    share = min(_INNER_SAMPLE / max(len(cohort), 1), 1)
    return folds.test(split) & (cohort.keys % np.uint64(2**32) < share * 2**32)


def predict_inner(
    method: FittedMethod, training: Training, folds: Folds, censoring_formula: str
) -> dict[float, dict[Split, ByOrigin]]:
    """By landmark: predictions for each pair of folds, from a fit without either."""
    cohorts, question = training.sample.cohorts, (training.target, training.horizons)
    predictions: dict[float, dict[Split, ByOrigin]] = {landmark: {} for landmark in cohorts}
    for split in splits_for(method, training.sample, folds).inner:
        sample = training.sample.only(folds.train(split))
        censorings = {at: fit_censoring(sample.at(at), censoring_formula) for at in cohorts if method.weighted}
        fitted = fit_model(method, replace(training, sample=sample, censorings=censorings), _INNER_IMPUTATIONS)
        for landmark, cohort in cohorts.items():
            chosen = _inner_sample(cohort, folds.of(cohort), split)
            predictions[landmark][split] = predict_members(fitted.at(landmark), cohort, chosen, *question)
    return predictions


def learn_weights(
    members: Mapping[str, Predictions],
    nested: Mapping[str, Mapping[Split, ByOrigin]],
    cohort: Cohort,
    folds: Folds,
    censorings: Mapping[Split, CensoringModel],
    outcomes: Outcomes,
    prior: Weights,
) -> dict[Split, Weights]:
    """Weights for the whole cohort and for each fold, pooled over origins and horizons.

    `nested` holds each member's `predict_inner`. A fold's weights come
    from other folds' subjects, predicted and weighted by models that saw neither fold.
    """
    names = list(members)
    weights = {WHOLE: whole_weights(members, outcomes, prior)}
    for split in folds.outer if nested else ():
        seen = observe(cohort, censorings[split], outcomes.target, outcomes.horizons)
        pieces = []
        for inner in (inner for inner in folds.inner if inner[0] == split[0] and split[1] in inner[1:]):
            sample, training = _inner_sample(cohort, folds, inner), folds.train(split)
            for origin, rows in cohort.members.items():
                both, others = sample[rows], training[rows]
                probability = np.array([nested[name][inner][origin][..., others[both]] for name in names])
                pieces.append((probability, *(a[origin][:, both & others] for a in (seen.labels, seen.weights))))
        weights[split] = _minimise_brier(prior, pieces)
    return weights


def _minimise_brier(prior: Weights, pieces: Iterable[tuple[np.ndarray, ...]]) -> Weights:
    """Each piece is predictions (member, horizon, outcome, subject), labels and weights (horizon, subject).

    The pull towards the `prior` weights is that of a normal distribution, so it fades as the data grow.
    """
    count, centre = len(prior), np.array(list(prior.values()))
    curvature, gradient, noise = np.zeros((count, count)), np.zeros(count), 0.0
    for probability, labels, weights in pieces:
        weights = weights * ~np.isnan(probability).any((0, 2))
        probability = np.nan_to_num(probability)
        average = np.tensordot(centre, probability, 1)
        residual = (labels[:, None] == np.arange(average.shape[1])[:, None]) - average
        spread = probability - probability.mean(0)
        curvature += np.einsum("ahon,bhon,hn->ab", spread, spread, weights)
        by_subject = np.einsum("ahon,hon,hn->an", spread, residual, weights)
        gradient += by_subject.sum(1)
        noise += np.square(by_subject).sum()
    shares = centre.copy()
    if np.trace(curvature) > 1e-12:
        favourite = max(centre.max(), 0.5)
        variance = favourite * (1 - favourite) / 4  # of a weight about its prior share: 0.25^2 among equals
        penalised = curvature + np.eye(count) * (noise / np.trace(curvature) / (2 * variance) + 1e-9)
        # Move weight from the member that helps least to the one that helps most, as far as it pays.
        for _ in range(1000):
            slope = penalised @ (shares - centre) - gradient
            gains, loses = slope.argmin(), np.where(shares > 0, slope, -np.inf).argmax()
            bend = penalised[gains, gains] + penalised[loses, loses] - 2 * penalised[gains, loses]
            if gains == loses or (moved := min((slope[loses] - slope[gains]) / bend, shares[loses])) < 1e-12:
                break
            shares[[gains, loses]] += moved, -moved
    return dict(zip(prior, shares.tolist(), strict=True))
