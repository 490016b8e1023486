"""The look of every chart, and the pieces of Vega-Lite that they are made of."""

from typing import Any

Spec = dict[str, Any]

INK, FAINT = "#22272e", "#8a919a"
_TEXT = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "labelColor": INK, "titleColor": INK}
CONFIG: Spec = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "axis": _TEXT | {"gridColor": "#eceef1", "domainColor": FAINT, "tickColor": FAINT, "labelLimit": 320},
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 8, "labelOverlap": "greedy", "titlePadding": 7},
    "axisYDiscrete": {"ticks": False, "domain": False, "labelPadding": 8},
    "axisXDiscrete": {"labelAngle": 0, "labelOverlap": "greedy", "labelSeparation": 6},
    "legend": _TEXT | {"orient": "top", "title": None, "labelLimit": 300, "symbolOpacity": 1, "columnPadding": 16},
    "header": {"labelFontSize": 13, "labelFontWeight": "bold", "labelAnchor": "start", "labelPadding": 5},
    "facet": {"spacing": 26},
    "title": {"anchor": "start", "offset": 14, "fontSize": 15, "subtitleFontSize": 11, "subtitlePadding": 6},
    "point": {"size": 55, "opacity": 1, "strokeWidth": 1.6},
    "line": {"strokeWidth": 2},
    "rule": {"strokeWidth": 1.5},
    "text": {"fontSize": 12, "color": INK},
}
FREE: Spec = {"zero": False, "padding": 8}
LOG: Spec = {"type": "log", "padding": 8, "nice": False}
UNSEEN: Spec = {"opacity": 0, "tooltip": False}  # a mark that only stretches a scale
UPPER: Spec = {"field": "upper"}
BY_ROW: Spec = {"step": 22}  # a chart's height


def number(column: str, title: str | None = None, **options: Any) -> Spec:
    return {"field": column, "type": "quantitative", "title": title, **options}


def category(column: str, title: str | None = None, **options: Any) -> Spec:
    """In the order of the data."""
    return {"field": column, "type": "nominal", "title": title, "sort": None, **options}


def colour(column: str, colours: dict[str, str], legend: bool = True) -> Spec:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return category(column, scale=scale) | ({} if legend else {"legend": None})


def layer(mark: str, where: str = "", /, style: Spec | None = None, **encoding: Any) -> Spec:
    """`where` is a Vega expression. It never holds a user's text."""
    spec: Spec = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    return spec | ({"transform": [{"filter": where}]} if where else {})


def points(where: str = "true", hollow: str = "datum.weak", /, **encoding: Any) -> list[Spec]:
    """Hollow where support is weak."""
    ink = {} if "color" in encoding else {"color": INK}
    return [
        layer("point", f"({where}) && {hollow}", ink | {"filled": False, "fill": "white"}, **encoding),
        layer("point", f"({where}) && !({hollow})", ink | {"filled": True}, **encoding),
    ]


def guide(**encoding: Any) -> Spec:
    """A dashed line for comparison, drawn once."""
    style = {"color": FAINT, "strokeDash": [4, 3], "strokeWidth": 1, "tooltip": False}
    return layer("rule", style=style, **encoding) | {"transform": [{"sample": 1}]}


def chart(*layers: Spec, height: int | Spec = 220, **options: Any) -> Spec:
    return {"layer": list(layers), "height": height, **options}


def forest(row: str, estimate: str, title: str | None, scale: Spec, null: float | None = None, **more: Any) -> Spec:
    """Estimates with their intervals, one to a row."""
    return chart(
        *([] if null is None else [guide(x={"datum": null})]),
        layer("rule", "isValid(datum.lower)", y=category(row), x=number("lower", title, scale=scale), x2=UPPER, **more),
        *points(y=category(row), x=number(estimate, title, scale=scale), **more),
        height=BY_ROW,
    )


def over(x: Spec, estimate: str, title: str | None, scale: Spec, **more: Any) -> list[Spec]:
    """The same, side by side along x."""
    return [
        layer("rule", "isValid(datum.lower)", x=x, y=number("lower", title, scale=scale), y2=UPPER, **more),
        *points(x=x, y=number(estimate, title, scale=scale), **more),
    ]


def ratio_curve(x_title: str, y_title: str) -> Spec:
    x, shade = number("value", x_title, scale={"zero": False, "nice": False}), {"opacity": 0.15, "color": INK}
    return chart(
        guide(y={"datum": 1}),
        layer("area", "isValid(datum.lower)", shade, x=x, y=number("lower", y_title, scale=LOG), y2=UPPER),
        layer("line", style={"color": INK}, x=x, y=number("ratio", y_title, scale=LOG)),
        height=190,
    )


def same_extent(title: str | None, scale: Spec) -> Spec:
    """Gives panels one scale, from their rows' `low` and `high`."""
    return layer("rule", style=UNSEEN, y=number("low", title, scale=scale), y2={"field": "high"})


def fixed(*layers: Spec, width: float, height: float) -> Spec:
    """A drawing whose x and y are pixels."""
    return chart(*layers, height=round(height), width=round(width))


def pixels(x: str = "x", y: str = "y") -> Spec:
    return {"x": number(x, scale=None, axis=None), "y": number(y, scale=None, axis=None)}
