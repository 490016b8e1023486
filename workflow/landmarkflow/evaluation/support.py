"""Tables on how much the data can bear: support per cell, the weights' balance, and conservation."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.groups import Groups
from landmarkflow.evaluation.outcomes import FollowUp, Outcomes
from landmarkflow.evaluation.predictions import APPARENT, Predictions
from landmarkflow.models.censoring import POOR_FOLLOW_UP
from landmarkflow.models.support import Support
from landmarkflow.study.conservation import RANGE_TOLERANCE, SUM_TOLERANCE, largest_fall
from landmarkflow.study.estimand import DATED
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import Target, derive

SUPPORT_COLUMNS = [
    "model",
    "cohort",
    "target",
    "landmark",
    "origin",
    "horizon",
    "status",
    "reason",
    "subjects",
    "known",
]
SUPPORT_COLUMNS += ["events_per_parameter", "effective_size", "largest_weight", "poor_follow_up", "left_out"]
BALANCE_COLUMNS = ["cohort", "target", "landmark", "horizon", "variable", "group", "subjects", "mean_weight", "status"]
LEFT_OUT_COLUMNS = ["cohort", "target", "landmark", "horizon", "variable", "group", "subjects", "left_out"]
CHECK_COLUMNS = ["model", "evaluation", "target", "landmark", "check", "value", "status"]
BALANCED_WITHIN = 0.2
_LAST_SEEN = "not scored, since it predicts the state last seen and not the true state"
_EXTRAPOLATED = "extrapolated and not scored for {:,} with under a {:.0%} chance of being followed this long"


def support_table(
    cohort: Cohort, role: str, predictions: Mapping[str, Predictions], outcomes: Outcomes, follow_up: FollowUp
) -> pd.DataFrame:
    """Counts and weights are over the subjects whom the model predicted, or the whole origin if it could not."""
    rows = []
    for model, of_model in predictions.items():
        values = of_model.values.get(APPARENT, next(iter(of_model.values.values()), {}))
        for (origin, horizon), support in of_model.support.items():
            at = outcomes.horizons.index(horizon)
            figures: tuple[object, ...] = (0, 0, np.nan, np.nan, np.nan, np.nan, 0)
            if origin in cohort.members:
                weights, beyond = outcomes.weights[origin][at], outcomes.beyond[origin][at]
                if origin in values and (predicted := ~np.isnan(values[origin][0, at, 0])).any():
                    weights, beyond = weights[predicted], beyond[predicted]
                if beyond.any() and model != REFERENCE:
                    support += Support(cautions=(_EXTRAPOLATED.format(beyond.sum(), POOR_FOLLOW_UP),))
                if reason := outcomes.unseen.get((origin, horizon)):
                    support += Support(cautions=(f"not scored, since {reason}",))
                if of_model.estimand.target.endswith(DATED):
                    support += Support(cautions=(_LAST_SEEN,))
                if origin not in cohort.sizeable:  # the other cautions would tell what became of them
                    support = Support(support.obstacles, (f"only {len(weights)} subject(s)",))
                ratio = support.events_per_parameter if np.isfinite(support.events_per_parameter) else np.nan
                effective = weights.sum() ** 2 / (weights @ weights or 1)
                poor = max(follow_up.share(horizon, origin), beyond.mean())
                summaries = (ratio, effective, weights.max(), poor) if len(weights) >= SMALLEST_GROUP else [np.nan] * 4
                figures = (len(weights), np.count_nonzero(weights), *summaries, beyond.sum())
            keys = (model, role, outcomes.target.name, cohort.landmark, cohort.graph.states[origin], horizon)
            rows.append((*keys, support.status, support.reason, *figures))
    return pd.DataFrame(rows, columns=SUPPORT_COLUMNS)


def _by_horizon(
    cohort: Cohort, outcomes: Outcomes, follow_up: FollowUp
) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Each horizon within follow-up, with everyone's weight and whether they are left out."""
    for at, horizon in enumerate(outcomes.horizons):
        if any(follow_up.covers(origin, [horizon])[0] for origin in cohort.members):
            weights = np.concatenate([by_horizon[at] for by_horizon in outcomes.weights.values()])
            yield horizon, weights, np.concatenate([by_horizon[at] for by_horizon in outcomes.beyond.values()])


def _groups(cohort: Cohort, variables: Sequence[str]) -> Groups:
    groups = Groups(cohort.people, variables)
    groups.coded["origin"] = (cohort.origin.astype(np.intp), list(cohort.graph.states))
    groups.coded["all"] = (np.zeros(len(cohort), np.intp), ["all"])
    return groups


def balance_table(
    cohort: Cohort, role: str, outcomes: Outcomes, follow_up: FollowUp, variables: Sequence[str]
) -> pd.DataFrame:
    """Right weights average 1 in every group. A group is flagged when far from 1, by more than chance."""
    rows, groups = [], _groups(cohort, variables)
    for horizon, weights, beyond in _by_horizon(cohort, outcomes, follow_up):
        used = ~beyond & ~np.isin(cohort.origin, [origin for origin, at in outcomes.unseen if at == horizon])
        weights = weights[used]
        for variable, group, size, (mean, square) in groups.means(np.array([weights, weights**2]), used):
            error = np.sqrt(max(square - mean**2, weights.var()) / size)
            status = "unbalanced" if abs(mean - 1) > max(BALANCED_WITHIN, 3 * error) else "ok"
            rows.append((role, outcomes.target.name, cohort.landmark, horizon, variable, group, size, mean, status))
    return pd.DataFrame(rows, columns=BALANCE_COLUMNS)


def left_out_table(
    cohort: Cohort, role: str, outcomes: Outcomes, follow_up: FollowUp, variables: Sequence[str]
) -> pd.DataFrame:
    """Who had too poor a chance of being followed, at the horizons where anyone did."""
    rows = []
    for horizon, _, beyond in _by_horizon(cohort, outcomes, follow_up):
        if beyond.any():
            keys = (role, outcomes.target.name, cohort.landmark, horizon)
            for variable, group, size, (share,) in _groups(cohort, variables).means(beyond[None]):
                rows.append((*keys, variable, group, size, round(size * share)))
    return pd.DataFrame(rows, columns=LEFT_OUT_COLUMNS)


def conservation_table(cohort: Cohort, predictions: Mapping[str, Predictions], target: Target) -> pd.DataFrame:
    """What the checks measured. A true violation has stopped the run already; `noted` is what is allowed."""
    rows = []
    for model, predicted in predictions.items():
        for evaluation, by_origin in predicted.values.items():
            arrays = [(derive(cohort.graph, target, origin), p) for origin, values in by_origin.items() for p in values]
            gap = max((np.fmax.reduce(np.abs(p.sum(1) - 1), None, initial=0) for _, p in arrays), default=0.0)
            fall = max((largest_fall(p, process) for process, p in arrays), default=0.0)
            for check, value, limit in (
                ("largest distance of a sum from 1", gap, SUM_TOLERANCE),
                ("largest fall of an absorbing outcome", fall, RANGE_TOLERANCE),
            ):
                rows.append(
                    (
                        model,
                        evaluation,
                        target.name,
                        cohort.landmark,
                        check,
                        value,
                        "passed" if value <= limit else "noted",
                    )
                )
    return pd.DataFrame(rows, columns=CHECK_COLUMNS)
