"""The panel method: its options, and its fits to a sample and its replicates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from landmarkflow.models.base import StudyFit, faint, penalty_words
from landmarkflow.models.by_edge import ByEdge
from landmarkflow.models.panel.estimation import Estimation
from landmarkflow.models.panel.fit import Intensity, PanelFit
from landmarkflow.models.panel.tables import TABLES, describe
from landmarkflow.models.ridge import unpenalised
from landmarkflow.models.training import Training
from landmarkflow.study import limits
from landmarkflow.study.fields import Number, ascending, one_or_many
from landmarkflow.study.names import number_text


class Panel(ByEdge):
    in_short = "Models each move, including those made between visits."
    per_study = needs_visits = True
    tables = TABLES

    method: Literal["panel"]
    cuts: Annotated[list[Number], one_or_many(Number), AfterValidator(ascending)] = Field(
        default=[], max_length=limits.CUTS, description="Times at which the intensities may change."
    )

    def sentence(self, time_unit: str, window: float) -> str:
        cuts = f" between {time_unit} {', '.join(map(number_text, self.cuts))}" if self.cuts else ""
        return (
            "a continuous-time Markov model fitted to all visits by the likelihood for interval-censored changes, "
            f"with intensities constant{cuts or ' over time'}, {penalty_words(self, self.penalty)}{self.edge_words}"
        )

    def fit(self, training: Training, like: object) -> StudyFit:
        estimation = self._estimation(training, self.penalty)
        summit = estimation.maximise()
        if unpenalised(self.penalty) and (training.sample.counts == 1).all():  # a fold needs no standard errors
            summit, edges, covariance = estimation.with_errors(summit)
            return self._as_fit(training, estimation, edges, summit.converged, covariance)
        return self._as_fit(training, estimation, estimation.intensities([summit]), summit.converged)

    def replicates(self, training: Training, seed: int, numbers: Sequence[int]) -> tuple[StudyFit, list[StudyFit]]:
        estimation = self._estimation(training, faint(self.penalty))
        whole = estimation.maximise()
        summits = [estimation.replicate(whole, training.sample.replicate(seed, number).counts) for number in numbers]
        centre, drawn = (
            self._as_fit(training, estimation, estimation.intensities(some), whole.converged)
            for some in ([whole], summits or [whole])
        )
        return centre, [drawn]

    def describe(self, training: Training, fitted: StudyFit, unshrunk: StudyFit) -> dict[str, pd.DataFrame]:
        return describe(training, fitted, unshrunk, self.predictors or "")

    def _estimation(self, training: Training, penalty: float | str) -> Estimation:
        formulas = self.formulas_in(training.sample.dataset.graph)
        histories = training.sample.dataset.histories
        cuts = tuple(
            cut for cut in self.cuts if histories.entry.min() < cut < histories.end.max()
        )  # others part nothing
        return Estimation(training.sample, formulas, training.condition, cuts, penalty)

    def _as_fit(
        self,
        training: Training,
        estimation: Estimation,
        edges: Sequence[Intensity],
        converged: bool,
        covariance: np.ndarray | None = None,
    ) -> StudyFit:
        pairs, counted = estimation.pairs, estimation.counts > 0
        variables = [name for design in estimation.designs.values() for name in design.variables]
        visitors = {
            state: len(np.unique(pairs.subject[counted & ((pairs.source == state) | (pairs.destination == state))]))
            for state in estimation.graph.transient
        }
        fits = {}
        for landmark, cohort in training.sample.cohorts.items():
            basis = replace(training.at(landmark).basis([*variables, *cohort.stale], variables), visitors=visitors)
            fits[landmark] = PanelFit(
                basis, estimation.designs, estimation.cuts, estimation.exact, converged, tuple(edges), covariance
            )
        return StudyFit({**fits})
