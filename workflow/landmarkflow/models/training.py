"""What a method is fitted to, and what a fit keeps of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.sample import AtLandmark, Sample
from landmarkflow.data.times import window_tolerance
from landmarkflow.models.censoring import CensoringModel, fit_censoring
from landmarkflow.models.clusters import widening
from landmarkflow.models.forms import GRAPH, pairs, plain, record
from landmarkflow.storable import storable
from landmarkflow.study.estimand import Population
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Target


@dataclass(frozen=True)
class Training:
    """What a method is fitted to. The views of one landmark need a sample that has just one; `at` gives that."""

    sample: Sample
    target: Target
    horizons: tuple[float, ...]
    censorings: Mapping[float, CensoringModel]  # by landmark, fitted to the same sample; for a weighted method
    condition: str = ""  # the model's population

    def at(self, landmark: float) -> "Training":
        return replace(self, sample=replace(self.sample, cohorts={landmark: self.sample.cohorts[landmark]}))

    def on(self, sample: Sample) -> "Training":
        """A replicate or an imputation. Each censoring model is refitted to it, keeping its tree and penalty."""
        censorings = {
            landmark: fit_censoring(sample.at(landmark), model.design.formula, like=model)
            for landmark, model in self.censorings.items()
        }
        return replace(self, sample=sample, censorings=censorings)

    @cached_property
    def view(self) -> AtLandmark:
        (landmark,) = self.sample.cohorts
        return self.sample.at(landmark, self.condition)

    @property
    def cohort(self) -> Cohort:
        return self.view.cohort

    @property
    def weights(self) -> np.ndarray:
        return self.view.weights

    @property
    def censoring(self) -> CensoringModel:
        return self.censorings[self.cohort.landmark]

    @property
    def origins(self) -> dict[int, int]:
        """How many subjects each origin has to learn from, where it has any."""
        counts = {o: int(np.count_nonzero(self.weights[rows])) for o, rows in self.cohort.members.items()}
        return {origin: count for origin, count in counts.items() if count}

    def basis(self, information: Sequence[str], censoring: Sequence[str], dates: bool = False) -> "Basis":
        """`dates` says that the fit takes the cohort's times of changes as exact."""
        cohort = self.cohort
        return Basis(
            cohort.graph,
            cohort.landmark,
            cohort.window,
            self.origins,
            self.condition,
            cohort.population(self.weights > 0),
            tuple(sorted(set(information))),
            tuple(sorted(set(censoring))),
            {state: int(np.count_nonzero(self.weights[who])) for state, who in cohort.visitors.items()},
            dates and cohort.visits is not None,
            1.0 if cohort.cluster is None else widening(cohort.cluster[self.weights > 0]),
        )


@storable
@dataclass(frozen=True)
class Basis:
    """What a model was really fitted to."""

    graph: StateGraph
    landmark: float
    window: float
    origins: dict[int, int]
    condition: str
    population: Population
    information: tuple[str, ...]
    censoring: tuple[str, ...]
    visitors: dict[int, int]  # how many subjects had a stay in each state
    dated: bool = False  # it took changes to happen at the visits that saw them
    widening: float = 1.0  # of bootstrap intervals, for few clusters
    unseen: dict[tuple[int, float], str] = field(default_factory=dict)  # why visits hide an origin's horizon

    def inclusive(self, horizons: Sequence[float]) -> np.ndarray:
        """Horizons nudged so that floating-point noise cannot hide an event that falls on one."""
        return np.array(horizons) + window_tolerance(self.landmark, self.window) * (np.array(horizons) > 0)

    def few_in(self, state: int) -> bool:
        return self.visitors.get(state, 0) < SMALLEST_GROUP

    def secluded(self, state: int) -> bool:
        """Only a few were ever in it, all from the landmark. So nobody else's prediction needs their stays."""
        return self.few_in(state) and self.visitors.get(state, 0) == self.origins.get(state, 0)


BASIS = record(
    Basis,
    plain("landmark", "window", "condition", "information", "censoring", "dated", "widening")
    | {
        "graph": GRAPH,
        "origins": pairs(),
        "visitors": pairs(),
        "unseen": pairs(),
        "population": record(Population, plain("size", "digest")),
    },
)
