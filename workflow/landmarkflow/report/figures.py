"""The report's charts as SVG and PDF files."""

import json
import re
import textwrap
from collections.abc import Iterator

import pandas as pd

from landmarkflow.report.exhibit import CONFIG, Exhibit, Spec
from landmarkflow.report.results import Results
from landmarkflow.report.sections import sections

_ONE_FILE_EACH = ("target", "landmark", "subject")  # other selectors take the page's default


def draw(results: Results) -> Iterator[tuple[str, bytes]]:
    import vl_convert

    used: set[str] = set()
    for exhibit in (exhibit for exhibits in sections(results).values() for exhibit in exhibits if exhibit.spec):
        split = [name for name in exhibit.selectors if name in _ONE_FILE_EACH]
        for values, rows in exhibit.rows.groupby(split, sort=False) if split else [((), exhibit.rows)]:
            name = re.sub(
                r"[^\w.]+", "-", "-".join([exhibit.name, *(value[:60] for value in values)]), flags=re.ASCII
            ).lower()
            while name in used:
                name += "_"
            used.add(name)
            svg = vl_convert.vegalite_to_svg(
                _standalone(exhibit, _defaults(exhibit, rows, results)), allowed_base_urls=[]
            )
            for kind in results.study["report"]["figures"]:
                yield f"{name}.{kind}", svg.encode() if kind == "svg" else vl_convert.svg_to_pdf(svg)


def _defaults(exhibit: Exhibit, rows: pd.DataFrame, results: Results) -> pd.DataFrame:
    for name in exhibit.selectors:
        present = list(rows[name].unique())
        rows = rows[rows[name] == next((v for v in results.choices.get(name, ()) if v in present), present[0])]
    return rows


def _standalone(exhibit: Exhibit, rows: pd.DataFrame) -> Spec:
    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda match: str(rows.iloc[0].get(match[1], match[0])), text)

    def named(part: Spec) -> Spec:
        if exhibit.legend and part.get("field") == exhibit.legend_column:
            shown = [name for name in exhibit.legend if name in set(rows[exhibit.legend_column])]
            part = part | {"legend": {"values": shown, "symbolOpacity": 1}}
        return part | {"title": fill(part["title"])} if part.get("title") else part

    spec: Spec = {"width": 230 if exhibit.panel else 380}
    spec = spec | json.loads(json.dumps(next(iter(exhibit.specs.values()))), object_hook=named)
    if exhibit.panel:
        header = {"title": None, "labelFontWeight": "bold", "labelFontSize": 12}
        facet = {
            "field": exhibit.panel,
            "type": "nominal",
            "sort": list(rows[exhibit.panel].unique()),
            "header": header,
        }
        own_scales = ["x"] if isinstance(spec["height"], dict) else ["x", "y"]  # named rows are labelled once
        resolve = {"scale": dict.fromkeys(own_scales, "independent")}
        spec = {"facet": facet, "columns": 3, "spec": spec, "resolve": resolve}
    title = {
        "text": exhibit.title,
        "subtitle": textwrap.wrap(fill(exhibit.caption), 100),
        "anchor": "start",
        "offset": 12,
    }
    return spec | {"title": title, "config": CONFIG, "data": {"values": json.loads(rows.to_json(orient="records"))}}
