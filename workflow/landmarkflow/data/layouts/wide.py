"""The `wide` layout: one row per subject, with a time for each state."""

import numpy as np

from landmarkflow.data.histories import Sightings, edge_table, report_undeclared
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import Entered, Wide


def read_wide(rows: Rows, source: Wide) -> Sightings:
    graph, audit, subject = rows.graph, rows.audit, rows.subject
    audit.fault("a repeated subject", np.flatnonzero(np.bincount(subject) > 1), "The wide layout has one row for each.")
    # (state, row), in declared order, which is how ties are broken; infinite where never entered.
    entered = np.full((len(graph.states), len(subject)), np.inf)
    for name, columns in source.entered.items():
        with audit.collect():
            entered[graph.states.index(name)] = _entry_times(rows, columns)
    end = rows.times[source.end]
    audit.fault("a time before 0", subject[(entered < 0).any(0) | (end < 0)], "Follow-up starts at 0.")
    audit.fault(
        "an event after the end of follow-up",
        subject[(np.isfinite(entered) & (entered > end)).any(0)],
        f"No event may come after '{source.end}'.",
    )

    states = np.argsort(entered, axis=0, kind="stable")[: len(source.entered)]
    times = np.take_along_axis(entered, states, axis=0)
    path = [np.full(len(subject), graph.states.index(source.initial))]
    for state, time in zip(states, times, strict=True):
        allowed = np.isfinite(time) & (edge_table(graph)[path[-1], state] >= 0)
        path.append(np.where(allowed, state, path[-1]))
    current = np.array(path)
    taken = current[1:] != current[:-1]
    skipped = np.isfinite(times) & ~taken
    with_another = np.array([(taken & (times == time)).any(0) for time in times]).reshape(times.shape)
    wrong = skipped & ~with_another & ~np.isin(current[:-1], graph.absorbing)
    report_undeclared(audit, graph, subject[np.nonzero(wrong)[1]], current[:-1][wrong], states[wrong])
    audit.note(skipped.sum(), "Events skipped because they came after absorption or with an allowed transition")

    still_followed = np.isin(current[-1], graph.transient)
    if (unknown := still_followed & np.isnan(end)).any():
        audit.add(str(rows.table.cell_error(source.end, unknown, "Anyone not absorbed needs this time.")))
    audit.raise_any()
    order = np.argsort(subject)
    used = np.vstack([np.ones(len(subject), bool), taken, still_followed]).T[order]
    return Sightings(
        np.repeat(subject[order], used.sum(1)),
        np.vstack([np.zeros(len(subject)), times, end]).T[order][used],
        np.vstack([current, current[-1]]).T[order][used],
        np.full(len(subject), -np.inf),
        np.zeros(len(subject), int),
    )


def _entry_times(rows: Rows, columns: Entered) -> np.ndarray:
    time = rows.times[columns.time]
    if columns.status is None:
        return np.where(np.isnan(time), np.inf, time)
    status = rows.table.flags(columns.status, columns.event)
    if (unclear := np.isnan(status) & ~np.isnan(time)).any():
        raise rows.table.cell_error(columns.status, unclear, f"A time in '{columns.time}' needs a status.")
    if (undated := (status == 1) & np.isnan(time)).any():
        raise rows.table.cell_error(columns.time, undated, f"An event in '{columns.status}' needs a time.")
    return np.where(status == 1, time, np.inf)
