"""One figure or table of the report. The page and the figure files both draw from this definition."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from landmarkflow.report.results import texts

Spec = dict[str, Any]  # Vega-Lite, without data

CONFIG: Spec = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "gridColor": "#eeeeee",
        "labelLimit": 170,
    },
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 6},
    "legend": {"orient": "bottom", "title": None},
    "point": {"filled": True, "size": 55, "opacity": 1},
    "mark": {"tooltip": True},
}


@dataclass(frozen=True)
class Exhibit:
    name: str
    title: str
    caption: str  # here and in axis titles, {column} stands for its value in the selection
    table: str  # the result table behind it
    data: pd.DataFrame
    selectors: list[str]  # columns that rows are filtered on, in order
    columns: list[str]  # what its table shows
    spec: Spec | dict[str, Spec] | None = None  # of one panel; by time axis where there is a choice
    panel: str | None = None  # the column that has a panel for each value
    legend: dict[str, str] = field(default_factory=dict)  # colours of the values in `legend_column`
    legend_column: str = ""

    @property
    def specs(self) -> dict[str, Spec]:
        if self.spec is None:
            return {}
        return self.spec if "elapsed" in self.spec else {"": self.spec}

    @property
    def rows(self) -> pd.DataFrame:
        """Only the columns in use, with selectors and panels as text."""
        specs = str(self.spec)
        named = [*self.selectors, *filter(None, [self.panel])]
        rows = self.data[
            [
                c
                for c in self.data
                if c in (*named, *self.columns)
                or f"'{c}'" in specs
                or f"datum.{c}" in specs
                or f"{{{c}}}" in self.caption + specs
            ]
        ]
        numeric = [name for name in named if pd.api.types.is_numeric_dtype(rows[name])]
        return rows.assign(**{name: as_text(rows[name]) for name in numeric})


def as_text(numbers: pd.Series) -> pd.Series:
    distinct = numbers.dropna().unique()
    return numbers.map(dict(zip(distinct, texts(distinct), strict=True))).astype("str")


def number(column: str, title: str | None = None, **options: Any) -> Spec:
    return {"field": column, "type": "quantitative", "title": title, **options}


def category(column: str, title: str | None = None, **options: Any) -> Spec:
    """In the order of the data."""
    return {"field": column, "type": "nominal", "title": title, "sort": None, **options}


def colour(column: str, colours: dict[str, str]) -> Spec:
    return category(column, scale={"domain": list(colours), "range": list(colours.values())})


def layer(mark: str, where: str = "", /, style: Spec | None = None, **encoding: Any) -> Spec:
    """`where` is a Vega expression. It never holds a user's text."""
    return {"mark": {"type": mark, **(style or {})}, "encoding": encoding} | (
        {"transform": [{"filter": where}]} if where else {}
    )


def guide(**encoding: Any) -> Spec:
    """A dashed line for comparison, drawn once."""
    return {"data": {"values": [{}]}} | layer(
        "rule", style={"color": "#888888", "strokeDash": [4, 3], "tooltip": None}, **encoding
    )


def chart(*layers: Spec, height: int | Spec = 190, **options: Any) -> Spec:
    return {"layer": list(layers), "height": height, **options}
