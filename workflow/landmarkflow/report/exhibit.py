"""One figure or table of the report. The page and the figure files both draw from this definition."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from landmarkflow.report.charts import Spec
from landmarkflow.report.results import as_text

CELL = ["target", "landmark", "origin", "horizon"]
# Captions say what is predicted, for whom, and on which people it is judged.
FROM = "Predicting {event}, from {start} at landmark {landmark}"
IN_CELL = FROM + ", horizon {horizon}"
JUDGED = IN_CELL + "; judged on {judged}"
FITTED = "fitted to the whole study cohort"


@dataclass(frozen=True)
class Value:
    """A table's column of estimates, as in 0.45 (0.28 to 0.73). A narrow interval gets more decimals."""

    estimate: str
    lower: str = "lower"
    upper: str = "upper"
    decimals: int = 3


Columns = Mapping[str, str | Value]  # by heading


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    caption: str  # here and in axis titles, {column} stands for its value in the selection
    table: str  # the result table behind it
    data: pd.DataFrame
    selectors: list[str]  # columns that rows are filtered on, in order
    columns: Columns  # what its table and its tooltips show
    chart: Spec | dict[str, Spec] | None = None  # one panel; by time axis where there is a choice
    panel: str | None = None  # the column that has a panel for each value
    across: str | None = None  # the table repeats its last column for each value of this one
    half: bool = False  # it needs only half the page's width
    most_columns: int = 6  # of panels

    @cached_property
    def specs(self) -> dict[str, Spec]:
        """Vega-Lite but for the data, the panels' order and the width."""
        if self.chart is None:
            return {}
        variants = {"": self.chart} if "layer" in self.chart else self.chart
        return {name: self._in_panels(spec) if self.panel else spec for name, spec in variants.items()}

    def _in_panels(self, spec: Spec) -> Spec:
        own_scales = ["x"] if isinstance(spec["height"], dict) else ["x", "y"]  # named rows are labelled once
        facet = {"field": self.panel, "type": "nominal", "title": None}
        resolve = {"scale": dict.fromkeys([*own_scales, "xOffset"], "independent")}
        return {"facet": facet, "spec": spec, "resolve": resolve, "align": "all"}

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Only the columns in use, with selectors and panels as text."""
        named = [*self.selectors, *filter(None, [self.panel, self.across])]
        used = {*named, "weak", *re.findall(r"\w+", f"{self.chart} {list(self.columns.values())}")}
        rows = self.data[[name for name in self.data if name in used or f"{{{name}}}" in self.caption]]
        return rows.assign(**{name: as_text(rows[name]) for name in named if pd.api.types.is_numeric_dtype(rows[name])})
