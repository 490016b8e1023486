"""The report's charts as files."""

import json
import re
import textwrap
from collections.abc import Iterator
from itertools import count

import pandas as pd

from landmarkflow.report.charts import CONFIG, Spec
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.results import Results, texts
from landmarkflow.report.sections import sections

_PNG_SCALE = 3


def draw(results: Results) -> Iterator[tuple[str, bytes]]:
    import vl_convert

    used: set[str] = set()
    for exhibit in (exhibit for exhibits in sections(results).values() for exhibit in exhibits if exhibit.chart):
        for values, rows in _selections(exhibit.rows, exhibit.selectors, results):
            stem = re.sub(r"[^\w.]+", "-", "-".join([exhibit.name, *(v[:40] for v in values)]), flags=re.ASCII).lower()
            used.add(name := next(name for extra in count() if (name := stem + "_" * extra) not in used))
            svg = vl_convert.vegalite_to_svg(_standalone(exhibit, rows), allowed_base_urls=[])
            for kind in results.study["report"]["figures"]["formats"]:
                if kind == "svg":
                    yield f"{name}.svg", svg.encode()
                else:
                    yield (
                        f"{name}.{kind}",
                        vl_convert.svg_to_pdf(svg) if kind == "pdf" else vl_convert.svg_to_png(svg, _PNG_SCALE),
                    )


def _selections(rows: pd.DataFrame, selectors: list[str], results: Results) -> Iterator[tuple[list[str], pd.DataFrame]]:
    """A file for each target, landmark and subject, and each value asked for. Otherwise the page's default holds."""
    if not selectors:
        yield [], rows
        return
    name, present = selectors[0], list(rows[selectors[0]].dropna().unique())
    asked = results.study["report"]["figures"].get(f"{name}s", [])
    named = present if name in ("target", "landmark", "subject") else texts(asked) if name == "horizon" else asked
    usual = results.choices.get(name, [])
    if name == "outcome":
        usual = results.outcomes[rows["target"].iloc[0]][rows["origin"].iloc[0]]
    for value in named or [next(value for value in [*usual, *present] if value in present)]:
        if value in present:
            for later, chosen in _selections(rows[rows[name] == value], selectors[1:], results):
                yield [value, *later] if named else later, chosen


def _standalone(exhibit: Exhibit, rows: pd.DataFrame) -> Spec:
    """As charts.js makes it for saving."""

    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda match: str(rows.iloc[0].get(match[1], match[0])), text)

    def completed(part: Spec) -> Spec:
        if part.get("type") in ("nominal", "ordinal") and "domain" in part.get("scale", {}) and "legend" not in part:
            part["legend"] = {"values": [name for name in part["scale"]["domain"] if name in set(rows[part["field"]])]}
        for channel in (part[key] for key in ("x", "y", "xOffset") if isinstance(part.get(key), dict)):
            if channel.get("type") == "nominal":
                channel["scale"] = channel.get("scale", {}) | {"domain": list(rows[channel["field"]].dropna().unique())}
        return part | {"title": fill(part["title"])} if part.get("title") else part

    spec = json.loads(json.dumps(next(iter(exhibit.specs.values()))), object_hook=completed)
    spec.get("spec", spec).setdefault("width", 220 if exhibit.panel else 400)
    if exhibit.panel:
        spec["facet"]["sort"], spec["columns"] = list(rows[exhibit.panel].unique()), min(exhibit.most_columns, 3)
    hollow = " Hollow points have weak support." if "weak" in rows and rows["weak"].notna().any() else ""
    title = {"text": exhibit.title, "subtitle": textwrap.wrap(fill(exhibit.caption) + hollow, 110)}
    data = {"name": "rows", "values": json.loads(rows.to_json(orient="records"))}
    return spec | {"title": title, "config": CONFIG, "data": data}
