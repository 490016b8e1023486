"""The chance of still being followed, and the weights that make up for those who are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import UNKNOWN, Cohort
from landmarkflow.data.histories import CENSORED
from landmarkflow.models.partial_likelihood import Spells, fit_cox, product_limit_scale, relative_risk
from landmarkflow.models.ridge import Regression
from landmarkflow.models.running_sums import RunningSums
from landmarkflow.storable import storable
from landmarkflow.study.targets import Process

# The first keeps slopes finite and little else. The others are for a predictor that all but fixes the
# censoring time, as the date of entry does when follow-up ends on one date.
STRENGTHS = (0.1, 10.0, 1e3, 1e5, 1e12)


def _keys(cohort: Cohort, state: np.ndarray, tick: np.ndarray | int) -> np.ndarray:
    """Lays the states' time axes end to end, which stratifies the baseline by state.

    Censoring at a tick comes after its transitions, so it has the next key.
    """
    return state.astype(np.int64) * (len(cohort.clock) + 1) + tick


@storable
@dataclass(frozen=True)
class CensoringModel:
    """Belongs to the cohort that it was fitted to, whose ticks it uses."""

    formula: str
    variables: tuple[str, ...]
    regression: Regression
    keys: np.ndarray  # (censoring time,)
    jumps: np.ndarray  # (censoring time,) as product-limit steps

    def survival(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """G just before each horizon or absorption, shaped (horizon, subject of the origin).

        The path of someone censored continues in their last state.
        """
        paths = cohort.follow(process)
        x = cohort.design(self.formula)[1][:, cohort.members[process.origin]]
        risk = relative_risk(self.regression, x)
        stop = np.where(paths.destination == CENSORED, len(cohort.clock), paths.stop)
        entered, left = (
            np.searchsorted(self.keys, _keys(cohort, paths.source, t), "right") for t in (paths.start, stop)
        )
        states, hazard = np.arange(len(cohort.graph.states)), RunningSums(self.jumps)
        survival = np.empty((len(horizons), len(risk)))
        for row, horizon in zip(survival, horizons, strict=True):
            reached = np.searchsorted(self.keys, _keys(cohort, states, cohort.first_tick(horizon)), "right")
            until = np.maximum(np.minimum(left, reached[paths.source]), entered)
            row[:] = np.exp(-risk * paths.total(hazard.between(entered, until)))
        return survival

    def weights(self, cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
        """1/G for known outcomes and 0 for others, shaped (horizon, subject of the origin)."""
        known = np.array([cohort.state_at(process, horizon) != UNKNOWN for horizon in horizons])
        return known / np.maximum(self.survival(cohort, process, horizons), 1e-100)  # G may underflow


def fit_censoring(
    cohort: Cohort, formula: str, weights: np.ndarray, like: CensoringModel | None = None
) -> CensoringModel:
    def spells() -> Spells:
        paths = cohort.paths
        censored = paths.destination == CENSORED
        start, stop = (_keys(cohort, paths.source, tick) for tick in (paths.start, paths.stop + censored))
        lost = censored & (paths.stop < cohort.first_tick(cohort.window))
        return Spells(paths.subject, start, stop, lost).take(np.argsort(stop, kind="stable"))

    design, x = cohort.design(formula)
    rows = cohort.remember("censoring", spells)
    earlier = like.regression if like else None
    for strength in (own for own in STRENGTHS if not earlier or own >= earlier.strength):
        found = fit_cox(rows, weights, x, design.blocks, strength, earlier)
        if found.regression:
            scaled = found.jumps * product_limit_scale(found.events / found.at_risk)
            return CensoringModel(formula, design.variables, found.regression, found.ticks, scaled)
    raise ArithmeticError(f"the censoring model at landmark {cohort.landmark:g} did not converge")
