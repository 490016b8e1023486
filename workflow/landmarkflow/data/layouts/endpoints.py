"""The `endpoints` layout: one row per subject and endpoint, as in CDISC's ADTTE."""

import numpy as np
import pandas as pd

from landmarkflow.data.codes import BLANK, match_states, read_status
from landmarkflow.data.histories import Sightings
from landmarkflow.data.layouts.entries import Entries, follow, refuse_halves
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.table import Table
from landmarkflow.errors import first_few, suggestion
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.names import find_level, value_key
from landmarkflow.study.sources import Endpoints


def read_endpoints(rows: Rows, source: Endpoints) -> Sightings:
    table, audit = rows.table, rows.audit
    state = rows.states(source.endpoint)
    status = read_status(table, source.status, source.event, source.censored)
    refuse_halves(rows, source.time, source.status, status)
    time = rows.times[source.time]
    if (undated := np.isnan(time)).any():
        raise table.cell_error(source.time, undated, "Every endpoint needs a time: of its event, or of its last check.")

    written, names = pd.factorize(table.text(source.endpoint))
    endpoint, keys = pd.factorize(names.map(value_key))
    for place in range(len(keys)):
        name = names[np.argmax(endpoint == place)]
        count = np.bincount(rows.subject[endpoint[written] == place], minlength=len(audit.ids))
        audit.fault(f"no row for the endpoint {name}", np.flatnonzero(count == 0), "Add one, or remove the subject.")
        advice = "Keep one, such as one evaluator's. For recurrent events, use `layout: events`."
        audit.fault(f"several rows for the endpoint {name}", np.flatnonzero(count > 1), advice)
    audit.raise_any()

    entries, end = Entries.empty(rows), np.full(len(audit.ids), -np.inf)
    entries.record(state, rows.subject, time, status)
    np.maximum.at(end, rows.subject, time)
    return follow(rows, source, entries, end)


def declared_endpoints(table: Table, source: Endpoints, graph: StateGraph) -> tuple[Table, dict[str, bool]]:
    """The rows that the study uses, since the others may have any times or origins; and a note on those."""
    state = match_states(table, source.endpoint, graph, source.codes)
    if (state == BLANK).any():
        raise table.cell_error(source.endpoint, state == BLANK, "Every row needs an endpoint.")
    others = tuple(table.text(source.endpoint)[state < 0].unique())
    written = (*table.text(source.endpoint).unique(), *table.labels(source.endpoint).values())
    for code in source.codes:
        if not any(find_level(code, (value,)) is not None for value in written):
            raise table.error(f"column '{source.endpoint}' never holds '{code}'. {suggestion(code, written)}")
    unserved = {to for _, to in graph.edges} - set(np.unique(state)) - {graph.states.index(source.initial)}
    if others and unserved:
        raise table.error(
            f"no endpoint is declared for {first_few(graph.states[to] for to in sorted(unserved))}. Under `codes:`, "
            f"say which of {first_few(others, 20)} in column '{source.endpoint}' it is."
        )
    if not others:
        return table, {}
    used = table.part(state >= 0)
    if (lacking := ~table.ids.isin(used.ids)).any():
        raise table.error(
            f"subject {first_few(table.ids[lacking])} has none of the endpoints. Add them, or remove the subject."
        )
    note = f"Rows of endpoints that are not in `codes` ({first_few(others)}), left out: {len(table) - len(used):,}."
    return used, {note: False}
