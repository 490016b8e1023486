"""How far two models' predictions lie apart, person by person, and for whom."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.groups import Groups
from landmarkflow.evaluation.predictions import APPARENT, Predictions
from landmarkflow.models.base import Horizons
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Target, derive

_KEYS = ["model_a", "model_b", "target", "landmark", "origin", "horizon"]
COLUMNS = {
    "agreement": [
        *_KEYS,
        "outcome",
        "subjects",
        "mean_difference",
        "mean_absolute",
        "median_absolute",
        "p95_absolute",
        "largest_absolute",
    ],
    "agreement_groups": [*_KEYS, "variable", "group", "subjects", "mean_distance"],
    "agreement_grid": [*_KEYS, "outcome", "probability_a", "probability_b", "subjects"],
}
GRID_STEP = 0.025  # predictions are counted in squares of this side, named by their lower corner


def agreement(
    cohort: Cohort,
    predictions: Mapping[str, Predictions],
    pairs: Sequence[tuple[str, str]],
    target: Target,
    horizons: Horizons,
) -> dict[str, pd.DataFrame]:
    """On apparent predictions where there are any, so that the noise of folds is not taken for disagreement.

    A person's distance, shown as outcome `all`, is the probability that the two models place differently:
    half the sum of the absolute differences.
    """
    overall, by_group, grid = [], [], []
    known = {name for predicted in predictions.values() for name in predicted.estimand.information} & set(
        cohort.people.columns
    )
    chosen = {
        name: predicted.values.get(APPARENT, next(iter(predicted.values.values()), {}))
        for name, predicted in predictions.items()
    }
    for origin, rows in cohort.sizeable.items():
        groups = Groups(cohort.people.take(rows), sorted(known | {"sojourn"}))
        process = derive(cohort.graph, target, origin)
        for a, b in (pair for pair in pairs if all(chosen[name] for name in pair)):
            for horizon, first, second in zip(horizons, chosen[a][origin][0], chosen[b][origin][0], strict=True):
                both = ~np.isnan(first[0] + second[0])
                if both.sum() < SMALLEST_GROUP:
                    continue
                keys = (a, b, target.name, cohort.landmark, cohort.graph.states[origin], horizon)
                first, second = first.compress(both, axis=1), second.compress(both, axis=1)
                size = np.abs(first - second)
                size = np.vstack([size, size.sum(0) / 2])
                spread = np.quantile(np.sort(size, axis=1), [0.5, 0.95, 1], axis=1)
                summaries = zip(
                    (*process.outcomes, "all"), [*(first - second).mean(1), np.nan], size.mean(1), *spread, strict=True
                )
                overall += [(*keys, name, both.sum(), *row) for name, *row in summaries]
                by_group += [(*keys, *group, mean[0]) for *group, mean in groups.means(size[-1:], both)]
                for outcome in process.possible_outcomes:
                    grid += [
                        (*keys, process.outcomes[outcome], *row) for row in _squares(first[outcome], second[outcome])
                    ]
    tables = (overall, by_group, grid)
    return {name: pd.DataFrame(rows, columns=COLUMNS[name]) for name, rows in zip(COLUMNS, tables, strict=True)}


def _squares(first: np.ndarray, second: np.ndarray) -> list[tuple[float, float, int]]:
    side = round(1 / GRID_STEP)
    x, y = (np.minimum((values * side).astype(np.intp), side - 1) for values in (first, second))
    counts = np.bincount(x * side + y)
    return [(i // side / side, i % side / side, counts[i]) for i in np.flatnonzero(counts).tolist()]
