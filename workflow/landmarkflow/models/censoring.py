"""The chance of still being followed, and the weights that make up for those who are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import UNKNOWN, Cohort, Paths
from landmarkflow.data.covariates import People
from landmarkflow.data.design import Design
from landmarkflow.data.histories import CENSORED, run_ends
from landmarkflow.data.sample import AtLandmark
from landmarkflow.models.cox_regression import CoxEstimate, CoxProblem, baseline_given, relative_risk
from landmarkflow.models.ridge import Regression
from landmarkflow.models.risk_sets import RiskSets, Spells
from landmarkflow.models.running_sums import RunningSums
from landmarkflow.models.strata import Split, censoring_ticks, grow_tree, leaves
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process

POOR_FOLLOW_UP = 0.05  # a chance of being followed to the horizon
# The strengths are for a predictor that all but fixes the censoring time, should the first not converge.
PENALTIES = ("auto", 10.0, 1e3, 1e5, 1e12)


def _keys(cohort: Cohort, stratum: np.ndarray, tick: np.ndarray | int) -> np.ndarray:
    """Lays the strata's time axes end to end, which gives each its own baseline."""
    return stratum.astype(np.int64) * (len(cohort.clock) + 1) + tick


def _strata(cohort: Cohort, leaf: np.ndarray, state: np.ndarray) -> np.ndarray:
    return leaf.astype(np.int32) * len(cohort.graph.states) + state


@storable
@dataclass(frozen=True)
class Steps:
    """A stratified baseline hazard of censoring."""

    keys: np.ndarray  # (censoring time,)
    jumps: np.ndarray  # as product-limit steps


@storable
@dataclass(frozen=True)
class Reach:
    """Tells, from anyone's predictors at the landmark, whether people like them were followed to each horizon."""

    design: Design
    tree: tuple[Split, ...]
    regression: Regression
    horizons: tuple[float, ...]
    hazard: np.ndarray  # (horizon, leaf) cumulative, of censoring

    def beyond(self, people: People, horizons: Sequence[float]) -> np.ndarray:
        """(horizon, person), or False where predictors are not at hand. Other horizons go with the next of its own."""
        hazard = self.hazard[np.searchsorted(self.horizons, np.array(horizons) * (1 - 1e-9))]
        beyond = np.zeros((len(horizons), len(people)), bool)
        if set(self.design.variables) <= set(people.columns):
            known = self.design.knows(people)
            people = people.take(known)
            leaf = leaves(self.tree, self.design.values(people), len(people))
            beyond[:, known] = _poor(hazard[:, leaf] * relative_risk(self.regression, self.design.matrix(people)))
        return beyond


def _poor(hazard: np.ndarray) -> np.ndarray:
    return hazard > -np.log(POOR_FOLLOW_UP) + 1e-9


