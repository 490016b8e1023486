"""The chance of still being followed, and the weights that make up for those who are not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.cohort import UNKNOWN, Cohort, Paths
from landmarkflow.data.covariates import People
from landmarkflow.data.design import Block, Design
from landmarkflow.data.histories import CENSORED, run_ends
from landmarkflow.data.sample import AtLandmark
from landmarkflow.models.attendance import attendance
from landmarkflow.models.clusters import INDEPENDENT, clustering, totals
from landmarkflow.models.cox_regression import CoxEstimate, CoxProblem, baseline_given, relative_risk
from landmarkflow.models.cox_replicates import refit_cox
from landmarkflow.models.later_values import changes_along, with_last_values
from landmarkflow.models.partial_likelihood import LARGEST_LOG_RISK
from landmarkflow.models.ridge import Regression
from landmarkflow.models.risk_sets import RiskSets, Spells
from landmarkflow.models.running_sums import RunningSums
from landmarkflow.models.strata import Split, censoring_ticks, grow_tree, leaves
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process, derive
from landmarkflow.study.targets.occupation import OCCUPATION

_CLEAR = 0.01  # the level at which later values must be seen to matter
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
class AlongPaths:
    """Censoring given the latest recorded values, for when drop-out follows them."""

    pieces: Paths  # the cohort's paths, cut wherever a value changes
    risk: np.ndarray  # (piece,)
    steps: Steps


def _counter(keys: np.ndarray, queries: int) -> Callable[[np.ndarray], np.ndarray]:
    """How many of the sorted keys are at or before each value. A table beats searching, unless it would be huge."""
    if not len(keys) or keys[-1] > 20 * queries:
        return lambda values: np.searchsorted(keys, values, "right")
    table = np.cumsum(np.bincount(keys), dtype=np.int32)
    return lambda values: table.take(values, mode="clip")


def _gathered(
    cohort: Cohort, leaf: np.ndarray, paths: Paths, risk: np.ndarray, steps: Steps, until: np.ndarray
) -> np.ndarray:
    """The cumulative hazard of censoring (time, subject) at ticks (time, subject or 1). `risk` is by stay.

    The path of someone censored continues in their last state.
    """
    stratum, hazard = _strata(cohort, leaf[paths.subject], paths.source), RunningSums(steps.jumps)
    stop = np.where(run_ends(paths.subject) & (paths.destination == CENSORED), len(cohort.clock), paths.stop)
    passed = _counter(steps.keys, len(stratum))
    entered, left = (passed(_keys(cohort, stratum, tick)) for tick in (paths.start, stop))
    gathered = np.empty((len(until), len(paths.firsts), *risk.shape[1:]))
    for row, ticks in zip(gathered, until, strict=True):
        if len(ticks) == 1:
            reached = passed(_keys(cohort, np.arange(stratum.max() + 1), ticks))[stratum]
        else:
            reached = passed(_keys(cohort, stratum, ticks[paths.subject]))
        row[:] = paths.total(risk * hazard.between(entered, np.maximum(np.minimum(left, reached), entered)))
    return gathered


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
    along: AlongPaths | None = None
    counts: np.ndarray | None = None  # (subject,) in its sample, if states are seen only at visits

    def survival(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """G just before each horizon or absorption, shaped (horizon, subject of the origin)."""
        if cohort.visits:  # every target is read from the state
            process = derive(cohort.graph, OCCUPATION, process.origin)
        paths, ticks = cohort.follow(process), np.array([[cohort.first_tick(horizon)] for horizon in horizons])
        if not self.along:
            return np.exp(-_gathered(cohort, self.leaf, paths, self.risk[paths.subject], self.by_state, ticks))
        absorbed = np.isin(paths.destination, process.graph.absorbing)
        ends = np.full(len(cohort), len(cohort.clock))
        ends[paths.subject[absorbed]] = paths.stop[absorbed]
        return np.exp(-self.cumulative(cohort, np.minimum(ticks, ends))[:, cohort.members[process.origin]])

    def replicated(self, sample: AtLandmark) -> Callable[[np.ndarray], "CensoringModel"]:
        """Gives refits to counts (member, replicate), as one model whose `survival` has that last axis too."""
        cohort, (design, x) = sample.cohort, sample.design(self.design.formula)
        stays, keys = _stay_spells(cohort, self.leaf)
        problem = CoxProblem(RiskSets(stays, sample.weights, grouped=True), x, design.blocks, self.regression.strength)
        problem.solve(self.regression)

        def refit(counts: np.ndarray) -> CensoringModel:
            refits = refit_cox(problem, self.regression, counts)
            log_risk = np.nan_to_num(refits.regression.linear(x).T).clip(-LARGEST_LOG_RISK, LARGEST_LOG_RISK)
            return replace(self, risk=np.exp(log_risk), by_state=Steps(keys[refits.ticks - 1], refits.scaled))

        return refit

    def cumulative(self, cohort: Cohort, until: np.ndarray) -> np.ndarray:
        """The hazard along each member's path, up to ticks shaped (time, member or 1)."""
        if self.along:
            return _gathered(cohort, self.leaf, self.along.pieces, self.along.risk, self.along.steps, until)
        return _gathered(cohort, self.leaf, cohort.paths, self.risk[cohort.paths.subject], self.by_state, until)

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
        return self.weigh(cohort, process, horizons)[0]

    def weigh(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> tuple[np.ndarray, dict[float, str]]:
        """Weights shaped (horizon, subject of the origin), and why visits do not show the outcome at some horizons."""
        weights = self._followed(cohort, process, horizons)
        if self.counts is None:
            return weights, {}
        x, unseen = cohort.design(self.design.formula)[1], {}
        for horizon, row in zip(horizons, weights, strict=True):
            seen = attendance(cohort, process, horizon, self.counts, row, x)
            row *= seen.weights
            if seen.obstacle:
                unseen[horizon] = seen.obstacle
        return weights, unseen

    def _followed(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """1/G for known outcomes and 0 for others (Robins and Rotnitzky 1992).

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


def _stay_spells(cohort: Cohort, leaf: np.ndarray) -> tuple[Spells, np.ndarray]:
    return _spells(cohort, cohort.paths, _strata(cohort, leaf[cohort.paths.subject], cohort.paths.source))


def _steps(fitted: CoxEstimate, keys: np.ndarray) -> Steps:
    return Steps(keys[fitted.ticks - 1], fitted.scaled)


def fit_censoring(sample: AtLandmark, formula: str, like: CensoringModel | None = None) -> CensoringModel:
    """A bootstrap replicate gives the full data's model as `like`, and keeps its strata."""
    cohort, weights = sample.cohort, sample.weights
    design, x = sample.design(formula)
    clusters = INDEPENDENT if like else clustering(sample, formula)
    tree = like.tree if like else grow_tree(cohort, design, weights / clusters.design_effect)
    leaf = like.leaf if like else leaves(tree, design.values(cohort.people) if tree else {}, len(cohort))

    def both_spells() -> list[tuple[Spells, np.ndarray]]:
        paths = cohort.paths
        last = paths.take(run_ends(paths.subject))
        whole = Paths(last.subject, 0 * last.start, last.stop, last.source, last.destination)
        return [_stay_spells(cohort, leaf), _spells(cohort, whole, leaf)]

    shared = like or not tree  # a fold's own tree is not worth the memory
    (stays, stay_keys), (people, person_keys) = (
        cohort.remember(("censoring", tree), both_spells) if shared else both_spells()
    )
    sets = RiskSets(stays, weights, grouped=True)
    for penalty in PENALTIES:
        fitted = CoxProblem(sets, x, design.blocks, penalty, clusters).solve(like.regression if like else None)
        if fitted.regression:
            risk = relative_risk(fitted.regression, x)
            log_risk = np.log(risk) if len(fitted.regression.kept) else None
            overall = baseline_given(RiskSets(people, weights, grouped=True), log_risk)
            steps = _steps(fitted, stay_keys), _steps(overall, person_keys)
            model = CensoringModel(
                design, tree, fitted.regression, leaf, risk, *steps, counts=weights if cohort.visits else None
            )
            follows_updates = like.along if like else formula and formula == cohort.censoring_formula
            return replace(model, along=_along_paths(sample, model, x, tested=not like)) if follows_updates else model
    raise ArithmeticError(f"the censoring model at landmark {cohort.landmark:g} did not converge")


def _along_paths(sample: AtLandmark, model: CensoringModel, x: np.ndarray, tested: bool) -> AlongPaths | None:
    """Adds the changes since the landmark to the model, if a score test finds that they matter."""
    from scipy.special import chdtrc  # slow to import

    cohort, weights = sample.cohort, sample.weights
    subject, tick = (
        np.concatenate([getattr(new, part) for new in cohort.updates.values()]) for part in ("subject", "tick")
    )
    pieces = cohort.remember("pieces", lambda: with_last_values(cohort.paths, subject, tick))
    changes = changes_along(cohort, model.design, pieces)
    changes = changes[changes[:, weights[pieces.subject] > 0].any(1)]
    stop, lost = censoring_ticks(cohort, pieces.stop, np.where(run_ends(pieces.subject), pieces.destination, 0))
    stratum = _strata(cohort, model.leaf[pieces.subject], pieces.source)
    start, stop = _keys(cohort, stratum, pieces.start), _keys(cohort, stratum, stop)
    if tested:
        passed = (np.searchsorted(model.by_state.keys, keys, "right") for keys in (start, stop))
        expected = model.risk[pieces.subject] * RunningSums(model.by_state.jumps).between(*passed)
        scores = np.add.reduceat(changes * (lost - expected), pieces.firsts, axis=1)
        score, spread = scores @ weights, totals(scores * np.sqrt(weights), cohort.cluster)
        variance = spread @ spread.T
        if not len(score) or chdtrc(len(score), score @ np.linalg.pinv(variance, hermitian=True) @ score) >= _CLEAR:
            return None
    keys = np.unique(stop[lost])
    spells = Spells(
        np.arange(len(stop)), np.searchsorted(keys, start, "right"), np.searchsorted(keys, stop, "right"), lost
    )
    both = np.vstack([x[:, pieces.subject], changes])
    blocks = (*model.design.blocks, *(Block((column,)) for column in range(len(x), len(both))))
    fitted = CoxProblem(RiskSets(spells, weights[pieces.subject], grouped=True), both, blocks, "auto").solve()
    if fitted.regression is None:
        return None
    return AlongPaths(pieces, relative_risk(fitted.regression, both), _steps(fitted, keys))
