"""The report as one HTML file that works offline."""

import base64
import gzip
import json
from dataclasses import asdict
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.report.cautions import Caution
from landmarkflow.report.charts import CONFIG
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.findings import Answer, who
from landmarkflow.report.methods import methods_paragraphs
from landmarkflow.report.results import Results, texts
from landmarkflow.report.sections import sections

_FOLDER = Path(__file__).parent
_SHOWN = ("title", "caption", "selectors", "specs", "panel", "across", "most_columns")
_MOST_ROWS = 250_000  # more would not fit, so are not worth packing
_DATA_BUDGET = 3_500_000  # characters; with the scripts, the page stays under 5 MB


def chart_scripts() -> str:
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub omits the default
    return bundle.replace("</script", "<\\/script")


def _column(values: pd.Series) -> Any:
    """A number keeps five significant digits if it is small, and else four decimals."""
    if not pd.api.types.is_numeric_dtype(values := values.infer_objects()):
        codes, levels = pd.factorize(values)
        return {"codes": codes.tolist(), "levels": levels.tolist()}
    numbers = values.to_numpy(float)
    scale = 10.0 ** np.clip(4 - np.floor(np.log10(np.abs(numbers) + 1e-300)), 4, 12)
    return [value if isfinite(value) else None for value in (np.round(numbers * scale) / scale).tolist()]


def _packed(exhibit: Exhibit) -> str:
    """Compressed and in base 64, which also keeps users' text from being read as markup."""
    content = {key: getattr(exhibit, key) for key in _SHOWN}
    content["columns"] = [
        {"heading": heading} | ({"field": column} if isinstance(column, str) else asdict(column))
        for heading, column in exhibit.columns.items()
    ]
    content["data"] = [[name, _column(values)] for name, values in exhibit.rows.items()]
    return base64.b64encode(gzip.compress(json.dumps(content, separators=(",", ":")).encode(), 5, mtime=0)).decode()


def _template_source(*names: str) -> str:
    return "\n".join((_FOLDER / name).read_text("utf-8") for name in names)


def render(
    results: Results, answers: list[Answer], cautions: list[Caution], provenance: dict[str, Any], scripts: str
) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    parts = sections(results)
    exhibits = [exhibit for section in parts.values() for exhibit in section]
    packed = {exhibit.name: _packed(exhibit) for exhibit in exhibits if len(exhibit.data) <= _MOST_ROWS}
    places = {"notes", *(exhibit.name for exhibit in exhibits)}
    while sum(map(len, packed.values())) > _DATA_BUDGET:  # the largest give way to the name of their table
        del packed[max(packed, key=lambda name: len(packed[name]))]
    choices = results.choices
    ordered = choices | {
        "landmark": texts(results.study["landmarks"]),
        "origin": [*(state for state in results.graph.states if state in choices["origin"]), "all"],
    }
    environment = Environment(
        loader=FileSystemLoader(_FOLDER), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    outcomes = [[target, origin, names] for target, by in results.outcomes.items() for origin, names in by.items()]
    defaults = {name: next(iter(values), "") for name, values in choices.items()}
    return environment.get_template("page.html").render(
        title=results.study["title"] or "Landmark study",
        who=who(results),
        answers=answers,
        cautions=cautions,
        places=places,
        external=bool(results.study["validation"]["external"]),
        colours=results.model_colours,
        notes=results["data_notes"]["note"].tolist(),
        sections=parts,
        packed=packed,
        methods=methods_paragraphs(results, provenance["versions"]["landmarkflow"]),
        provenance=provenance,
        study=json.dumps(provenance["study"], indent=2, ensure_ascii=False),
        settings={
            "config": CONFIG,
            "choices": list(ordered.items()),
            "defaults": defaults,
            "outcomes": outcomes,
            "model": answers[0].model,
            "unit": results.unit,
        },
        scripts=scripts,
        style=_template_source("page.css"),
        behaviour=_template_source("tables.js", "charts.js", "page.js"),
    )
