"""The `events` layout: one row per state entered."""

import numpy as np

from landmarkflow.data.codes import match_states
from landmarkflow.data.histories import Sightings, last_marked, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import Events


def read_events(rows: Rows, source: Events) -> Sightings:
    row_time = rows.required_time(source.time)
    order = np.lexsort((row_time, rows.subject))  # stable, so ties keep the file's order
    subject = rows.subject[order]
    written = rows.states(source.state, censored=source.censored or ())[order]
    first, last = run_starts(subject), run_ends(subject)
    if source.censored:  # a code may be both that and the state in which people start
        written[first] = match_states(rows.table, source.state, rows.graph, source.codes)[order[first]]
    given = written >= 0
    rows.audit.fault("censoring before any state", subject[first & ~given], "Start with a row for their first state.")
    rows.audit.raise_any()
    state = written[last_marked(given)]
    if source.censored is None:
        rows.refuse_zero_for_censoring(source.state, order, np.where(first, state, np.roll(state, 1)), state)
    repeats = given & ~run_starts(subject, state) & np.isin(state, rows.graph.transient)
    rows.note_self_moves(state[repeats & (~last | bool(source.censored))])

    # A history may really end on entering a state. Where that is the rule, the closing rows were left out.
    unclosed = last & run_starts(subject, state)
    for transient in rows.graph.transient:
        here = state == transient
        if 2 * np.count_nonzero(unclosed & here) > np.count_nonzero(last & here):
            name = rows.graph.states[transient]
            rows.audit.fault(
                f"no end of follow-up after entering {name}",
                subject[unclosed & here],
                f"Add a row that repeats {name} at the time they were last seen, even if that is the same time. "
                "If states were only seen at visits, use `layout: visits`.",
            )
    open_ended = unclosed & np.isin(state, rows.graph.transient)
    rows.audit.note(
        open_ended.sum(), "Histories without a closing row, ended on entering their last state", weakens=True
    )
    return Sightings(subject, row_time[order], state, row_time, np.argsort(order))
