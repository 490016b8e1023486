"""A method: constant hazards without predictors, from every stay since time 0."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from landmarkflow.models.base import Fit, StudyFit, saved_as
from landmarkflow.models.forms import plain
from landmarkflow.models.propagation import exponential
from landmarkflow.models.support import Support
from landmarkflow.study.methods import TRANSITION, FittedMethod


@saved_as("constant", plain("rates"))
@dataclass(frozen=True)
class ConstantFit(Fit):
    rates: np.ndarray  # (edge,)

    def _predict(self, people, process, horizons):
        generator = np.zeros((len(process.graph.states),) * 2)
        generator[tuple(zip(*process.graph.edges, strict=True))] = self.rates[list(process.study_edges)]
        states = exponential(generator * np.array(horizons)[:, None, None])[:, process.origin]
        outcomes = states @ (np.array(process.outcome_of)[:, None] == np.arange(len(process.outcomes)))
        return np.repeat(outcomes[..., None], len(people), axis=2)

    def _support(self, process, horizon):
        return Support()

    def _without_few(self):
        return self


class Constant(FittedMethod):
    route = TRANSITION
    per_study = continuous = True
    per_target = per_horizon = False

    method: Literal["constant"]
    extra_events: float = 0.0

    def sentence(self, time_unit, window):
        return "a constant hazard for each transition"

    def fit(self, training, like):
        dataset, (rows, counts) = training.sample.dataset, training.sample.stays()
        source, destination = dataset.histories.source[rows], dataset.histories.destination[rows]
        time = counts * (dataset.histories.stop - dataset.histories.start)[rows]
        events = [counts[(source == a) & (destination == b)].sum() for a, b in dataset.graph.edges]
        rates = (np.array(events) + self.extra_events) / [time[source == a].sum() for a, _ in dataset.graph.edges]
        return StudyFit({at: ConstantFit(training.at(at).basis((), ()), {}, rates) for at in training.sample.cohorts})
