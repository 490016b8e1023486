"""The `visits` layout: the states seen at visits, and stays that date each change at the visit that saw it."""

import numpy as np
import pandas as pd

from landmarkflow.data.dates import literal_date
from landmarkflow.data.histories import Sightings, Visits, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.times import NOISE, merge_close
from landmarkflow.study import sources
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import LAST_VISIT
from landmarkflow.study.targets import Target


def read_visits(rows: Rows, source: sources.Visits) -> Sightings:
    graph, audit = rows.graph, rows.audit
    row_time = rows.required_time(source.time)
    row_state = rows.states(source.state, optional=True)
    row_absorbed = np.isin(row_state, graph.absorbing)
    order = np.lexsort((row_absorbed, row_time, rows.subject))
    order = order[row_state[order] >= 0]
    audit.note(len(row_state) - len(order), "Visits without a state, used only for their covariates")
    subject, time, state, absorbed = (a[order] for a in (rows.subject, row_time, row_state, row_absorbed))
    audit.fault("no state at any visit", np.setdiff1d(rows.subject, subject), "Remove them or fill one in.")
    audit.fault(
        "two states at one visit",
        subject[~run_starts(subject, time, absorbed) & run_starts(subject, state)],
        "Keep one, or check whether two people share the id.",
    )
    audit.raise_any()

    end = _end_of_follow_up(rows, source, subject, time, absorbed)
    followed = run_starts(subject) | (time <= end[subject] + NOISE * np.abs(time).max())
    audit.note(np.count_nonzero(~followed), "Visits and absorptions left out for coming after the end of follow-up")
    followed &= ~absorbed | run_starts(subject, state)  # an absorption may be repeated
    subject, time, state, absorbed = (a[followed] for a in (subject, time, state, absorbed))
    previous_time, previous_state = np.roll(time, 1), np.roll(state, 1)
    visits = Visits(subject, time, state, source.exact_states(graph))
    changed = visits.changes

    still = np.flatnonzero(run_ends(subject) & ~absorbed)
    pieces = [(subject, time, state, np.zeros(len(subject)))]
    pieces.append((subject[still], np.maximum(end[subject[still]], time[still]), state[still], np.ones(len(still))))
    if source.between_visits == "shortest_route":
        for a, b in np.unique([previous_state[changed], state[changed]], axis=1).T.tolist():
            chosen = changed[(previous_state[changed] == a) & (state[changed] == b)]
            routes = graph.shortest_routes(a, b)
            if len(routes) > 1:
                change = f"Changes from {graph.states[a]} to {graph.states[b]}, which have several shortest routes,"
                audit.note(len(chosen), f"{change} counted in `transitions` as by {graph.states[routes[0][0]]}")
            for steps_before, via in enumerate(reversed(routes[0][:-1] if routes else ()), 1):
                # A death on the day of a visit comes after what that visit saw.
                rank = np.where(previous_time[chosen] == time[chosen], 0.5, 0) - steps_before / 1000
                pieces.append((subject[chosen], time[chosen], np.full(len(chosen), via), rank))
    subject, time, state, rank = (np.concatenate(column) for column in zip(*pieces, strict=True))
    rank = np.where(np.isin(state, graph.absorbing), 1, rank)
    time = merge_close(time)
    order = np.lexsort((rank, time, subject))
    return Sightings(subject[order], time[order], state[order], row_time, row_absorbed.astype(int), visits)


def _end_of_follow_up(
    rows: Rows, source: sources.Visits, subject: np.ndarray, time: np.ndarray, absorbed: np.ndarray
) -> np.ndarray:
    """By subject, from the visits in order. It is never later than the data or the study file say."""
    audit, last = rows.audit, run_ends(subject)
    if source.end == LAST_VISIT:
        audit.note(
            np.count_nonzero(~absorbed[last]),
            "Survivors followed only to their last visit (a death after a last visit counts while survival does "
            "not, which overstates mortality; an `end` column avoids that)",
            weakens=bool(absorbed.any()),
        )
        return time[last]
    if source.end_is_column:
        end = np.full(len(audit.ids), np.nan)
        np.fmax.at(end, rows.subject, rows.times[source.end])
        late = subject[~absorbed & (time > end[subject])]
        audit.fault("an event after the end of follow-up", late, f"No visit may come after '{source.end}'.")
        blank = np.count_nonzero(np.isnan(end) & ~absorbed[last])
        audit.note(blank, f"Survivors without '{source.end}', followed only to their last visit", weakens=True)
        audit.note(
            np.count_nonzero(absorbed[last] & (time[last] > end)),
            f"Absorptions counted though after '{source.end}' (if survivors were followed as long, that overstates "
            "mortality; give the time to which deaths would have been heard of)",
            weakens=True,
        )
        end = np.fmax(end, time[last])
    else:
        end = _common_end(rows, source.end)
    if source.max_gap:
        # Ending at the first long gap for everyone keeps survival through it from counting while a death does not.
        following = np.minimum(np.where(last, np.inf, np.roll(time, -1)), end[subject])
        overdue = np.flatnonzero(~absorbed & (following - time > source.max_gap + NOISE * np.abs(time).max()))
        np.minimum.at(end, subject[overdue], time[overdue] + source.max_gap)
        cut_short = len(np.unique(subject[overdue[~last[overdue]]]))
        audit.note(cut_short, "Histories cut short by a gap longer than max_gap after a visit", weakens=True)
    return end


def _common_end(rows: Rows, text: str) -> np.ndarray:
    if np.isfinite(number := pd.to_numeric(text, errors="coerce")):
        return np.full(len(rows.audit.ids), float(number))
    if rows.clock.origin is None or not (date := literal_date(text)):
        raise rows.table.error(f"`end: {text}` is neither a time nor, with `data.time_origin`, a date.")
    return rows.clock.since_origin(date, rows.clock.origin)


def count_ambiguous(visits: Visits, graph: StateGraph, target: Target) -> int:
    """How many histories have a change between visits whose unseen route could alter the target."""
    changed = visits.changes
    before, after = visits.state[changed - 1], visits.state[changed]
    unclear = np.zeros((len(graph.states),) * 2, bool)
    for a, b in np.unique([before, after], axis=1).T.tolist():
        # Routes that neither return to where they began nor go on past where they end.
        between = tuple((u, v) for u, v in graph.edges if v != a and u != b)
        routes = StateGraph(graph.states, between)
        usable = [(u, v) for u, v in between if u in routes.reachable(a) and b in routes.reachable(v)]
        unclear[a, b] = target.hidden_between_visits(graph, (a, b), usable)
    return len(np.unique(visits.subject[changed[unclear[before, after]]]))
