"""A landmark cohort: who they were at the landmark, and their paths within the window after it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.design import Design, learn_design
from landmarkflow.data.expressions import satisfies
from landmarkflow.data.histories import CENSORED, after_gap, edge_table, ranges, run_ends, run_starts
from landmarkflow.data.selection import landmark_tolerance, people_at
from landmarkflow.data.times import window_tolerance
from landmarkflow.data.visit_window import VisitWindow
from landmarkflow.storable import storable
from landmarkflow.study.estimand import Population
from landmarkflow.study.formula import SINCE_VISIT, column_behind, parse_formula
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.names import fold
from landmarkflow.study.targets import Process, derive
from landmarkflow.study.targets.occupation import OCCUPATION
from landmarkflow.study.targets.unseen import shown_by

T = TypeVar("T")

UNKNOWN = -1
_PATH_COLUMNS = ("subject", "start", "stop", "source", "destination", "scale")


@storable
@dataclass(frozen=True)
class Paths:
    """Stays in order within subject, at risk on (start, stop]. Times are ticks of the cohort's clock."""

    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    source: np.ndarray
    destination: np.ndarray  # CENSORED also for a stay that outlasts the window
    scale: np.ndarray | None = None  # by stay, a factor on its subject's weight

    def take(self, rows: np.ndarray | slice) -> "Paths":
        return replace(
            self, **{name: column[rows] for name in _PATH_COLUMNS if (column := getattr(self, name)) is not None}
        )

    def split(self, subject: np.ndarray, tick: np.ndarray) -> "Paths":
        """Cut at these subjects' ticks, as by a gap of no length."""
        size = max(self.stop.max(initial=0), tick.max(initial=0)) + 1
        cuts = np.unique(subject * size + tick)
        low = np.searchsorted(cuts, self.subject * size + self.start, "right")
        inside = np.maximum(np.searchsorted(cuts, self.subject * size + self.stop) - low, 0)
        stay, nth = ranges(0, inside + 1)
        pieces, ticks, last = self.take(stay), np.append(cuts % size, 0), nth == inside[stay]
        start = np.where(nth == 0, pieces.start, ticks[low[stay] + nth - 1])
        stop = np.where(last, pieces.stop, ticks[low[stay] + nth])
        return replace(pieces, start=start, stop=stop, destination=np.where(last, pieces.destination, CENSORED))

    @cached_property
    def firsts(self) -> np.ndarray:
        return np.flatnonzero(run_starts(self.subject))

    def before(self, marked: np.ndarray) -> "Paths":
        """Each subject's stays before their first marked one."""
        if not marked.any():
            return self
        count = np.cumsum(marked)
        return self.take(count == np.repeat((count - marked)[self.firsts], self.total(np.ones_like(count))))

    def total(self, per_stay: np.ndarray) -> np.ndarray:
        """The sum over each subject's stays."""
        return np.add.reduceat(per_stay, self.firsts) if len(self.firsts) else per_stay


@storable
@dataclass(frozen=True)
class Updates:
    """One variable's new values within the window, in order of member and time. Only weights may use them."""

    subject: np.ndarray
    tick: np.ndarray  # the first at or after the measurement
    values: np.ndarray