@storable
@dataclass(frozen=True)
class CensoringModel:
    """Belongs to the cohort that it was fitted to, whose subjects and ticks it uses."""

    design: Design
    tree: tuple[Split, ...]
    regression: Regression
    leaf: np.ndarray  # (subject,)
    risk: np.ndarray  # (subject,)
    by_state: Steps  # by leaf and current state, for the weights
    from_landmark: Steps  # by leaf alone, so that nothing after the landmark decides who counts

    def survival(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """G just before each horizon or absorption, shaped (horizon, subject of the origin).

        The path of someone censored continues in their last state.
        """
        paths, keys = cohort.follow(process), self.by_state.keys
        risk, stratum = (
            self.risk[cohort.members[process.origin]],
            _strata(cohort, self.leaf[paths.subject], paths.source),
        )
        stop = np.where(paths.destination == CENSORED, len(cohort.clock), paths.stop)
        entered, left = (np.searchsorted(keys, _keys(cohort, stratum, tick), "right") for tick in (paths.start, stop))
        strata, hazard = np.arange(stratum.max() + 1), RunningSums(self.by_state.jumps)
        survival = np.empty((len(horizons), len(risk)))
        for row, horizon in zip(survival, horizons, strict=True):
            reached = np.searchsorted(keys, _keys(cohort, strata, cohort.first_tick(horizon)), "right")
            until = np.maximum(np.minimum(left, reached[stratum]), entered)
            row[:] = np.exp(-risk * paths.total(hazard.between(entered, until)))
        return survival

    def reach(self, cohort: Cohort, horizons: Sequence[float]) -> Reach:
        every, steps = np.arange(len(self.tree) + 1), self.from_landmark
        ticks = np.array([0, *map(cohort.first_tick, horizons)])[:, None]
        passed = np.searchsorted(steps.keys, _keys(cohort, every, ticks), "right")
        hazard = RunningSums(steps.jumps).between(np.broadcast_to(passed[0], passed[1:].shape), passed[1:])
        return Reach(self.design, self.tree, self.regression, tuple(horizons), hazard)

    def beyond(self, cohort: Cohort, origin: int, horizons: Sequence[float]) -> np.ndarray:
        """Who had too poor a chance of being followed to each horizon, shaped (horizon, subject of the origin)."""
        members = cohort.members[origin]
        return _poor(self.reach(cohort, horizons).hazard[:, self.leaf[members]] * self.risk[members])

    def weights(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """1/G for known outcomes and 0 for others (Robins and Rotnitzky 1992), shaped (horizon, subject of the origin).

        Of those who could hardly be followed that long, only the early absorptions are known. So they all get 0.
        """
        known = np.array([cohort.state_at(process, horizon) != UNKNOWN for horizon in horizons])
        counted = known & ~self.beyond(cohort, process.origin, horizons)
        return counted / np.maximum(self.survival(cohort, process, horizons), 1e-100)  # G may underflow


def _spells(cohort: Cohort, paths: Paths, stratum: np.ndarray) -> tuple[Spells, np.ndarray]:
    """The stays at risk of censoring, on ticks that count only the censoring times; and those times' keys."""
    stop, lost = censoring_ticks(cohort, paths.stop, paths.destination)
    start, stop = _keys(cohort, stratum, paths.start), _keys(cohort, stratum, stop)
    order = np.argsort(stop, kind="stable")  # so that sums over risk sets run through memory in order
    keys = np.unique(stop[lost])
    start, stop = (np.searchsorted(keys, ticks[order], "right").astype(np.int32) for ticks in (start, stop))
    return Spells(paths.subject[order], start, stop, lost[order]), keys


def _steps(fitted: CoxEstimate, keys: np.ndarray) -> Steps:
    return Steps(keys[fitted.ticks - 1], fitted.scaled)


def fit_censoring(sample: AtLandmark, formula: str, like: CensoringModel | None = None) -> CensoringModel:
    """A bootstrap replicate gives the full data's model as `like`, and keeps its strata."""
    cohort, weights = sample.cohort, sample.weights
    design, x = sample.design(formula)
    tree = like.tree if like else grow_tree(cohort, design, weights)
    leaf = like.leaf if like else leaves(tree, design.values(cohort.people) if tree else {}, len(cohort))

    def both_spells() -> list[tuple[Spells, np.ndarray]]:
        paths = cohort.paths
        last = paths.take(run_ends(paths.subject))
        whole = Paths(last.subject, 0 * last.start, last.stop, last.source, last.destination)
        return [
            _spells(cohort, paths, _strata(cohort, leaf[paths.subject], paths.source)),
            _spells(cohort, whole, leaf),
        ]

    shared = like or not tree  # a fold's own tree is not worth the memory
    (stays, stay_keys), (people, person_keys) = (
        cohort.remember(("censoring", tree), both_spells) if shared else both_spells()
    )
    sets = RiskSets(stays, weights, grouped=True)
    for penalty in PENALTIES:
        fitted = CoxProblem(sets, x, design.blocks, penalty).solve(like.regression if like else None)
        if fitted.regression:
            risk = relative_risk(fitted.regression, x)
            log_risk = np.log(risk) if len(fitted.regression.kept) else None
            overall = baseline_given(RiskSets(people, weights, grouped=True), log_risk)
            steps = _steps(fitted, stay_keys), _steps(overall, person_keys)
            return CensoringModel(design, tree, fitted.regression, leaf, risk, *steps)
    raise ArithmeticError(f"the censoring model at landmark {cohort.landmark:g} did not converge")
