"""The one form that every layout is read into, and the audit that they all pass."""

import re
from dataclasses import dataclass

import numpy as np

from landmarkflow.errors import Problems, first_few
from landmarkflow.storable import storable
from landmarkflow.study.graph import StateGraph

CENSORED = -1
_ENOUGH_TO_JUDGE = 5  # other times, beside which one is odd


class Audit(Problems):
    """Faults by subject id, and notes on what was read in a particular way."""

    def __init__(self, path: str, ids: np.ndarray) -> None:
        super().__init__()
        self.path = path
        self.ids = ids
        self.notes: dict[str, bool] = {}  # whether each weakens the results

    def fault(self, name: str, subjects: np.ndarray, fix: str) -> None:
        if len(subjects):
            self.add(f"{self.path}: {name} for subject {first_few(self.ids[np.unique(subjects)])}. {fix}")

    def note(self, count: int | np.integer, what: str, weakens: bool = False) -> None:
        if count:
            self.notes[f"{what}: {count:,}."] = weakens


@storable
@dataclass(frozen=True)
class Visits:
    """The states seen at visits and the absorptions, within follow-up and in order within subject."""

    subject: np.ndarray
    time: np.ndarray
    state: np.ndarray
    exact: tuple[int, ...]  # the absorbing states whose times are known

    def can_miss(self, graph: StateGraph) -> bool:
        """Whether any change can go unseen."""
        return any(destination not in self.exact for _, destination in graph.edges)

    @property
    def changes(self) -> np.ndarray:
        """The rows whose state differs from the same subject's row before."""
        return np.flatnonzero(run_starts(self.subject, self.state) & ~run_starts(self.subject))


@dataclass(frozen=True)
class Sightings:
    """Who was in which state when, in order within subject. A change of state is a transition."""

    subject: np.ndarray
    time: np.ndarray
    state: np.ndarray
    # For each row of the table: when its covariates became known, and its order among rows at that time.
    row_time: np.ndarray
    row_order: np.ndarray
    visits: Visits | None = None
    returns: np.ndarray | bool = False  # by sighting: the first after a gap in observation


@storable
@dataclass(frozen=True)
class Histories:
    """Stays in transient states, in order within subject. Each is at risk on (start, stop].

    A stay that is censored but not its subject's last is followed by a gap in observation.
    """

    subject: np.ndarray  # (stay,)
    start: np.ndarray
    stop: np.ndarray
    lead: np.ndarray  # how many instants before `stop` the stay ends
    source: np.ndarray
    destination: np.ndarray  # or CENSORED
    entry: np.ndarray  # (subject,) start of follow-up
    end: np.ndarray  # (subject,) absorption or end of follow-up
    absorbed: np.ndarray  # (subject,)


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Marks the first row of each run of equal keys."""
    first = np.ones(len(keys[0]), bool)
    first[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return first


def run_ends(*keys: np.ndarray) -> np.ndarray:
    return np.roll(run_starts(*keys), -1)


def last_marked(marked: np.ndarray) -> np.ndarray:
    """For each row, the last marked one at or before it."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), 0))


def last_by(subject: np.ndarray, time: np.ndarray, who: np.ndarray, when: np.ndarray | float) -> np.ndarray:
    """Among rows in order of subject and time, the last of `who` at or before `when`; or else an earlier subject's."""
    rows, wanted = subject.astype(complex), who.astype(complex)  # complex numbers sort by one part and then the other
    rows.imag, wanted.imag = time, when
    return np.searchsorted(rows, wanted, "right") - 1


def ranges(first: np.ndarray | int, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges of `counts` numbers from each `first`, end to end: each number's range, and the number."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) + (first - (np.cumsum(counts) - counts))[which]


def after_gap(subject: np.ndarray, destination: np.ndarray) -> np.ndarray:
    """Marks the stays that begin with a return to observation."""
    return ~run_starts(subject) & (np.roll(destination, 1) == CENSORED)


def entering_stay(subject: np.ndarray, source: np.ndarray) -> np.ndarray:
    """For each stay, the one with which its state was entered: itself, unless only a gap came between."""
    return last_marked(run_starts(subject, source))


def edge_table(graph: StateGraph) -> np.ndarray:
    """The edge from one state to another, or -1. The extra last column makes CENSORED give -1 too."""
    table = np.full((len(graph.states), len(graph.states) + 1), -1)
    table[tuple(zip(*graph.edges, strict=True))] = range(len(graph.edges))
    return table


def report_undeclared(
    audit: Audit, graph: StateGraph, subject: np.ndarray, source: np.ndarray, destination: np.ndarray
) -> None:
    for a, b in np.unique(np.stack([source, destination], axis=1), axis=0):
        who, names = subject[(source == a) & (destination == b)], (graph.states[a], graph.states[b])
        if a in graph.absorbing:
            fault = f"an event after the end of follow-up ({names[1]} after the absorbing {names[0]})"
            audit.fault(fault, who, "Correct the rows, or check whether two people share the id.")
        else:
            fault = f"the undeclared transition {names[0]}->{names[1]}"
            audit.fault(fault, who, "Correct the rows, or add it to `states`.")


def _refuse_placeholder(audit: Audit, subject: np.ndarray, time: np.ndarray) -> None:
    largest, others = time.max(), time[time < time.max()]
    if re.fullmatch("9{2,}", f"{largest:.15g}") and len(others) >= _ENOUGH_TO_JUDGE and largest > 2 * others.max():
        fault = f"the time {largest:.15g}, which is far from all others and looks like a placeholder,"
        audit.fault(fault, subject[time == largest], "Give the true time, or if it means never, list it under `na:`.")


def to_histories(seen: Sightings, graph: StateGraph, audit: Audit) -> Histories:
    span = np.cumsum(run_starts(seen.subject) | seen.returns) - 1  # of unbroken observation
    entering = np.flatnonzero(run_starts(span, seen.state))
    subject, start, source = seen.subject[entering], seen.time[entering], seen.state[entering]
    closing, last = run_ends(span[entering]), run_ends(subject)
    stop = np.where(closing, seen.time[run_ends(span)][span[entering]], np.roll(start, -1))
    destination = np.where(closing, CENSORED, np.roll(source, -1))
    undeclared = ~closing & (edge_table(graph)[source, destination] < 0)
    report_undeclared(audit, graph, subject[undeclared], source[undeclared], destination[undeclared])
    audit.fault(
        "a transition at the very end of a gap in observation",
        subject[after_gap(subject, destination) & (stop == start) & ~closing],
        "Counting it without its time at risk would overstate the hazard. Close the gap, or remove that row.",
    )
    _refuse_placeholder(audit, subject, stop)
    audit.raise_any()

    # Of one subject's transitions at one time, the last is at that time and each earlier one an instant sooner.
    tied = run_ends(subject, stop, closing)
    position = np.arange(len(subject))
    lead = position[tied][np.cumsum(tied) - tied] - position
    audit.note(np.count_nonzero(lead), "Transitions ordered an instant before another at the same time")
    absorbed = np.isin(source, graph.absorbing)
    stays = ~absorbed
    return Histories(
        subject=subject[stays],
        start=start[stays],
        stop=stop[stays],
        lead=lead[stays],
        source=source[stays],
        destination=destination[stays],
        entry=start[run_starts(subject)],
        end=np.where(absorbed, start, stop)[last],
        absorbed=absorbed[last],
    )
