"""Convex mixes of models' predictions, with fixed or learned weights."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.folds import WHOLE, Folds, Split
from landmarkflow.evaluation.outcomes import Outcomes, observe
from landmarkflow.evaluation.predictions import HELD_OUT, ByOrigin, Predictions
from landmarkflow.models.base import Support
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.models.saved import mix
from landmarkflow.study.methods import Blend

_PRIOR_SPREAD = 0.25  # of a learned weight about its equal share

Weights = dict[str, float]


def fixed_weights(blend: Blend) -> Weights:
    shares = blend.weights if isinstance(blend.weights, list) else [1 / len(blend.of)] * len(blend.of)
    return dict(zip(blend.of, shares, strict=True))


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
    for split, own in weights.items():
        if split and cohort is not None and folds:
            for origin, rows in cohort.members.items():
                test = folds.test(split)[rows]
                parts = {name: member.values[HELD_OUT][origin][split[0]][..., test] for name, member in members.items()}
                values[HELD_OUT][origin][split[0]][..., test] = mix(parts, own)
    estimand = replace(
        first.estimand,
        information=tuple(sorted({name for member in members.values() for name in member.estimand.information})),
        censoring=tuple(sorted({given for member in members.values() for given in member.estimand.censoring})),
    )
    support = {cell: sum((m.support[cell] for m in members.values()), Support()) for cell in first.support}
    return Predictions(estimand, values, support)


def whole_weights(members: Mapping[str, Predictions], outcomes: Outcomes) -> Weights:
    """Learned from the first repeat's held-out predictions. Not for those same predictions' blend."""
    pieces = (
        (np.array([member.values[HELD_OUT][origin][0] for member in members.values()]), labels, outcomes.weights[origin])
        for origin, labels in outcomes.labels.items()
    )
    return _minimise_brier(list(members), pieces)


def learn_weights(
    members: Mapping[str, Predictions],
    nested: Mapping[str, Mapping[Split, ByOrigin]],
    cohort: Cohort,
    folds: Folds,
    censorings: Mapping[Split, CensoringModel],
    outcomes: Outcomes,
) -> dict[Split, Weights]:
    """Weights for the whole cohort and for each fold, pooled over origins and horizons.

    `nested` holds each member's predictions for the two folds of each inner split. A fold's weights come
    from other folds' subjects, predicted and weighted by models that saw neither fold.
    """
    names = list(members)
    weights = {WHOLE: whole_weights(members, outcomes)}
    for split in folds.outer:
        seen = observe(cohort, censorings[split], outcomes.target, outcomes.horizons)
        pieces = []
        for inner in (inner for inner in folds.inner if inner[0] == split[0] and split[1] in inner[1:]):
            for origin, rows in cohort.members.items():
                both, others = folds.test(inner)[rows], folds.train(split)[rows]
                probability = np.array([nested[name][inner][origin][..., others[both]] for name in names])
                pieces.append((probability, *(a[origin][:, both & others] for a in (seen.labels, seen.weights))))
        weights[split] = _minimise_brier(names, pieces)
    return weights


def _minimise_brier(names: list[str], pieces: Iterable[tuple[np.ndarray, ...]]) -> Weights:
    """Each piece is predictions (member, horizon, outcome, subject), labels and weights (horizon, subject).

    The pull towards equal weights is that of a normal prior, so it fades as the data grow.
    """
    from scipy.optimize import nnls

    count = len(names)
    curvature, gradient, noise = np.zeros((count, count)), np.zeros(count), 0.0
    for probability, labels, weights in pieces:
        weights = weights * ~np.isnan(probability).any((0, 2))
        probability = np.nan_to_num(probability)
        average = probability.mean(0)
        residual = (labels[:, None] == np.arange(average.shape[1])[:, None]) - average
        spread = probability - average
        curvature += np.einsum("ahon,bhon,hn->ab", spread, spread, weights)
        by_subject = np.einsum("ahon,hon,hn->an", spread, residual, weights)
        gradient += by_subject.sum(1)
        noise += np.square(by_subject).sum()
    shares = np.full(count, 1 / count)
    if np.trace(curvature) > 1e-12:
        penalised = curvature + np.eye(count) * (noise / np.trace(curvature) / (2 * _PRIOR_SPREAD**2) + 1e-9)
        # The point of the simplex nearest to `best`, in the metric of the loss.
        best = shares + np.linalg.solve(penalised, gradient)
        offsets = np.linalg.cholesky(penalised / np.trace(penalised)).T @ (np.eye(count) - best[:, None])
        shares = nnls(np.vstack([offsets, np.ones(count)]), np.append(np.zeros(count), 1))[0]
    return dict(zip(names, (shares / shares.sum()).tolist(), strict=True))
