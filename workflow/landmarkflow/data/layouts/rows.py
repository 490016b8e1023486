"""What every layout's reader is given."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.data.histories import Audit
from landmarkflow.data.table import Table
from landmarkflow.data.times import Calendar
from landmarkflow.study.graph import StateGraph


@dataclass(frozen=True)
class Rows:
    table: Table
    subject: np.ndarray  # (row,)
    times: dict[str, np.ndarray]  # by column; in the study's unit, free of floating-point noise
    graph: StateGraph
    audit: Audit
    calendar: Calendar | None

    def required_time(self, column: str) -> np.ndarray:
        if (absent := np.isnan(self.times[column])).any():
            raise self.table.cell_error(column, absent, "Every row needs this time.")
        return self.times[column]
