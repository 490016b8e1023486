"""Weights that let those seen near a horizon stand for all who are then alive, when states are seen only at visits."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import UNKNOWN, Cohort
from landmarkflow.data.visit_window import VisitWindow
from landmarkflow.models.ridge import maximise
from landmarkflow.study.targets import Process, derive
from landmarkflow.study.targets.occupation import OCCUPATION
from landmarkflow.study.targets.unseen import shown_by

UNSEEN = "not seen at visits"
ROUTE_UNSEEN = f"{UNSEEN}: this event depends on the route taken between them"
NO_VISITS = f"{UNSEEN}: too few people have one near this horizon, or those who do are unlike the others"

_CHANGING = 0.08  # the share that may change state between the horizon and a visit that is near it
_OVERLOOKED = 0.04  # the share whose latest known change the balancing may ignore
_FEWEST = 0.05  # effective size of those seen, as a share of those whom they stand for
_BIAS = 0.0075  # in a probability, that an imbalance may leave
_OUTCOME_VARIANCE = 0.15
# About how far a probability moves with each of these, per unit. A last state, or a chance of having left it, has 1.
_PER_PREDICTOR, _IF_ABOUT_TO_DIE = 0.05, 0.5


@dataclass(frozen=True)
class Attendance:
    weights: np.ndarray  # (subject of the origin,) all 0 if there is an obstacle
    obstacle: str = ""


def attendance(
    cohort: Cohort, process: Process, horizon: float, counts: np.ndarray, followed: np.ndarray, x: np.ndarray
) -> Attendance:
    """`counts` in the sample and the predictors `x` are by member. `followed` are the origin's censoring weights."""
    found = _within_reach(cohort, process, horizon, counts, followed, x, 1)
    if found.obstacle == NO_VISITS:  # a few who were seen to change just too early may have nobody to stand for them
        return _within_reach(cohort, process, horizon, counts, followed, x, 2)
    return found


def _within_reach(
    cohort: Cohort,
    process: Process,
    horizon: float,
    counts: np.ndarray,
    followed: np.ndarray,
    x: np.ndarray,
    look_back: int,
) -> Attendance:
    """Balances on the state last seen `look_back` reaches before the horizon."""
    visits = cohort.visits
    assert visits
    members, graph = cohort.members[process.origin], cohort.graph
    if (shown := shown_by(graph, process)) is None:
        return Attendance(np.zeros(len(followed)), ROUTE_UNSEEN)
    dated = cohort.dated_state_at(derive(graph, OCCUPATION, process.origin), horizon)
    alive, mass = ~np.isin(dated, [UNKNOWN, *visits.exact]), counts[members] * followed
    rate, usual_gap = _pace(visits, counts, len(graph.states))
    pace = (mass * alive) @ rate[dated] / ((mass * alive).sum() or 1)
    reach = min(horizon / 4, usual_gap / 3, _CHANGING / (pace + 1e-300)) + cohort.tolerance
    earlier, nearest = visits.last(max(horizon - look_back * reach, 0))[members], cohort.nearest_visit(horizon)[members]
    last_state = visits.state[earlier]
    overlooked = visits.state[visits.last(max(horizon - reach, 0))[members]] != last_state
    if (mass * alive) @ overlooked > _OVERLOOKED * (mass @ alive):
        return Attendance(np.zeros(len(followed)), NO_VISITS)

    def can_change(state: int) -> bool:
        return len({process.outcome_of[shown[s]] for s in graph.reachable(state) if s not in visits.exact}) > 1

    unsure = np.flatnonzero(alive & np.isin(last_state, list(filter(can_change, shown))))
    weights = np.ones(len(followed))
    if not horizon or not mass[unsure].any():
        return Attendance(weights)
    earlier, nearest, last_state = earlier[unsure], nearest[unsure], last_state[unsure]
    in_state = last_state == np.unique(last_state)[:, None]

    def past(until: np.ndarray | float) -> np.ndarray:
        left = -np.expm1(-rate[last_state] * (until - visits.time[earlier]))
        return np.vstack([in_state, in_state * left])

    traits = x[:, members][:, unsure]
    spread = np.sqrt(np.cov(traits, aweights=mass[unsure], ddof=0).reshape(2 * [len(x)]).diagonal())
    traits = traits * (_PER_PREDICTOR / np.where(spread > 1e-9 * np.abs(traits).max(1), spread, np.inf))[:, None]
    traits = np.vstack([traits, _IF_ABOUT_TO_DIE * (visits.absorbed[members][unsure] <= horizon + reach)])
    wanted = np.vstack([past(horizon), traits]) @ mass[unsure] / mass[unsure].sum()
    near = np.abs(visits.time[nearest] - horizon) <= reach
    gaps = np.vstack([past(visits.time[nearest]), traits])[:, near] - wanted[:, None]
    tilt = _balance(gaps, mass[unsure], near, counts[members][unsure], 2 * len(in_state))
    if tilt is None:
        return Attendance(0 * weights, NO_VISITS)
    weights[unsure] = 0
    weights[unsure[near]] = tilt
    return Attendance(weights)


def _pace(visits: VisitWindow, counts: np.ndarray, states: int) -> tuple[np.ndarray, float]:
    """The crude rate of leaving each state unseen, and the mean time between visits."""
    rows = visits.followed
    state, copies, gap = visits.state[rows], counts[visits.member[rows]], visits.time[rows + 1] - visits.time[rows]
    pairs, changes, time = (
        np.bincount(state, copies * part, states) for part in (1, visits.state[rows + 1] != state, gap)
    )
    rate = -np.log1p(-(changes + 0.5) / (pairs + 1)) * pairs / np.where(time > 0, time, np.inf)
    return rate, time.sum() / (pairs.sum() or 1)


def _balance(gaps: np.ndarray, mass: np.ndarray, near: np.ndarray, counts: np.ndarray, vital: int) -> np.ndarray | None:
    """Entropy balancing (Hainmueller 2012) of those `near`, so that each row of `gaps` (row, person) averages about 0.

    The ridge trades the bias that an imbalance leaves against the variance of uneven weights. None if the weights
    rest on too few, or the first `vital` rows stay unbalanced.
    """
    used = mass[near] > 0
    if not used.any():
        return None
    known, log_share, seen = gaps[:, used], np.log(mass[near][used] / mass[near].sum()), counts[near][used]

    def shares(params: np.ndarray) -> tuple[float, np.ndarray]:
        linear = params @ known + log_share
        odds = np.exp(linear - linear.max())
        return np.log(odds.sum()) + linear.max(), odds / odds.sum()

    unit = np.sqrt(seen.sum() / _OUTCOME_VARIANCE)  # in which the ridge is 1

    def derivatives(params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        log_total, share = shares(params * unit)
        mean = known @ share
        return -log_total, -unit * mean, unit**2 * ((known * share) @ known.T - np.outer(mean, mean))

    if (optimum := maximise(derivatives, np.zeros(len(gaps)), np.eye(len(gaps)), 1.0)) is None:
        return None
    log_total, share = shares(optimum[0] * unit)
    effective, everyone = 1 / (share**2 / seen).sum(), counts[mass > 0].sum()
    enough = effective >= max(_FEWEST * everyone, min(10, everyone / 2))
    if not enough or np.linalg.norm(known[:vital] @ share) > _BIAS + 0.5 * np.sqrt(_OUTCOME_VARIANCE / effective):
        return None
    linear = optimum[0] * unit @ gaps
    return np.exp(np.minimum(linear, linear[used].max()) - log_total) * mass.sum() / mass[near].sum()
