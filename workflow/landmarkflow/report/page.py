"""The report as one HTML file that works offline."""

import base64
import gzip
import json
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.report import findings
from landmarkflow.report.cautions import cautions
from landmarkflow.report.exhibit import CONFIG, Exhibit
from landmarkflow.report.methods import methods_paragraph
from landmarkflow.report.results import Results, texts
from landmarkflow.report.sections import sections

_FOLDER = Path(__file__).parent
_DATA_BUDGET = 3_600_000  # characters; with the scripts, the page stays under 5 MB


def chart_scripts() -> str:
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub omits the default
    return bundle.replace("</script", "<\\/script")


def _column(values: pd.Series) -> Any:
    if not pd.api.types.is_numeric_dtype(values):
        codes, levels = pd.factorize(values)
        return {"codes": codes.tolist(), "levels": levels.tolist()}
    numbers = values.to_numpy(float)
    # Five significant digits for what is small, and four decimals for the rest.
    scale = 10.0 ** np.clip(4 - np.floor(np.log10(np.abs(numbers) + 1e-300)), 4, 12)
    return [value if isfinite(value) else None for value in (np.round(numbers * scale) / scale).tolist()]


def _packed(exhibit: Exhibit) -> str:
    """Compressed and in base 64, which also keeps users' text from being read as markup."""
    shown = {
        key: getattr(exhibit, key) for key in ("caption", "selectors", "columns", "specs", "panel", "legend_column")
    }
    content = shown | {
        "legend": list(exhibit.legend.items()),
        "data": [[name, _column(c)] for name, c in exhibit.rows.items()],
    }
    return base64.b64encode(gzip.compress(json.dumps(content, separators=(",", ":")).encode(), 5, mtime=0)).decode()


def render(results: Results, provenance: dict[str, Any], scripts: str) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    parts = sections(results)
    packed = {exhibit.name: _packed(exhibit) for exhibits in parts.values() for exhibit in exhibits}
    while sum(map(len, packed.values())) > _DATA_BUDGET:  # the largest give way to a link to their table
        del packed[max(packed, key=lambda name: len(packed[name]))]
    choices = results.choices
    ordered = choices | {
        "landmark": texts(results.study["landmarks"]),
        "origin": [*(s for s in results.graph.states if s in choices["origin"]), "all"],
    }
    environment = Environment(
        loader=FileSystemLoader(_FOLDER), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        title=results.study["title"] or "Landmark study",
        question=findings.question(results),
        answers=findings.answers(results),
        cautions=cautions(results),
        notes=results["data_notes"]["note"].tolist(),
        choices=ordered,
        defaults={name: next(iter(values), "") for name, values in choices.items()},
        unit=results.unit,
        sections=parts,
        packed=packed,
        methods=methods_paragraph(results, provenance["versions"]["landmarkflow"]),
        provenance=provenance,
        study=json.dumps(provenance["study"], indent=2, ensure_ascii=False),
        config=CONFIG,
        scripts=scripts,
        style=(_FOLDER / "page.css").read_text("utf-8"),
        behaviour=(_FOLDER / "page.js").read_text("utf-8"),
    )
