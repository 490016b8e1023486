"""Scores and calibration within subgroups, and their spread between the sites or periods that were held out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column
from landmarkflow.evaluation import calibration
from landmarkflow.evaluation.appraisal import appraise
from landmarkflow.evaluation.cells import KEYS
from landmarkflow.evaluation.folds import Folds
from landmarkflow.evaluation.groups import group
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import HELD_OUT, Predictions
from landmarkflow.evaluation.scores import SCORE_COLUMNS, score_landmark
from landmarkflow.models.normal import Z95, student_ratio
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.names import fold

_GROUP = ["variable", "level"]
_SPREAD = ["sites", "estimate", "lower", "upper", "tau", "new_site_lower", "new_site_upper", "lowest", "highest"]
COLUMNS = {
    "subgroup_scores": [*_GROUP, *SCORE_COLUMNS],
    "subgroup_calibration": [*_GROUP, *calibration.COLUMNS["calibration"]],
    "heterogeneity": ["variable", *KEYS, "metric", *_SPREAD],
}
_MOST_NUMBERED_LEVELS = 12  # a number with more values is cut into quarters
_FEWEST_SITES = 3


def _levels(
    cohort: Cohort, variables: Mapping[str, Column], folds: Folds | None
) -> Iterator[tuple[str, str, np.ndarray]]:
    by = folds.by if folds else ""
    coded = {
        name: group(cohort.people[name], _MOST_NUMBERED_LEVELS, like)
        for name, like in variables.items()
        if fold(name) != fold(by)
    }
    if folds and by:
        coded[by] = folds.fold[0], list(folds.labels)
    for name, (codes, labels) in coded.items():
        for code in np.flatnonzero(np.bincount(codes) >= SMALLEST_GROUP):
            yield name, labels[code], codes == code


def _within(outcomes: Outcomes, cohort: Cohort, chosen: np.ndarray) -> Outcomes:
    """The others weigh 0. Within one cluster, such as a site, what is estimated is that cluster's own performance."""
    weights = {origin: outcomes.weights[origin] * chosen[rows] for origin, rows in cohort.members.items()}
    alone = cohort.cluster is None or not np.ptp(cohort.cluster[chosen])
    return replace(outcomes, weights=weights, clusters={} if alone else outcomes.clusters)


def subgroup_tables(
    cohort: Cohort,
    predictions: Mapping[str, Predictions],
    outcomes: Outcomes,
    folds: Folds | None,
    variables: Mapping[str, Column],
) -> dict[str, pd.DataFrame]:
    """With the whole cohort's censoring weights. `folds` are by member, and `variables` the study's own columns."""
    parts: dict[str, list[pd.DataFrame]] = {"subgroup_scores": [], "subgroup_calibration": []}
    for variable, level, chosen in _levels(cohort, variables, folds):
        within, keys = _within(outcomes, cohort, chosen), {"variable": variable, "level": level}
        parts["subgroup_scores"].append(score_landmark(cohort, predictions, within, folds, {})[0].assign(**keys))
        parts["subgroup_calibration"].append(
            appraise(cohort.graph, predictions, within, ())["calibration"].assign(**keys)
        )
    tables = {
        name: pd.concat([part[COLUMNS[name]] for part in found if len(part)] or [pd.DataFrame(columns=COLUMNS[name])])
        for name, found in parts.items()
    }
    by = folds.by if folds else ""
    by_site = [table[(table["variable"] == by) & (table["evaluation"] == HELD_OUT)] for table in tables.values()]
    return tables | {
        "heterogeneity": pd.DataFrame(
            [row for table in by_site for row in _spread(table)], columns=COLUMNS["heterogeneity"]
        )
    }


def _spread(table: pd.DataFrame) -> Iterator[tuple]:
    """Ratios and Brier scores are pooled as logs, and AUCs as logits (Snell and others 2018)."""
    table = table.dropna(subset=["lower", "upper"])
    columns = table[["estimate", "lower", "upper"]].to_numpy(float)
    for keys, rows in table.groupby(["variable", *KEYS, "metric"], sort=False).indices.items():
        values, lower, upper = columns[rows].T
        errors = np.maximum(upper - values, values - lower) / Z95  # one side may have been cut at a bound
        back: Callable[[np.ndarray], np.ndarray] = np.asarray
        scaled = values
        if keys[-1] == "observed_expected":
            scaled, errors, back = np.log(values), np.log(upper / values) / Z95, np.exp
        elif keys[-1] == "brier":
            scaled, errors, back = np.log(values), errors / values, np.exp
        elif keys[-1] == "auc":
            inside = np.clip(values, 0.01, 0.99)
            scaled, errors, back = np.log(inside / (1 - inside)), errors / (inside * (1 - inside)), _expit
        if len(rows) >= _FEWEST_SITES:
            mean, error, tau = random_effects(scaled, errors)
            reach = Z95 * student_ratio(len(rows) - 1) * error
            anew = Z95 * student_ratio(len(rows) - 2) * np.hypot(error, tau)
            pooled, new_site = back(mean + np.array([0, -reach, reach])), back(mean + np.array([-anew, anew]))
            most = 1 if keys[-1] == "scaled_brier" else 2 if keys[-1] == "brier" else np.inf
            yield (*keys, len(rows), *pooled.clip(max=most), tau, *new_site.clip(max=most), values.min(), values.max())


def _expit(logit: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logit))


def random_effects(values: np.ndarray, errors: np.ndarray) -> tuple[float, float, float]:
    """The mean, its error (Knapp and Hartung 2003), and the SD between sites (DerSimonian and Laird 1986)."""
    weights = errors**-2.0
    excess = weights @ np.square(values - np.average(values, weights=weights)) - (len(values) - 1)
    between = max(excess / (weights.sum() - weights @ weights / weights.sum()), 0)
    weights = 1 / (errors**2 + between)
    mean = float(np.average(values, weights=weights))
    inflation = max(weights @ np.square(values - mean) / (len(values) - 1), 1)
    return mean, np.sqrt(inflation / weights.sum()), np.sqrt(between)
