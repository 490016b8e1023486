"""A model's predictions for a landmark cohort: apparent, held out or external."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.selection import seen_now
from landmarkflow.evaluation.folds import WHOLE, Folds, Split
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Horizons
from landmarkflow.models.support import Support
from landmarkflow.storable import storable
from landmarkflow.study.conservation import largest_fall
from landmarkflow.study.estimand import DATED, Estimand
from landmarkflow.study.targets import Target, derive

APPARENT, HELD_OUT, EXTERNAL = "apparent", "held_out", "external"

ByOrigin = dict[int, np.ndarray]


@storable
@dataclass(frozen=True)
class Predictions:
    estimand: Estimand
    # By evaluation and origin: (repeat, horizon, outcome, subject), NaN where there is no prediction.
    values: dict[str, ByOrigin]
    support: dict[tuple[int, float], Support]  # by origin and horizon


def scorable(predictions: Mapping[str, Predictions]) -> dict[str, Predictions]:
    """The labels are true states, so they cannot judge a model of the state last seen."""
    return {name: predicted for name, predicted in predictions.items() if not predicted.estimand.target.endswith(DATED)}


def predict_members(fit: Fit, cohort: Cohort, chosen: np.ndarray, target: Target, horizons: Horizons) -> ByOrigin:
    """(horizon, outcome, chosen subject), NaN for anyone outside the fit's population."""
    inside, predictors = (
        cohort.inside(fit.basis.condition),
        cohort.people.only([name for name in fit.basis.information if name in cohort.people.columns]),
    )
    groups = {
        derive(cohort.graph, target, origin): predictors.take(rows).take((chosen & inside)[rows])
        for origin, rows in cohort.members.items()
    }
    by_origin = {}
    for process, probability in fit.predict_groups(groups, horizons).items():
        rows = cohort.members[process.origin]
        by_origin[process.origin] = _spread(probability, inside[rows][chosen[rows]])
    return by_origin


def _spread(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    if present.all():
        return values
    spread = np.full((*values.shape[:-1], len(present)), np.nan)
    spread[..., present] = values
    return spread


def cross_predict(
    fits: Mapping[Split, Fit], cohort: Cohort, folds: Folds, follow_up: FollowUp, target: Target, horizons: Horizons
) -> Predictions:
    whole = fits[WHOLE]
    apparent = {
        o: p[None].copy() for o, p in predict_members(whole, cohort, folds.test(WHOLE), target, horizons).items()
    }
    held_out = {o: np.full((len(folds.fold), *p.shape[1:]), np.nan) for o, p in apparent.items()}
    for split in folds.outer:
        test = folds.test(split)
        for origin, probability in predict_members(fits[split], cohort, test, target, horizons).items():
            held_out[origin][split[0]][..., test[cohort.members[origin]]] = probability
    support = _support(whole, [follow_up], target, horizons)
    predictions = Predictions(whole.estimand(target, horizons), {APPARENT: apparent, HELD_OUT: held_out}, support)
    blank_unsupported(predictions, horizons)
    for origin, values in apparent.items():
        for at, horizon in enumerate(horizons):
            cautions = []
            lacking = np.isnan(held_out[origin][:, at, 0]).any(0) & ~np.isnan(values[0, at, 0])
            if folds.forward:
                lacking &= folds.fold[0, cohort.members[origin]] > folds.fold.min()
            if lacking.any():
                cautions.append(f"no held-out prediction for {lacking.sum()} subject(s), whose fold had no fit")
            process = derive(cohort.graph, target, origin)
            if not whole.one_curve and (fall := largest_fall(values[0, max(at - 1, 0) : at + 1], process)) > 0.05:
                cautions.append(f"an absorbing outcome falls by up to {fall:.2f} from the horizon before")
            support[origin, horizon] += Support(cautions=tuple(cautions))
    return predictions


def predict_external(
    fit: Fit, cohort: Cohort, follow_ups: Sequence[FollowUp], target: Target, horizons: Horizons
) -> Predictions:
    """A horizon must be within the follow-up of both cohorts."""
    cohort = replace(cohort, people=seen_now(cohort.people))
    known = fit.knows(cohort.people)
    for design in fit.designs.values():
        for name in set(design.variables) - set(design.indicators):
            known &= ~np.isnan(cohort.people[name].values)
    by_origin = predict_members(fit, cohort, known, target, horizons)
    values = {origin: _spread(p, known[cohort.members[origin]]) for origin, p in by_origin.items()}
    estimand = replace(fit.estimand(target, horizons), population=cohort.population(cohort.inside(fit.basis.condition)))
    support = _support(fit, follow_ups, target, horizons)
    for origin, horizon in support:
        if origin in values and (strangers := np.count_nonzero(~known[cohort.members[origin]])):
            support[origin, horizon] += Support(
                cautions=(f"{strangers} not predicted, having a blank or a level that the study lacked",)
            )
    return blank_unsupported(
        Predictions(estimand, {EXTERNAL: {o: p[None].copy() for o, p in values.items()}}, support), horizons
    )


def _support(
    fit: Fit, follow_ups: Sequence[FollowUp], target: Target, horizons: Horizons
) -> dict[tuple[int, float], Support]:
    graph = fit.basis.graph
    return {
        (origin, horizon): sum((f.support(origin, horizon) for f in follow_ups), Support())
        + fit.support(derive(graph, target, origin), horizon)
        for origin in graph.transient
        for horizon in horizons
    }


def blank_unsupported(predictions: Predictions, horizons: Horizons) -> Predictions:
    for by_origin in predictions.values.values():
        for origin, values in by_origin.items():
            values[:, [bool(predictions.support[origin, horizon].obstacles) for horizon in horizons]] = np.nan
    return predictions
