"""The `events` layout: one row per state entered."""

import numpy as np

from landmarkflow.data.histories import Sightings, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import Events


def read_events(rows: Rows, source: Events) -> Sightings:
    row_time = rows.required_time(source.time)
    order = np.lexsort((row_time, rows.subject))  # stable, so ties keep the file's order
    subject = rows.subject[order]
    state = rows.table.states(source.state, rows.graph, source.codes)[order]

    # A history may really end on entering a state. Where that is the rule, the closing rows were left out.
    last = run_ends(subject)
    unclosed = last & run_starts(subject, state)
    for transient in rows.graph.transient:
        here = state == transient
        if 2 * np.count_nonzero(unclosed & here) > np.count_nonzero(last & here):
            name = rows.graph.states[transient]
            rows.audit.fault(
                f"no end of follow-up after entering {name}",
                subject[unclosed & here],
                f"Add a row that repeats {name} at the time they were last seen, even if that is the same time.",
            )
    open_ended = unclosed & np.isin(state, rows.graph.transient)
    rows.audit.note(
        open_ended.sum(), "Histories without a closing row, ended on entering their last state", weakens=True
    )
    return Sightings(subject, row_time[order], state, row_time, np.argsort(order))
