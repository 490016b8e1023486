"""The `intervals` and `msdata` layouts: rows with a start and a stop."""

from collections import Counter

import numpy as np

from landmarkflow.data.histories import Sightings, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import Intervals, Msdata

_REPEATED = "Remove the copies, or check whether two people share the id."


def read_intervals(rows: Rows, source: Intervals) -> Sightings:
    origin = rows.table.states(source.source, rows.graph, source.codes)
    to = rows.table.states(source.to, rows.graph, source.codes, optional=True)
    start, stop = rows.required_time(source.start), rows.required_time(source.stop)
    return _chain(rows, rows.subject, start, stop, origin, np.where(to < 0, origin, to), np.arange(len(to)))


def read_msdata(rows: Rows, source: Msdata) -> Sightings:
    origin = rows.table.states(source.source, rows.graph, source.codes)
    to = rows.table.states(source.to, rows.graph, source.codes)
    status = rows.table.flags(source.status, source.event)
    if np.isnan(status).any():
        raise rows.table.cell_error(source.status, np.isnan(status), "Every row needs a status.")
    row_start, row_stop = rows.required_time(source.start), rows.required_time(source.stop)
    order = np.lexsort((to, origin, row_stop, row_start, rows.subject))
    subject, start, stop, origin, to = (a[order] for a in (rows.subject, row_start, row_stop, origin, to))
    happened, lasts = status[order] == 1, stop > start

    first = run_starts(subject, start, stop, origin)
    stay = np.cumsum(first) - 1
    exits = np.bincount(stay, happened)[stay]
    rows.audit.fault("repeated rows", subject[lasts & ~run_starts(stay, to)], _REPEATED)
    rows.audit.fault(
        "two transitions out of one stay", subject[lasts & (exits > 1)], "Only one of its rows may have status 1."
    )
    rows.audit.raise_any()
    kept = happened | (first & (exits == 0))
    kept_of_row = np.empty_like(order)
    kept_of_row[order] = np.searchsorted(stay[kept], stay)
    after = np.where(happened, to, origin)
    return _chain(rows, subject[kept], start[kept], stop[kept], origin[kept], after[kept], kept_of_row)


def _chain(
    rows: Rows,
    subject: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    interval_of_row: np.ndarray,
) -> Sightings:
    """Put intervals in order and check that each begins where, and in the state that, the last one ended."""
    audit, row_time = rows.audit, start[interval_of_row]
    audit.fault("a stop before its start", subject[stop < start], "Correct the times.")
    order = np.lexsort((after, before, stop, start, subject))
    subject, start, stop = subject[order], start[order], stop[order]
    _order_instants(order, subject, start, stop, before, after)
    before, after = before[order], after[order]

    first = run_starts(subject)
    previous_stop, previous_state = np.roll(stop, 1), np.roll(after, 1)
    copy = ~run_starts(subject, start, stop, before, after) & (stop > start)
    follows = ~first & ~copy
    ended = follows & np.isin(previous_state, rows.graph.absorbing)
    audit.fault("repeated rows", subject[copy], _REPEATED)
    audit.fault(
        "an event after the end of follow-up",
        subject[ended & (before != previous_state)],
        "No row may follow entry to an absorbing state.",
    )
    follows &= ~ended
    touching = "Each row must start when the one before it stops."
    audit.fault("a gap in follow-up", subject[follows & (start > previous_stop)], touching)
    audit.fault("an overlap between rows", subject[follows & (start < previous_stop)], touching)
    audit.fault(
        "a row that starts in another state than the one before it ended in",
        subject[follows & (start == previous_stop) & (before != previous_state)],
        "Record the missing transition.",
    )
    # Each interval is a sighting at its stop, and a subject's first also one at its start.
    used = np.stack([first, np.ones_like(first)], axis=1)
    return Sightings(
        np.repeat(subject, 1 + first),
        np.stack([start, stop], axis=1)[used],
        np.stack([before, after], axis=1)[used],
        row_time,
        np.argsort(order)[interval_of_row],
    )


def _order_instants(
    order: np.ndarray, subject: np.ndarray, start: np.ndarray, stop: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """Rearrange `order` so that zero-length rows at one time chain from state to state."""
    lows, highs = (np.flatnonzero(edge(subject, start, stop)) for edge in (run_starts, run_ends))
    several = (highs > lows) & (start[lows] == stop[lows])
    for low, high in zip(lows[several].tolist(), (highs[several] + 1).tolist(), strict=True):
        group = order[low:high].tolist()
        if low and subject[low - 1] == subject[low]:
            state = after[order[low - 1]]
        elif surplus := Counter(before[group].tolist()) - Counter(after[group].tolist()):
            state = min(surplus)
        else:  # a round trip at entry ends where it began
            continues = high < len(order) and subject[high] == subject[low]
            state = before[order[high if continues else low]]
        # Hierholzer's walk, which finds a chain through every row if there is one.
        trail: list[int] = []
        chain: list[int] = []
        while True:
            here = after[trail[-1]] if trail else state
            if (row := next((row for row in group if before[row] == here), None)) is not None:
                group.remove(row)
                trail.append(row)
            elif trail:
                chain.append(trail.pop())
            else:
                break
        order[low:high] = chain[::-1] + group
