"""The `intervals` and `msdata` layouts: rows with a start and a stop."""

from collections import Counter

import numpy as np

from landmarkflow.data.codes import read_status
from landmarkflow.data.histories import Sightings, last_marked, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.study.sources import Intervals, Msdata

_SLIGHT_GAP = 0.02  # of the usual length of a row
_REPEATED = "Remove the copies, or check whether two people share the id."


def read_intervals(rows: Rows, source: Intervals) -> Sightings:
    to = rows.states(source.to, optional=True, censored=source.censored or ())
    start, stop = rows.required_time(source.start), rows.required_time(source.stop)
    order = np.lexsort((stop, start, rows.subject))  # stable, so without `from` ties keep the file's order
    named = to >= 0
    if source.initial and source.source in rows.table and source.source not in rows.times:
        raise rows.table.error(
            f"`initial` stands in for a column '{source.source}', and there is one. Remove `initial`."
        )
    origin = _origins(rows, source.initial, order, to) if source.initial else rows.states(source.source)
    after = np.where(named, to, origin)
    if source.censored is None:
        rows.refuse_zero_for_censoring(source.to, order, origin[order], after[order])
    all_move = named.all() and not source.initial and (origin != to).all()
    if all_move and "status" in rows.table and (rows.table.parse("status")[0] == 0).any():
        raise rows.table.error("every row has a transition, though some have `status` 0. Use `layout: msdata`.")
    # If nothing else says "no transition", a subject's last row says it by repeating the state.
    closing = order[run_ends(rows.subject[order])] if named.all() else []
    rows.note_self_moves(origin[np.setdiff1d(np.flatnonzero(to == origin), closing)])
    return _chain(rows, rows.subject, start, stop, origin, after, np.arange(len(to)))


def _origins(rows: Rows, initial: str, order: np.ndarray, to: np.ndarray) -> np.ndarray:
    """Each row starts in the state that the subject's earlier rows led to."""
    first = run_starts(rows.subject[order])
    arrived = np.where(first, rows.graph.states.index(initial), np.roll(to[order], 1))
    return arrived[last_marked(arrived >= 0)][np.argsort(order)]


def read_msdata(rows: Rows, source: Msdata) -> Sightings:
    origin, to = rows.states(source.source), rows.states(source.to)
    status = read_status(rows.table, source.status, source.event, source.censored)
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
    rows.note_self_moves(origin[happened & (origin == to)])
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
        subject[ended & ((before != previous_state) | (start > previous_stop))],
        "No row may follow entry to an absorbing state.",
    )
    follows &= ~ended
    overlaps, returns = follows & (start < previous_stop), follows & (start > previous_stop)
    audit.fault("an overlap between rows", subject[overlaps], "No row may start before the one before it stops.")
    if returns.any():
        _audit_gaps(rows, subject[returns], (start - previous_stop)[returns], follows.sum(), np.median(stop - start))
        _refuse_impossible_returns(rows, subject[returns], previous_state[returns], before[returns])
    audit.fault(
        "a row that starts in another state than the one before it ended in",
        subject[follows & (start == previous_stop) & (before != previous_state)],
        "Record the missing transition.",
    )
    # Each interval is a sighting at its stop, and the first of a span of observation also one at its start.
    opens = first | returns
    used = np.stack([opens, np.ones_like(opens)], axis=1)
    return Sightings(
        np.repeat(subject, 1 + opens),
        np.stack([start, stop], axis=1)[used],
        np.stack([before, after], axis=1)[used],
        row_time,
        np.argsort(order)[interval_of_row],
        returns=np.stack([returns, np.zeros_like(returns)], axis=1)[used],
    )


def _audit_gaps(rows: Rows, subject: np.ndarray, length: np.ndarray, joins: int, usual_row: float) -> None:
    """Gaps after most rows would censor nearly everyone at their first transition."""
    slight = np.isclose(length, 1) | (length < _SLIGHT_GAP * usual_row)
    if slight.sum() > max(joins / 2, 2):
        usual = np.median(length[slight])
        rows.audit.fault(
            f"a slight gap ({usual:.3g}) after most rows, as when both end days count or times are rounded,",
            subject[slight],
            "Make each row start when the one before it stops.",
        )
    rows.audit.note(
        len(np.unique(subject)),
        "Subjects with a gap in observation (they are not at risk during it, and for the direct route and the scores "
        "their follow-up from a landmark ends at it)",
        weakens=True,
    )


def _refuse_impossible_returns(rows: Rows, subject: np.ndarray, left: np.ndarray, back: np.ndarray) -> None:
    graph = rows.graph
    for a, b in np.unique([left, back], axis=1).T.tolist():
        if a != b and b not in graph.reachable(a):
            fault = f"a return in {graph.states[b]} after a gap in {graph.states[a]}, from which no route leads there,"
            rows.audit.fault(fault, subject[(left == a) & (back == b)], "Correct the rows, or add it to `states`.")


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