@storable
@dataclass(frozen=True)
class Cohort:
    """Subjects are ordered by origin.

    A tick is a position in `clock`, the time since the landmark. Tick 0 is the landmark, instants that
    share a recorded time have a tick each, and the last tick (infinity) is anything past the window.
    """

    graph: StateGraph
    landmark: float
    window: float
    people: People
    subject: np.ndarray  # each member's place in the dataset
    keys: np.ndarray  # a 64-bit hash of each id
    origin: np.ndarray
    observed: Paths  # a stay that is censored but not its subject's last is followed by a gap
    clock: np.ndarray
    updates: dict[str, Updates] = field(default_factory=dict)  # of the variables of `censoring_formula`
    censoring_formula: str = ""  # if it has any updates
    visits: VisitWindow | None = None  # if a change can go unseen; the paths then date it at the visit that saw it
    cluster: np.ndarray | None = None  # each member's, unless everyone is alone
    imputations: int = 0  # that a fit makes of its missing values

    def __len__(self) -> int:
        return len(self.origin)

    @cached_property
    def paths(self) -> Paths:
        """Up to each subject's first gap. Outcomes stop there, since only survivors are seen to come back."""
        return self.observed.before(after_gap(self.observed.subject, self.observed.destination))

    @property
    def stale(self) -> tuple[str, ...]:
        """The variable that says how old the origin is, if anyone's is older than the landmark."""
        return (SINCE_VISIT,) if self.visits and self.people[SINCE_VISIT].values.any() else ()

    @property
    def tolerance(self) -> float:
        return window_tolerance(self.landmark, self.window)

    @cached_property
    def members(self) -> dict[int, slice]:
        """The subjects of each origin that has any."""
        bounds = np.searchsorted(self.origin, np.arange(len(self.graph.states) + 1)).tolist()
        return {o: slice(bounds[o], bounds[o + 1]) for o in self.graph.transient if bounds[o] < bounds[o + 1]}

    @property
    def sizeable(self) -> dict[int, slice]:
        """The `members` of the origins that are large enough to be summarised."""
        return {origin: rows for origin, rows in self.members.items() if rows.stop - rows.start >= SMALLEST_GROUP}

    @cached_property
    def visitors(self) -> dict[int, np.ndarray]:
        """The subjects with a stay in each transient state."""
        subject, source = self.observed.subject, self.observed.source
        return {state: np.flatnonzero(np.bincount(subject[source == state])) for state in self.graph.transient}

    @cached_property
    def _memory(self) -> dict[Hashable, Any]:
        return {}

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For what folds and replicates share: anything that does not depend on subject weights."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def design(self, formula: str) -> tuple[Design, np.ndarray]:
        """The whole cohort's design and its matrix. A fit takes its own from its sample."""

        def learn() -> tuple[Design, np.ndarray]:
            design = learn_design(formula, self.people)
            return design, design.matrix(self.people)

        return self.remember(("design", formula), learn)

    def inside(self, population: str | None) -> np.ndarray:
        return self.remember(("inside", population), lambda: satisfies(population or "", self.people) == 1)

    def population(self, chosen: np.ndarray) -> Population:
        return Population(int(np.count_nonzero(chosen)), int(self.keys[chosen].sum()))

    def last_tick(self, horizon: float) -> int:
        """The last tick at or before the horizon."""
        return int(np.searchsorted(self.clock, horizon + self.tolerance, "right")) - 1

    def first_tick(self, horizon: float) -> int:
        """The first tick at or after the horizon."""
        return int(np.searchsorted(self.clock, horizon - self.tolerance))

    def follow(self, process: Process, past_gaps: bool = False) -> Paths:
        """The paths of the origin's subjects through the derived graph, cut where it absorbs them."""
        whole = self.observed if past_gaps else self.paths

        def cut() -> Paths:
            members = self.members[process.origin]
            paths = whole.take(slice(*np.searchsorted(whole.subject, [members.start, members.stop])))
            if process.graph != self.graph:  # a move within a gap leaves the derived state unknown
                paths = paths.before(after_gap(paths.subject, paths.destination) & run_starts(paths.source))
            redirected = np.full(len(self.graph.edges) + 1, CENSORED)
            redirected[list(process.study_edges)] = [destination for _, destination in process.graph.edges]
            destination = redirected[edge_table(self.graph)[paths.source, paths.destination]]
            absorbed = np.roll(np.isin(destination, process.graph.absorbing), 1) & ~run_starts(paths.subject)
            return replace(paths, destination=destination).before(absorbed)

        return self.remember(("follow", process, whole is self.paths), cut)

    def state_at(self, process: Process, horizon: float) -> np.ndarray:
        """The derived state of each of the origin's subjects, or UNKNOWN if follow-up ended sooner.

        With visits it is that at the nearest one. The weights say whether that is near enough.
        """
        if not self.visits:
            return self.dated_state_at(process, horizon)
        state = self.dated_state_at(derive(self.graph, OCCUPATION, process.origin), horizon)
        if horizon:
            seen = self.visits.state[self.nearest_visit(horizon)[self.members[process.origin]]]
            state = np.where(np.isin(state, [UNKNOWN, *self.visits.exact]), state, seen)
        shown = shown_by(self.graph, process) or {}
        return np.array([*(shown.get(s, UNKNOWN) for s in range(len(self.graph.states))), UNKNOWN], np.int8)[state]

    def nearest_visit(self, horizon: float) -> np.ndarray:
        visits = self.visits
        assert visits
        return self.remember(("nearest", horizon), lambda: visits.nearest(horizon))

    def dated_state_at(self, process: Process, horizon: float) -> np.ndarray:
        def look() -> np.ndarray:
            paths, tick = self.follow(process), self.last_tick(horizon)
            stay = paths.firsts + paths.total((paths.start <= tick).astype(np.int32)) - 1
            stop, destination = paths.stop[stay], paths.destination[stay]
            state = np.where((stop <= tick) & (destination != CENSORED), destination, paths.source[stay])
            lost = (destination == CENSORED) & (stop < self.first_tick(horizon))
            return np.where(lost, UNKNOWN, state).astype(np.int8)

        return self.remember(("state", process, horizon), look)


