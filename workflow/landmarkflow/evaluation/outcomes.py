"""What happened, as labels and censoring weights, and how far follow-up reaches."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import UNKNOWN, Cohort, labels_at
from landmarkflow.data.sample import AtLandmark
from landmarkflow.models.base import Horizons, curve_grid
from landmarkflow.models.censoring import POOR_FOLLOW_UP, CensoringModel, fit_censoring
from landmarkflow.models.support import NOBODY, Support
from landmarkflow.storable import storable
from landmarkflow.study.targets import Target, derive

LARGEST_POOR_SHARE = 0.2
_ENOUGH_TO_JUDGE_AN_ORIGIN = 10  # subjects with poor follow-up


@storable
@dataclass(frozen=True)
class FollowUp:
    """Among those not seen to be absorbed, how many are very unlikely to be followed to each horizon."""

    horizons: tuple[float, ...]  # the curve's grid, which includes the study's horizons
    poor: dict[int, np.ndarray]  # by origin: (horizon,)
    unabsorbed: dict[int, np.ndarray]

    def share(self, horizon: float, origin: int | None = None) -> float:
        origins, at = list(self.poor) if origin is None else [origin], self.horizons.index(horizon)
        return sum(self.poor[o][at] for o in origins) / max(sum(self.unabsorbed[o][at] for o in origins), 1)

    def support(self, origin: int, horizon: float) -> Support:
        if origin not in self.poor:
            return Support(obstacles=(NOBODY,))
        overall, in_origin = self.share(horizon), self.share(horizon, origin)
        if max(overall, in_origin) <= LARGEST_POOR_SHARE:
            return Support()
        reason = (
            f"past follow-up: {overall if overall > LARGEST_POOR_SHARE else in_origin:.0%} of those not yet absorbed "
            f"have under a {POOR_FOLLOW_UP:.0%} chance of being followed this long"
        )
        many = self.poor[origin][self.horizons.index(horizon)] >= _ENOUGH_TO_JUDGE_AN_ORIGIN
        return Support(obstacles=(reason,)) if overall > LARGEST_POOR_SHARE or many else Support(cautions=(reason,))

    def covers(self, origin: int, horizons: Horizons) -> np.ndarray:
        """A horizon between grid points goes with the next one, and any past the window is not covered."""
        covered = [not self.support(origin, horizon).obstacles for horizon in self.horizons]
        return np.array([*covered, False])[np.searchsorted(self.horizons, np.array(horizons) * (1 - 1e-12))]


@storable
@dataclass(frozen=True)
class Outcomes:
    target: Target
    landmark: float
    horizons: tuple[float, ...]
    labels: dict[int, np.ndarray]  # by origin: (horizon, subject), an outcome or UNKNOWN
    weights: dict[int, np.ndarray]  # by origin: (horizon, subject), 0 where unknown or beyond
    beyond: dict[int, np.ndarray]  # by origin: (horizon, subject), who had too poor a chance of being followed
    unseen: dict[tuple[int, float], str]  # why visits do not show the outcome, by origin and horizon
    clusters: dict[int, np.ndarray]  # by origin: (subject,); empty if everyone is alone


def observe(cohort: Cohort, censoring: CensoringModel, target: Target, horizons: Horizons) -> Outcomes:
    processes = {origin: derive(cohort.graph, target, origin) for origin in cohort.members}
    labels = {origin: labels_at(cohort, process, horizons) for origin, process in processes.items()}
    weights: dict[int, np.ndarray] = {}
    unseen: dict[tuple[int, float], str] = {}
    for origin, process in processes.items():
        weights[origin], reasons = censoring.weigh(cohort, process, horizons)
        unseen |= {(origin, horizon): reason for horizon, reason in reasons.items()}
        if cohort.visits:
            labels[origin][weights[origin] == 0] = UNKNOWN
    beyond = {origin: censoring.beyond(cohort, origin, horizons) for origin in processes}
    clusters = {o: cohort.cluster[rows] for o, rows in cohort.members.items()} if cohort.cluster is not None else {}
    return Outcomes(target, cohort.landmark, tuple(horizons), labels, weights, beyond, unseen, clusters)


def assess_follow_up(cohort: Cohort, target: Target, horizons: Horizons, population: str = "") -> FollowUp:
    """Judged without predictors, so that it holds for every model alike."""
    censoring = fit_censoring(AtLandmark(cohort, np.ones(len(cohort)), population), "")
    grid = curve_grid(cohort.window, horizons)
    ticks = np.array([cohort.last_tick(horizon) for horizon in grid])
    poor, unabsorbed = {}, {}
    for origin, members in cohort.members.items():
        process = derive(cohort.graph, target, origin)
        paths = cohort.follow(process)
        last = np.append(paths.firsts[1:], len(paths.stop)) - 1
        absorbed = np.isin(paths.destination[last], process.graph.absorbing)
        still = np.where(absorbed, paths.stop[last], len(cohort.clock)) > ticks[:, None]
        still &= cohort.inside(population)[members]
        unabsorbed[origin] = still.sum(1)
        # G only falls, so if nobody's is poor at the end of the window it never is.
        ever = (censoring.survival(cohort, process, grid[-1:]) < POOR_FOLLOW_UP).any()
        lost = censoring.survival(cohort, process, grid) < POOR_FOLLOW_UP if ever else False
        poor[origin] = (still & lost).sum(1)
    return FollowUp(grid, poor, unabsorbed)
