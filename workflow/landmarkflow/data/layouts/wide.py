"""The `wide` layout: one row per subject, with the time at which each state was entered."""

import numpy as np

from landmarkflow.data.codes import read_status
from landmarkflow.data.histories import Sightings
from landmarkflow.data.layouts.entries import Entries, follow, refuse_halves
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.names import fold
from landmarkflow.study.sources import Entered, Wide


def read_wide(rows: Rows, source: Wide) -> Sightings:
    graph, audit, entries = rows.graph, rows.audit, Entries.empty(rows)
    end = np.empty(len(audit.ids))
    end[rows.subject] = rows.times[source.end]
    statuses = []
    for name, columns in source.entered.items():
        with audit.collect():
            statuses.append(_status(rows, source, columns))
            entries.record(graph.states.index(name), rows.subject, rows.times[columns.time], statuses[-1])
    _audit_repeats(rows, [*rows.times.values(), *statuses])
    audit.raise_any()

    happened, final = np.isfinite(entries.entered), list(graph.absorbing)
    late = happened & (entries.entered > end)
    audit.fault(
        "an event after the end of follow-up",
        np.flatnonzero(late[list(graph.transient)].any(0) | _placeholders(entries.entered[final], late[final], end)),
        f"No event may come after '{source.end}', but for an absorbing one within the study's span. "
        "If that time is a placeholder, list it under `na:`.",
    )
    audit.note(
        late[final].any(0).sum(),
        f"Absorptions counted though after '{source.end}' (if survivors were followed as long, that overstates "
        "their risk; give the time to which they would have been heard of)",
        weakens=True,
    )
    if (unknown := (np.isnan(end) & ~happened[final].any(0))[rows.subject]).any():
        audit.add(str(rows.table.cell_error(source.end, unknown, "Anyone not absorbed needs this time.")))
    return follow(rows, source, entries, end)


def _status(rows: Rows, source: Wide, columns: Entered) -> np.ndarray:
    if columns.status is None:
        return np.where(np.isnan(rows.times[columns.time]), np.nan, 1)
    sharing = [other for other in source.entered.values() if fold(other.status or "") == fold(columns.status)]
    declared = [section.censored for section in (source, *sharing) if section.censored is not None]
    censored = [value for values in declared for value in values] if declared else None
    events = [value for other in sharing for value in other.event]
    status = read_status(rows.table, columns.status, columns.event, censored, events)
    refuse_halves(rows, columns.time, columns.status, status)
    return status


def _placeholders(times: np.ndarray, late: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Who has a late absorption far past everyone's follow-up, or at the one such time that most of them share."""
    longest = np.fmax.reduce(end, initial=0)
    values, counts = np.unique(times[late & (times > longest)], return_counts=True)
    doubtful = (values > 2 * longest) | (
        (counts >= max(3, late.sum() / 2)) & ((values >= 1.25 * longest) | (values % 100 == 99))
    )
    return (late & np.isin(times, values[doubtful])).any(0)


def _audit_repeats(rows: Rows, columns: list[np.ndarray]) -> None:
    """A table of visits may repeat each subject's history on every row."""
    repeated = np.bincount(rows.subject) > 1
    if not repeated.any():
        return
    first = np.unique(rows.subject, return_index=True)[1][rows.subject]
    agrees = np.all([(column == column[first]) | (np.isnan(column) & np.isnan(column[first])) for column in columns], 0)
    data = rows.clock.data
    timed = any(table.time and table.time in rows.table and table.time not in rows.times for table in data.covariates)
    if not agrees.all():
        advice = "Its rows differ. With a row for each endpoint, use `layout: endpoints`; for each stay, `intervals`."
        rows.audit.fault("a repeated subject", rows.subject[~agrees], advice)
    elif not timed and (
        repeated.mean() <= 0.5 or not any(rows.table.varies(name, rows.subject) for name in rows.table.names)
    ):
        advice = "Keep one row for each. If the rows are visits, also list this table under `covariates`, with `time`."
        rows.audit.fault("a repeated subject", np.flatnonzero(repeated), advice)
    rows.audit.note(len(first) - len(repeated), "Rows that repeat a subject's history, which counts once")
