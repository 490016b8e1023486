"""How far two models' predictions lie apart, person by person, and for whom."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.groups import Groups
from landmarkflow.evaluation.predictions import APPARENT, Predictions
from landmarkflow.models.base import Horizons
from landmarkflow.study.targets import derive

_KEYS = ["model_a", "model_b", "target", "landmark", "origin", "horizon"]
COLUMNS = {
    "agreement": [*_KEYS, "outcome", "subjects", "mean_difference", "mean_absolute", "median_absolute", "p95_absolute", "largest_absolute"],
    "agreement_groups": [*_KEYS, "variable", "group", "subjects", "mean_distance"],
}


def agreement(
    cohort: Cohort, predictions: Mapping[str, Predictions], pairs: Sequence[tuple[str, str]], target: str, horizons: Horizons
) -> dict[str, pd.DataFrame]:
    """On apparent predictions where there are any, so that the noise of folds is not taken for disagreement.

    A person's distance, shown as outcome `all`, is the probability that the two models place differently:
    half the sum of the absolute differences.
    """
    overall, by_group = [], []
    known = {name for own in predictions.values() for name in own.estimand.information} & set(cohort.people.columns)
    for origin, rows in cohort.members.items():
        groups = Groups(cohort.people.take(rows), sorted(known | {"sojourn"}))
        names = (*derive(cohort.graph, target, origin).outcomes, "all")
        for a, b in pairs:
            first, second = (predictions[name].values for name in (a, b))
            if not first or not second:
                continue
            differences = first.get(APPARENT, next(iter(first.values())))[origin][0]
            differences = differences - second.get(APPARENT, next(iter(second.values())))[origin][0]
            for horizon, difference in zip(horizons, differences, strict=True):
                both = ~np.isnan(difference[0])
                if not both.any():
                    continue
                keys, difference = (a, b, target, cohort.landmark, cohort.graph.states[origin], horizon), difference[:, both]
                size = np.abs(difference)
                size = np.vstack([size, size.sum(0) / 2])
                summaries = [[*difference.mean(1), np.nan], size.mean(1), *np.quantile(size, [0.5, 0.95, 1], axis=1)]
                overall += [(*keys, name, both.sum(), *row) for name, *row in zip(names, *summaries, strict=True)]
                by_group += [(*keys, *group, mean[0]) for *group, mean in groups.means(size[-1:], both)]
    return {name: pd.DataFrame(found, columns=COLUMNS[name]) for name, found in zip(COLUMNS, (overall, by_group), strict=True)}
