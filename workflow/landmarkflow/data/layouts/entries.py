"""Paths from the time at which each state was first entered, for the `wide` and `endpoints` layouts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from landmarkflow.data.histories import Sightings, edge_table, report_undeclared
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import ByEndpoint

_UNCHECKED_SHARE = 0.01  # of an endpoint's time at risk
_ENOUGH_TO_BE_A_RULE = 5  # subjects
_IF_PLACEHOLDER = "If that time is a placeholder, list it under `na:`."


@dataclass(frozen=True)
class Entries:
    """Both are (state, subject), and infinite where there is no such time."""

    entered: np.ndarray
    checked: np.ndarray  # when it was last known not to have been entered

    @classmethod
    def empty(cls, rows: Rows) -> Self:
        shape = len(rows.graph.states), len(rows.audit.ids)
        return cls(np.full(shape, np.inf), np.full(shape, np.inf))

    def record(self, state: np.ndarray | int, subject: np.ndarray, time: np.ndarray, status: np.ndarray) -> None:
        """Of several endpoints that stand for one state, the earliest counts."""
        place = state * self.entered.shape[1] + subject
        np.fmin.at(self.entered.ravel(), place, np.where(status == 1, time, np.inf))
        np.fmin.at(self.checked.ravel(), place, np.where(status == 0, time, np.inf))


def refuse_halves(rows: Rows, time_column: str, status_column: str, status: np.ndarray) -> None:
    dated = ~np.isnan(rows.times[time_column])
    if (unclear := np.isnan(status) & dated).any():
        raise rows.table.cell_error(status_column, unclear, f"A time in '{time_column}' needs a status.")
    if (undated := (status == 1) & ~dated).any():
        raise rows.table.cell_error(time_column, undated, f"An event in '{status_column}' needs a time.")


def starts(rows: Rows, source: ByEndpoint) -> np.ndarray:
    """By subject."""
    start = np.zeros(len(rows.audit.ids))
    if source.start:
        start[rows.subject] = rows.required_time(source.start)
        differing = rows.subject[start[rows.subject] != rows.times[source.start]]
        rows.audit.fault(f"several values of '{source.start}'", differing, "Each subject enters once.")
    return start


def follow(rows: Rows, source: ByEndpoint, entries: Entries, end: np.ndarray) -> Sightings:
    """`end` is by subject, and may be missing for the absorbed."""
    start = starts(rows, source)
    early = np.flatnonzero((entries.entered < start).any(0) | (end < start))
    if source.start:
        advice = "Someone who enters in a later state needs `layout: intervals` or `events`."
        rows.audit.fault(f"a time before '{source.start}'", early, f"{advice} {_IF_PLACEHOLDER}")
    else:
        rows.audit.fault("a time before 0", early, f"Follow-up starts at 0. {_IF_PLACEHOLDER}")
    times, states, moved = _walk(rows, source.initial, entries.entered)
    absorbed = np.isin(states[-1], rows.graph.absorbing)
    last_move = np.where(moved, times, start).max(0)
    rows.audit.raise_any()

    # Step k of the walk is a stay in states[k] from bounds[k] to bounds[k + 1], of no length if nothing moved.
    end = np.where(absorbed, last_move, end)
    bounds = np.maximum.accumulate(np.vstack([start, np.where(moved, times, start), end]))
    cut = _unchecked_from(rows, source, entries, states, bounds)
    rows.audit.note(np.count_nonzero(cut < end), "Histories ended at an endpoint's last check")
    dropped = moved & (times > cut)
    rows.audit.note(dropped.sum(), "Events left out for coming after another endpoint's last check", weakens=True)
    moved &= ~dropped
    final = np.take_along_axis(states, (moved * np.arange(1, len(states))[:, None]).max(0, keepdims=True), 0)
    used = np.vstack([np.ones(len(start), bool), moved, ~absorbed | dropped.any(0)]).T
    return Sightings(
        np.repeat(np.arange(len(start)), used.sum(1)),
        np.vstack([start, times, np.minimum(end, cut)]).T[used],
        np.vstack([states, final]).T[used],
        np.full(len(rows.subject), -np.inf),
        np.zeros(len(rows.subject), int),
    )


def _walk(rows: Rows, initial: str, entered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Takes each subject's entries in order of time, and ties in the declared order of states.

    Gives the times (step, subject), the state before the first step and after each, and which steps moved.
    """
    graph, audit = rows.graph, rows.audit
    offered = np.argsort(entered, axis=0, kind="stable")[: max(np.isfinite(entered).sum(0).max(), 1)]
    times = np.take_along_axis(entered, offered, axis=0)
    path = [np.full(entered.shape[1], graph.states.index(initial))]
    for state, time in zip(offered, times, strict=True):
        allowed = np.isfinite(time) & (edge_table(graph)[path[-1], state] >= 0)
        path.append(np.where(allowed, state, path[-1]))
    states = np.array(path)
    moved = states[1:] != states[:-1]
    skipped = np.isfinite(times) & ~moved
    with_another = np.array([(moved & (times == time)).any(0) for time in times])
    wrong = skipped & ~with_another & ~np.isin(states[:-1], graph.absorbing)
    report_undeclared(audit, graph, np.nonzero(wrong)[1], states[:-1][wrong], offered[wrong])
    unused = (
        "Recorded events that made no move, because the person had already reached a final state or moved just then"
    )
    audit.note(skipped.sum(), unused)
    _note_composite(rows, path[0][0], entered, states[:-1][moved], states[1:][moved])
    return times, states, moved


