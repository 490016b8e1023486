"""The transition route: a Cox model for each edge, reused for every target."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from landmarkflow.models.base import Fit, faint, penalty_words
from landmarkflow.models.by_edge import ByEdge
from landmarkflow.models.clusters import clustering
from landmarkflow.models.cox_regression import CoxEstimate, CoxProblem, solve_competing
from landmarkflow.models.cox_replicates import refit_cox
from landmarkflow.models.dropout import follows_later_values, reweighted
from landmarkflow.models.edge_fits import EdgeFit, MarkovFit, SemiMarkovFit
from landmarkflow.models.hazards import Hazard, forward_timeline, reset_timeline
from landmarkflow.models.merging import EXACT_UP_TO
from landmarkflow.models.renewal import entry_grid
from landmarkflow.models.risk_sets import RiskSets
from landmarkflow.models.together import batches
from landmarkflow.models.training import Training
from landmarkflow.study.fields import mistake


class Cox(ByEdge):
    in_short = "A Cox model for each move, chained together."
    has_hazards = needs_dates = True

    method: Literal["cox"]
    clock: Literal["forward", "reset"] = "forward"
    propagation: Literal["product_limit", "exponential"] = "product_limit"

    @model_validator(mode="after")
    def _one_propagation(self) -> Self:
        if self.clock == "reset" and self.propagation == "exponential":
            raise mistake("exponential propagation needs `clock: forward`.", "propagation")
        return self

    @property
    def grouped(self) -> bool:
        """Each propagation has its own likelihood for ties: that for grouped times, or Breslow's."""
        return self.propagation == "product_limit"

    @property
    def formulas(self) -> list[str]:
        return [*super().formulas, "sojourn"] if self.clock == "reset" else super().formulas

    def sentence(self, time_unit: str, window: float) -> str:
        clock = "time since entering the state" if self.clock == "reset" else "time since the landmark"
        ties = "tied times taken as grouped" if self.grouped else "Breslow ties"
        steps = "product-limit steps" if self.grouped else "matrix exponentials"
        return (
            f"a Cox model ({ties}) for each transition on {clock}, fitted over {window:g} {time_unit} and "
            f"propagated by {steps}, {penalty_words(self, self.penalty)}{self.edge_words}"
        )

    def fit(self, training: Training, like: EdgeFit | None) -> EdgeFit:
        return _fit_edges(self, training, like)[0]

    def replicates(self, training: Training, seed: int, numbers: Sequence[int]) -> tuple[Fit, list[Fit]] | None:
        if self.penalty == "none" or self.clock == "reset" or follows_later_values(training.view):
            return None
        whole, problems = _fit_edges(self.model_copy(update={"penalty": faint(self.penalty)}), training, None)
        regressions, drawn = [hazard.regression for hazard in whole.hazards if hazard.regression], list[Fit]()
        if not isinstance(whole, MarkovFit) or len(regressions) < len(problems):
            return None
        for counts in batches(training.sample, training.view, seed, numbers):
            refits = [refit_cox(problem, fit, counts) for problem, fit in zip(problems, regressions, strict=True)]
            sizes = [refit.scaled if self.grouped else refit.jumps for refit in refits]
            drawn.append(whole.stepped([refit.regression for refit in refits], sizes, training.horizons))
        return whole, drawn


def _fit_edges(method: Cox, training: Training, like: EdgeFit | None) -> tuple[EdgeFit, list[CoxProblem]]:
    """Also gives each edge's problem, solved."""
    cohort, reset = reweighted(training.view, method.predictors or ""), method.clock == "reset"
    graph, weights = cohort.graph, training.weights
    formulas = method.formulas_in(graph)
    designs, x, clusters = {}, {}, clustering(training.view, method.predictors or "")
    for formula in dict.fromkeys(formulas):
        designs[formula], x[formula] = training.view.design(formula)
    line = reset_timeline(cohort) if reset else forward_timeline(cohort)
    fitted: list[CoxEstimate] = []
    solved: list[CoxProblem] = []
    for state in graph.transient:
        edges, problems = graph.edges_from(state), []
        for edge in edges:
            sets = RiskSets(line.spells[edge], weights, method.grouped)
            problems.append(
                CoxProblem(sets, x[formulas[edge]], designs[formulas[edge]].blocks, method.penalty, clusters)
            )
        likes = [like.hazards[edge].regression if like else None for edge in edges]
        fitted += solve_competing(problems, likes)  # edges are in order of their source
        solved += problems
    hazards = tuple(Hazard.of(estimate, line.clock) for estimate in fitted)
    variables = [name for design in designs.values() for name in design.variables]
    if reset:
        variables.append("sojourn")
    basis = training.basis(variables, variables, dates=True)
    if reset:
        grid = entry_grid(np.concatenate([hazard.times for hazard in hazards]), cohort.window)
        hazards = tuple(
            hazard.steadied(spells, weights, x[formula], line.clock)
            for hazard, spells, formula in zip(hazards, line.spells, formulas, strict=True)
        )
        return SemiMarkovFit(basis, designs, formulas, hazards, grid), solved
    merge = len(cohort) > EXACT_UP_TO and bool(variables)
    return MarkovFit(basis, designs, formulas, hazards, method.propagation == "product_limit", merge), solved
