"""The `visits` layout: states seen only at visits. A change is dated at the visit that saw it."""

import numpy as np

from landmarkflow.data.histories import Sightings, run_ends, run_starts
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.times import NOISE, merge_close
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Visits
from landmarkflow.study.targets import FIRST_EXIT, OCCUPATION, TRAVERSAL


def read_visits(rows: Rows, source: Visits) -> Sightings:
    graph, audit = rows.graph, rows.audit
    row_time = rows.required_time(source.time)
    row_state = rows.table.states(source.state, graph, source.codes, optional=True)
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

    first, last = run_starts(subject), run_ends(subject)
    previous_time, previous_state = np.roll(time, 1), np.roll(state, 1)
    overdue = ~first & (time - previous_time > source.max_gap + NOISE * np.abs(time).max())
    audit.note(
        np.count_nonzero(overdue & ~absorbed),
        "Gaps between visits longer than max_gap (survival through them counts while a death in them is "
        "censored, which understates mortality; a longer max_gap avoids that)",
        weakens=True,
    )
    # Someone absorbed too long after their last visit becomes a person last seen at that visit.
    final = np.flatnonzero(absorbed & run_starts(subject, state) & (state == state[last][subject]))
    late = np.isin(subject, subject[final[overdue[final] & ~absorbed[final - 1]]]) & absorbed
    audit.note(len(np.unique(subject[late])), "Absorptions censored for coming over max_gap after the last visit")
    last_known = np.full(len(audit.ids), np.nan)
    if source.end:
        np.fmax.at(last_known, rows.subject, rows.times[source.end])
        audit.fault(
            "an event after the end of follow-up",
            subject[~absorbed & (time > last_known[subject])],
            f"No visit may come after '{source.end}'.",
        )
        last_known[subject[absorbed]] = np.nan  # their absorption shows that they were followed to it
    changed = ~first & ~late & (state != previous_state)
    changes = np.stack([subject[changed], previous_state[changed], state[changed]])

    pieces = [(subject[~late], time[~late], state[~late], np.zeros(np.count_nonzero(~late)))]
    still = np.flatnonzero(~late)[run_ends(subject[~late])]
    still = still[~absorbed[still]]
    end = np.fmin(time[still] + source.max_gap, last_known[subject[still]])
    pieces.append((subject[still], end, state[still], np.ones(len(still))))
    if source.between_visits == "shortest_route":
        for a, b in np.unique(changes[1:], axis=1).T.tolist():
            chosen = np.flatnonzero(changed & (previous_state == a) & (state == b))
            routes = graph.shortest_routes(a, b)
            if len(routes) > 1:
                audit.fault(
                    f"a change from {graph.states[a]} to {graph.states[b]}, which has several shortest routes,",
                    subject[chosen],
                    "Declare it as a transition, or remove a route from `states`.",
                )
            for steps_before, via in enumerate(reversed(routes[0][:-1] if routes else ()), 1):
                # A death on the day of a visit comes after what that visit saw.
                rank = np.where(previous_time[chosen] == time[chosen], 0.5, 0) - steps_before / 1000
                pieces.append((subject[chosen], time[chosen], np.full(len(chosen), via), rank))
    subject, time, state, rank = (np.concatenate(column) for column in zip(*pieces, strict=True))
    rank = np.where(np.isin(state, graph.absorbing), 1, rank)
    time = merge_close(time)
    order = np.lexsort((rank, time, subject))
    return Sightings(subject[order], time[order], state[order], row_time, row_absorbed.astype(int), changes)


def count_ambiguous(changes: np.ndarray, graph: StateGraph, target: str) -> int:
    """How many histories have a change between visits whose unseen route could alter the target."""
    unclear = np.zeros((len(graph.states),) * 2, bool)
    for a, b in np.unique(changes[1:], axis=1).T.tolist():
        # Routes that neither return to where they began nor go on past where they end.
        between = tuple((u, v) for u, v in graph.edges if v != a and u != b)
        routes = StateGraph(graph.states, between)
        used = [(u, v) for u, v in between if u in routes.reachable(a) and b in routes.reachable(v)]
        if target == OCCUPATION:
            unclear[a, b] = used != [(a, b)]
        elif target == FIRST_EXIT:
            unclear[a, b] = sum(u == a for u, _ in used) > 1
        else:
            edge = graph.edges[graph.edge_named(target.removeprefix(TRAVERSAL))]
            without = StateGraph(graph.states, tuple(other for other in used if other != edge))
            unclear[a, b] = edge in used and b in without.reachable(a)
    return len(np.unique(changes[0, unclear[changes[1], changes[2]]]))
