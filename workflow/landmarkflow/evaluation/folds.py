"""Which subjects a model learns from, and which it is then judged on."""

import re
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.errors import UserError, first_few
from landmarkflow.storable import storable
from landmarkflow.study import limits
from landmarkflow.study.names import level_key
from landmarkflow.study.settings import Validation

# (repeat, fold, ...) leaves out those folds; the empty split is the whole cohort.
Split = tuple[int, ...]
WHOLE: Split = ()


@storable
@dataclass(frozen=True)
class Folds:
    """Drawn once per study."""

    fold: np.ndarray  # (repeat, subject); -1 for someone with no value in the column that gives the folds
    count: int
    forward: bool = False  # a fold is predicted from the earlier ones alone
    by: str = ""  # the column that gives the folds
    labels: tuple[str, ...] = ()  # its value in each

    def of(self, cohort: Cohort) -> "Folds":
        """The same folds, by member of a cohort."""
        fold = self.fold[:, cohort.subject]
        if (lacking := fold[0] < 0).any():
            who = first_few(cohort.people.ids[lacking])
            raise UserError(f"validation.by: the column is missing for subject {who}. Give each a group.")
        return replace(self, fold=fold)

    @property
    def outer(self) -> list[Split]:
        splits: list[Split] = [(r, k) for r in range(len(self.fold)) for k in range(self.count)]
        return [split for split in splits if self.test(split).any() and self.train(split).any()]

    @property
    def inner(self) -> list[Split]:
        """Pairs of folds left out together. Neighbours on a ring, so each is the other's inner fold."""
        near = sorted({tuple(sorted((fold, (fold + 1) % self.count))) for fold in range(self.count)})
        splits: list[Split] = [(repeat, *pair) for repeat in range(len(self.fold)) for pair in near]
        return [split for split in splits if self.train(split).any()]

    def test(self, split: Split) -> np.ndarray:
        return (
            np.any([self.fold[split[0]] == fold for fold in split[1:]], axis=0)
            if split
            else np.ones(self.fold.shape[1], bool)
        )

    def train(self, split: Split) -> np.ndarray:
        if split and self.forward:
            return self.fold[split[0]] < split[1]
        return ~self.test(split) if split else self.test(split)


def assign_folds(dataset: Dataset, validation: Validation, seed: int) -> Folds:
    """A subject's random fold depends on the seed and their id alone. Clusters, which may be few, are dealt out."""
    firsts = np.unique(dataset.cluster, return_index=True)[1]
    if validation.by:
        folds = _by_column(dataset, validation.by, validation.forward)
        if (apart := folds.fold[0] != folds.fold[0, firsts][dataset.cluster]).any():
            raise UserError(
                f"validation.by: subject {first_few(dataset.ids[apart])} has another '{validation.by}' than others "
                "of their cluster, which must stay together."
            )
        return folds
    salts = np.random.SeedSequence(seed).generate_state(validation.repeats, np.uint64)
    mixed = dataset.keys[firsts] ^ salts[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # the SplitMix64 finaliser
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    turn = np.argsort(np.argsort(mixed)).astype(np.uint64) if dataset.clustered else mixed >> np.uint64(32)
    return Folds((turn % np.uint64(validation.folds)).astype(np.int8)[:, dataset.cluster], validation.folds)


def _by_column(dataset: Dataset, name: str, forward: bool) -> Folds:
    """By each subject's first value, so that they are in one fold at every landmark."""
    try:
        column = People(
            dataset.ids,
            {key: covariate.first(len(dataset.ids)) for key, covariate in dataset.covariates.items()},
            dataset.unusable,
        )[name]
    except UserError as error:
        raise UserError(f"validation.by: {error}") from None
    known, levels = ~np.isnan(column.values), column.levels or ()
    values = column.values[known]
    if forward and not all(re.match(r"\d{4}(?!\d)", level) for level in levels):
        raise UserError(
            f"validation.forward: the order of '{name}' ({first_few(levels)}) is unclear. "
            "Use numbers, or labels that start with a year."
        )
    if levels:  # a file's own order of levels need not be that of time
        values = np.argsort(np.argsort([level_key(level) for level in levels]))[values.astype(int)]
    fold = np.full(len(known), -1)
    groups, fold[known] = np.unique(values, return_inverse=True)
    if len(groups) > limits.FOLDS:
        raise UserError(f"validation.by: '{name}' has {len(groups):,} values; the limit is {limits.FOLDS}. Group them.")
    labels = tuple(map(column.label, column.values[known][np.unique(values, return_index=True)[1]]))
    return Folds(fold[None].astype(np.int8), len(groups), forward, name, labels)
