"""Covariate groups for summaries: a factor's levels, or quarters of a number's range of values."""

from collections.abc import Iterator, Sequence

import numpy as np

from landmarkflow.data.covariates import Column, People, recode
from landmarkflow.study.limits import SMALLEST_GROUP


def group(column: Column, most_values: int = 4, like: Column | None = None) -> tuple[np.ndarray, list[str]]:
    """Each person's code, and the labels. Quarters are those of the column that it is `like`, if any."""
    known = column.values[~np.isnan(column.values)]
    if column.levels is not None:
        codes, labels = recode(column, range(len(column.levels))), list(column.levels)
    else:
        few = np.unique(known[:1000])
        if len(few) <= most_values and np.isin(known, few).all():
            codes, labels = np.searchsorted(few, column.values), [f"{value:.10g}" for value in few]
        else:
            given = like.values[~np.isnan(like.values)] if like else known
            cuts = np.unique(np.quantile(given if len(given) else known, [0.25, 0.5, 0.75]))
            codes = np.searchsorted(cuts, column.values)
            labels = [
                *(f"up to {cuts[i]:.4g}" if not i else f"{cuts[i - 1]:.4g} to {cuts[i]:.4g}" for i in range(len(cuts))),
                f"over {cuts[-1]:.4g}",
            ]
    return np.where(np.isnan(column.values), len(labels), codes).astype(np.intp), [*labels, "missing"]


class Groups:
    def __init__(self, people: People, variables: Sequence[str]) -> None:
        self.coded = {name: group(people[name]) for name in variables}

    def means(
        self, values: np.ndarray, used: np.ndarray | slice = slice(None)
    ) -> Iterator[tuple[str, str, int, np.ndarray]]:
        """Variable, group, its size, and the mean of each row of `values` (row, used person)."""
        for name, (codes, labels) in self.coded.items():
            present = codes[used]
            sizes = np.bincount(present, minlength=len(labels))
            sums = np.array([np.bincount(present, row, len(labels)) for row in values])
            for code in np.flatnonzero(sizes >= SMALLEST_GROUP):
                yield name, labels[code], int(sizes[code]), sums[:, code] / sizes[code]