def labels_at(cohort: Cohort, process: Process, horizons: Sequence[float]) -> np.ndarray:
    """(horizon, subject of the origin): an outcome, or UNKNOWN."""
    outcome_of = np.array([*process.outcome_of, UNKNOWN], np.int8)
    return outcome_of[np.array([cohort.state_at(process, horizon) for horizon in horizons])]


def build_cohort(
    dataset: Dataset,
    landmark: float,
    window: float,
    current: np.ndarray,
    baselines: Mapping[str, str] | None = None,
    variables: Sequence[str] = (),
) -> Cohort:
    """`current` are the members' stays at the landmark, as `select` gives them."""
    histories = dataset.histories
    last = np.flatnonzero(run_ends(histories.subject))
    counts = last[np.searchsorted(last, current)] - current + 1
    subject, stays = ranges(current, counts)
    limit = landmark + window + window_tolerance(landmark, window)
    begun = histories.start[stays] <= limit
    subject, stays = subject[begun], stays[begun]

    within = histories.stop[stays] <= limit
    elapsed = np.where(within, histories.stop[stays] - landmark, np.inf)
    lead = np.where(within, histories.lead[stays], 0)
    returns = after_gap(subject, histories.destination[stays])
    returned = histories.start[stays[returns]] - landmark
    times, rank = np.unique(np.concatenate([elapsed, returned, [np.inf]]), return_inverse=True)
    stop_rank, return_rank = rank[: len(stays)], rank[len(stays) : -1]
    instants = np.ones(len(times), int)
    np.maximum.at(instants, stop_rank, lead + 1)
    last_tick = np.cumsum(instants)
    stop = last_tick[stop_rank] - lead
    start = np.where(run_starts(subject), 0, np.roll(stop, 1))
    start[returns] = last_tick[return_rank]
    destination = np.where(within, histories.destination[stays], CENSORED)
    declared = {fold(name): level for name, level in (baselines or {}).items()}
    people = replace(people_at(dataset, landmark, current, variables), baselines=declared)
    visits = None
    if dataset.visits and dataset.visits.can_miss(dataset.graph):
        tolerance = landmark_tolerance(dataset, landmark)
        visits = VisitWindow.of(dataset.visits, histories.subject[current], landmark, window, tolerance)
    return Cohort(
        dataset.graph,
        landmark,
        window,
        people,
        histories.subject[current],
        dataset.keys[histories.subject[current]],
        histories.source[current],
        Paths(subject, start, stop, histories.source[stays].astype(np.int8), destination.astype(np.int8)),
        np.concatenate([[0.0], np.repeat(times, instants)]),
        visits=visits,
        cluster=dataset.cluster[histories.subject[current]] if dataset.clustered else None,
    )


def with_updates(cohort: Cohort, dataset: Dataset, censoring_formula: str) -> Cohort:
    member = np.full(len(dataset.ids), -1)
    member[cohort.subject] = np.arange(len(cohort))
    updates = {}
    for name in dict.fromkeys(map(column_behind, parse_formula(censoring_formula).variables)):
        measured = dataset.covariates.get(name)
        if measured and measured.subject is not None and measured.time is not None:
            elapsed, values = measured.time - cohort.landmark, measured.column.values
            new = run_starts(measured.subject, values) & (elapsed > cohort.tolerance) & (elapsed < cohort.window)
            rows = np.flatnonzero(new & (member[measured.subject] >= 0))
            rows = rows[np.argsort(member[measured.subject[rows]], kind="stable")]
            if len(rows):
                tick = np.searchsorted(cohort.clock, elapsed[rows] - cohort.tolerance)
                updates[name] = Updates(member[measured.subject[rows]], tick, values[rows])
    return replace(cohort, updates=updates, censoring_formula=censoring_formula) if updates else cohort
