"""Reading a history table in its declared layout, and noticing when it fits another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from landmarkflow.data.histories import Sightings
from landmarkflow.data.layouts.endpoints import read_endpoints
from landmarkflow.data.layouts.events import read_events
from landmarkflow.data.layouts.intervals import read_intervals, read_msdata
from landmarkflow.data.layouts.rows import Rows
from landmarkflow.data.layouts.visits import read_visits
from landmarkflow.data.layouts.wide import read_wide
from landmarkflow.data.table import Table
from landmarkflow.errors import UserError
from landmarkflow.study.sources import Histories, Intervals

READERS: dict[str, Callable[[Rows, Any], Sightings]] = {
    "events": read_events,
    "intervals": read_intervals,
    "msdata": read_msdata,
    "wide": read_wide,
    "endpoints": read_endpoints,
    "visits": read_visits,
}
_TELLTALE_COLUMNS = (  # the first that fits counts
    (["msdata"], "Tstart Tstop from to status"),
    (["endpoints"], "PARAMCD AVAL CNSR"),
    (["endpoints"], "endpoint time status"),
    (["endpoints"], "etype time status"),
    (["intervals"], "start stop"),
    (["intervals"], "tstart tstop"),
    (["events", "visits"], "time state"),
)


@contextmanager
def suggesting_a_layout(table: Table, source: Histories) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(*error.args, *_advice(table, source)) from None


def _advice(table: Table, source: Histories) -> Iterator[str]:
    fitting = ((layouts, names) for layouts, names in _TELLTALE_COLUMNS if all(name in table for name in names.split()))
    layouts, names = next(fitting, ([], ""))
    lacking = not all(name in table for name in (*source.time_columns, *source.state_columns))
    if layouts and source.layout not in layouts and (lacking or layouts[0] in ("msdata", "endpoints")):
        yield f"{source.path}: its columns {', '.join(names.split())} fit `layout: {'` or `'.join(layouts)}`."
    elif isinstance(source, Intervals) and source.source not in table and not source.initial:
        yield f"{source.path}: if no column says what state a row starts in, give everyone's first as `initial:`."
    elif (
        source.layout not in ("wide", "msdata", "intervals")
        and len(table) > 1
        and source.id in table
        and table.text(source.id).is_unique
    ):
        yield f"{source.path}: it has one row per subject, which fits `layout: wide`."