def _note_composite(rows: Rows, initial: int, entered: np.ndarray, source: np.ndarray, destination: np.ndarray) -> None:
    """An endpoint such as progression-free survival has its event at death too."""
    graph = rows.graph
    for final in set(graph.destinations(initial)) & set(graph.absorbing):
        if not ((source == initial) & (destination == final)).any():
            for state in set(graph.destinations(initial)) - {final}:
                tied = np.count_nonzero(np.isfinite(entered[final]) & (entered[state] == entered[final]))
                name, end = graph.states[state], graph.states[final]
                rows.audit.note(
                    tied if tied >= _ENOUGH_TO_BE_A_RULE else 0,
                    f"Entries to {name} at the time of {end}, while nobody enters {end} directly (if the endpoint "
                    f"counts {end} too, as progression-free survival does, use one that does not)",
                    weakens=True,
                )


def _unchecked_from(
    rows: Rows, source: ByEndpoint, entries: Entries, states: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """By subject, when follow-up must end because a state that could be entered was no longer looked for."""
    graph, cut = rows.graph, np.full(states.shape[1], np.inf)
    for state in np.flatnonzero(np.isfinite(entries.checked).any(1)):
        checked = np.where(entries.checked[state] < entries.entered[state], entries.checked[state], np.inf)
        at_risk = edge_table(graph)[states, state] >= 0
        since = np.maximum(bounds[:-1], checked)
        unchecked = np.where(at_risk, np.maximum(bounds[1:] - since, 0), 0)
        if source.after_last_check == "censor":
            cut = np.minimum(cut, np.where(unchecked > 0, since, np.inf).min(0))
        elif unchecked.any():
            name, share = graph.states[state], unchecked.sum() / np.diff(bounds, axis=0)[at_risk].sum()
            if source.after_last_check is None and share > _UNCHECKED_SHARE:
                rows.audit.fault(
                    f"follow-up that goes on after {name} was last checked, which is {share:.1%} of its time at risk,",
                    np.flatnonzero(unchecked.any(0)),
                    "Say `after_last_check: censor` to end follow-up at that check, or `after_last_check: event_free` "
                    f"if {name} would have been heard of anyway.",
                )
            rows.audit.note(unchecked.any(0).sum(), f"Subjects taken not to enter {name} after its last check")
    rows.audit.raise_any()
    return cut
