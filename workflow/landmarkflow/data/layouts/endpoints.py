"""The `endpoints` layout: one row per subject and endpoint, as in CDISC's ADTTE."""

import numpy as np
import pandas as pd

from landmarkflow.data.codes import BLANK, match_states, read_status
from landmarkflow.data.histories import Sightings
from landmarkflow.data.layouts.entries import Entries, follow, refuse_halves
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.errors import first_few, suggestion
from landmarkflow.study.names import find_level, value_key
from landmarkflow.study.sources import Endpoints


def read_endpoints(rows: Rows, source: Endpoints) -> Sightings:
    table, audit = rows.table, rows.audit
    state = _states(rows, source)
    used = state >= 0
    status = np.full(len(table), np.nan)
    chosen = table.part(used, {name: name for name in (source.id, source.status)})
    status[used] = read_status(chosen, source.status, source.event, source.censored)
    refuse_halves(rows, source.time, source.status, status, used)
    time = rows.times[source.time]
    if (undated := used & np.isnan(time)).any():
        raise table.cell_error(source.time, undated, "Every endpoint needs a time: of its event, or of its last check.")

    written, names = pd.factorize(table.text(source.endpoint)[used])
    endpoint, keys = pd.factorize(names.map(value_key))
    for place in range(len(keys)):
        name = names[np.argmax(endpoint == place)]
        count = np.bincount(rows.subject[used][endpoint[written] == place], minlength=len(audit.ids))
        audit.fault(f"no row for the endpoint {name}", np.flatnonzero(count == 0), "Add one, or remove the subject.")
        advice = "Keep one, such as one evaluator's. For recurrent events, use `layout: events`."
        audit.fault(f"several rows for the endpoint {name}", np.flatnonzero(count > 1), advice)
    audit.raise_any()

    entries, end = Entries.empty(rows), np.full(len(audit.ids), -np.inf)
    entries.record(state[used], rows.subject[used], time[used], status[used])
    np.maximum.at(end, rows.subject[used], time[used])
    return follow(rows, source, entries, end)


def _states(rows: Rows, source: Endpoints) -> np.ndarray:
    """The state that each row's event enters. An endpoint that the study does not use has none."""
    table, graph = rows.table, rows.graph
    state = match_states(table, source.endpoint, graph, source.codes)
    if (state == BLANK).any():
        raise table.cell_error(source.endpoint, state == BLANK, "Every row needs an endpoint.")
    others = tuple(table.text(source.endpoint)[state < 0].unique())
    written = (*table.text(source.endpoint).unique(), *table.labels(source.endpoint).values())
    for code in source.codes:
        if others and not any(find_level(code, (value,)) is not None for value in written):
            raise table.error(f"column '{source.endpoint}' never holds '{code}'. {suggestion(code, others)}")
    unserved = {to for _, to in graph.edges} - set(np.unique(state)) - {graph.states.index(source.initial)}
    if others and unserved:
        raise table.error(
            f"no endpoint is declared for {first_few(graph.states[to] for to in sorted(unserved))}. Under `codes:`, "
            f"say which of {first_few(others, 20)} in column '{source.endpoint}' it is."
        )
    rows.audit.note(
        np.count_nonzero(state < 0), f"Rows of endpoints that are not in `codes` ({first_few(others)}), left out"
    )
    return state
