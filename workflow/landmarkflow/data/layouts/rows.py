"""What every layout's reader is given, and the checks that several share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.clock import Clock
from landmarkflow.data.codes import read_states
from landmarkflow.data.histories import Audit, run_ends
from landmarkflow.data.table import Table
from landmarkflow.errors import first_few
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.names import value_key


@dataclass(frozen=True)
class Rows:
    table: Table
    subject: np.ndarray  # (row,)
    times: dict[str, np.ndarray]  # by column; in the study's unit, free of floating-point noise
    graph: StateGraph
    codes: Mapping[str, str]
    audit: Audit
    clock: Clock

    def required_time(self, column: str) -> np.ndarray:
        if (absent := np.isnan(self.times[column])).any():
            raise self.table.cell_error(column, absent, "Every row needs this time.")
        return self.times[column]

    def states(self, column: str, optional: bool = False, censored: Sequence[str] | None = None) -> np.ndarray:
        return read_states(self.table, column, self.graph, self.codes, optional, censored)

    def refuse_zero_for_censoring(self, column: str, order: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
        """If 0 is a state's code that ends more histories than censoring does. States are by row in `order`."""
        closing = run_ends(self.subject[order]) & np.isin(after, self.graph.transient)
        codes, values = self.table.categories(column)
        zero = np.array([*(value_key(value) == "0" for value in values), False])[codes[order]]
        entering, staying = closing & zero & (before != after), closing & ~zero & (before == after)
        if entering.sum() > staying.sum():
            raise self.table.error(
                f"0 in column '{column}' could mean {self.graph.states[after[entering][0]]} or censoring, since "
                "follow-up mostly ends with it. Say `censored: 0`, or `censored: []` if it is that state."
            )

    def note_self_moves(self, states: np.ndarray) -> None:
        moves = first_few(f"{self.graph.states[state]}->{self.graph.states[state]}" for state in np.unique(states))
        self.audit.note(len(states), f"Moves from a state to itself ({moves}), read as staying there")
