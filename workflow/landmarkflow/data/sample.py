"""A sample of subjects, the unit of fitting. The whole study, a fold's training set and a replicate are each one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.design import Design
from landmarkflow.data.visit_pairs import VisitPairs, pair_visits


@dataclass(frozen=True)
class AtLandmark:
    """A sample's part of one landmark's cohort."""

    cohort: Cohort
    counts: np.ndarray  # (member,)
    population: str = ""
    completed: People | None = None  # the cohort's people in one of several imputations

    @property
    def people(self) -> People:
        return self.completed or self.cohort.people

    @cached_property
    def weights(self) -> np.ndarray:
        """The counts, and 0 outside the population."""
        return self.counts * self.cohort.inside(self.population) if self.population else self.counts

    def design(self, formula: str) -> tuple[Design, np.ndarray]:
        """A design and its matrix for every member. Its knots, courses and imputation come from the sample alone."""
        design, x = self.cohort.design(formula)
        learned = design.relearned(self.cohort.people, self.counts, self.weights)
        return learned, x if learned is design else learned.matrix(self.people)


@dataclass(frozen=True)
class Sample:
    dataset: Dataset
    counts: np.ndarray  # (subject,) how often each counts
    cohorts: Mapping[float, Cohort]  # those of the landmarks at hand
    imputation: int | None = None  # which of several this is
    completed: Mapping[float, People] = field(default_factory=dict)  # by landmark, in that imputation

    @classmethod
    def whole(cls, dataset: Dataset, cohorts: Mapping[float, Cohort]) -> Self:
        return cls(dataset, np.ones(len(dataset.ids)), cohorts)

    @property
    def cluster(self) -> np.ndarray:
        """(subject,) those who share a number stay together in folds and replicates."""
        return self.dataset.cluster

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, counts=self.counts * chosen)

    def replicate(self, seed: int, number: int) -> Self:
        """Clusters drawn with replacement. It depends on nothing else, so every landmark and model sees the same."""
        clusters = int(self.cluster.max()) + 1
        drawn = np.random.default_rng([seed, number]).integers(clusters, size=clusters)
        return self.only(np.bincount(drawn, minlength=clusters)[self.cluster])

    def at(self, landmark: float, population: str = "") -> AtLandmark:
        cohort = self.cohorts[landmark]
        return AtLandmark(cohort, self.counts[cohort.subject], population, self.completed.get(landmark))

    def stacked(self, population: str = "") -> list[AtLandmark]:
        """Every landmark's part. A subject's count is shared out over the landmarks that they reach."""
        parts = [self.at(landmark, population) for landmark in self.cohorts]
        reached = np.zeros(len(self.counts))
        for part in parts:
            reached[part.cohort.subject] += part.weights > 0
        return [replace(part, counts=part.counts / np.maximum(reached[part.cohort.subject], 1)) for part in parts]

    def stays(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's stays from time 0, as rows of the dataset's histories, and how often each counts."""
        counts = self.counts[self.dataset.histories.subject]
        return np.flatnonzero(counts), counts[counts > 0]

    def visit_pairs(
        self, formulas: tuple[str, ...], population: str = "", cuts: tuple[float, ...] = ()
    ) -> tuple[VisitPairs, np.ndarray]:
        """The study's pairs of visits from time 0, and how often each counts."""
        cohorts = list(self.cohorts.values())
        build = partial(pair_visits, self.dataset, cohorts, formulas, population, cuts)
        pairs = cohorts[0].remember(("visit pairs", formulas, population, cuts, *self.cohorts), build)
        return pairs, self.counts[pairs.subject]
