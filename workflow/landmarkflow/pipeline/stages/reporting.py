"""Stages that gather results: the tables, the page and the figures."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from platformdirs import user_cache_path

from landmarkflow.evaluation import effects
from landmarkflow.evaluation.headlines import adjust_headlines
from landmarkflow.pipeline.export import write_tables
from landmarkflow.pipeline.files import read_json, write_json
from landmarkflow.pipeline.fingerprint import version
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.report import figures, findings, page
from landmarkflow.report.cautions import cautions
from landmarkflow.report.results import Results

Tables = dict[str, pd.DataFrame]

_EVEN_IF_ALL_ARE_IMPORTED = effects.COLUMNS
ALWAYS = tuple(_EVEN_IF_ALL_ARE_IMPORTED)
# Rows that several jobs give alike: landmarks share wild values, and cohorts the alignment.
_UNIQUE_BY = {"data_notes": ["cohort", "note"], "alignment": ["model_a", "model_b", "target", "landmark", "dimension"]}


def text_file(text: str) -> Callable[[Path], object]:
    return partial(Path.write_bytes, data=text.encode())


def provenance_file(provenance: Mapping[str, Any]) -> Callable[[Path], object]:
    return text_file(json.dumps(provenance, indent=2) + "\n")


@stage("result tables", "tables", "files/")
def tabulate(parts: Sequence[Tables]) -> Outputs:
    pieces = {name: [pd.DataFrame(columns=["model", *columns])] for name, columns in _EVEN_IF_ALL_ARE_IMPORTED.items()}
    for part in parts:
        for name, table in part.items():
            pieces.setdefault(name, []).append(table)
    tables = {
        name: pd.concat([table for table in same if len(table)] or same[:1], ignore_index=True)
        for name, same in pieces.items()
    }
    tables |= {name: tables[name].drop_duplicates(keys) for name, keys in _UNIQUE_BY.items()}
    tables["comparison"] = adjust_headlines(tables["comparison"])
    return {"tables": tables, "files/": partial(write_tables, tables)}


@stage("chart scripts", "scripts")
def bundle() -> Outputs:
    """It takes two seconds to build and is the same for every study, so the user's cache keeps it too."""
    shared = user_cache_path("landmarkflow") / f"scripts-{version('vl-convert-python')}.json"
    if not (scripts := read_json(shared, "")):
        scripts = page.chart_scripts()
        with suppress(OSError):
            write_json(scripts, shared)
    return {"scripts": scripts}


@stage("figures", "files/")
def draw_figures(tables: Tables, study: dict[str, Any]) -> Outputs:
    return {"files/": partial(_write_files, figures.draw(Results(study, tables)))}


def _write_files(files: Iterable[tuple[str, bytes]], folder: Path) -> None:
    for name, content in files:
        (folder / name).write_bytes(content)


@stage("report", "report.html", "summary.txt", "provenance.json")
def report(tables: Tables, scripts: str, provenance: dict[str, Any]) -> Outputs:
    results = Results(provenance["study"], tables)
    answers, weaknesses = findings.answers(results), cautions(results)
    return {
        "report.html": text_file(page.render(results, answers, weaknesses, provenance, scripts)),
        "summary.txt": text_file(findings.summary(answers, weaknesses)),
        "provenance.json": provenance_file(provenance),
    }
