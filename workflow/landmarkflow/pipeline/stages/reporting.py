"""Stages that gather results: the tables, the page, the figures and a simulation's summary."""

from contextlib import suppress

import pandas as pd
from platformdirs import user_cache_path

from landmarkflow.evaluation.effects import COEFFICIENT_COLUMNS, EFFECT_COLUMNS
from landmarkflow.evaluation.headlines import adjust_headlines
from landmarkflow.evaluation.scores import ALL
from landmarkflow.pipeline.cache import read_json, write_json
from landmarkflow.pipeline.export import write_csv
from landmarkflow.pipeline.stages.task import Stored, Task, stage
from landmarkflow.report import figures as figure_files
from landmarkflow.report import findings, page
from landmarkflow.report.results import Results
from landmarkflow.simulation import experiment
from landmarkflow.simulation.scenario import Simulation

# Rows that several jobs give alike: landmarks share wild values, targets the profiles, and cohorts the alignment.
_UNIQUE_BY = {
    "data_notes": ["cohort", "note"],
    "profiles": ["profile", "landmark", "origin", "variable"],
    "alignment": ["model_a", "model_b", "target", "landmark", "dimension"],
}


@stage
def tables(task: Task) -> Stored:
    always = {"coefficients": COEFFICIENT_COLUMNS, "effects": EFFECT_COLUMNS}  # even if every model is imported
    parts = {name: [pd.DataFrame(columns=["model", *columns])] for name, columns in always.items()}
    for role, model in zip(task.job.inputs, task["names"], strict=True):
        for name, table in task.read(role, "tables").items():
            if model:
                table.insert(0, "model", model)
            parts.setdefault(name, []).append(table)
    joined = {name: pd.concat([t for t in own if len(t)] or own[:1], ignore_index=True) for name, own in parts.items()}
    joined |= {name: joined[name].drop_duplicates(keys) for name, keys in _UNIQUE_BY.items()}
    joined["comparison"] = adjust_headlines(joined["comparison"])
    for name, table in joined.items():
        write_csv(table, task.folder / f"{name}.csv")
    return {"tables": joined}


@stage
def scripts(task: Task) -> Stored:
    """The bundle takes two seconds to build and is the same for every study, so the user's cache keeps it too."""
    shared = user_cache_path("landmarkflow") / f"scripts-{task.job.software['libraries']['vl-convert-python']}.json"
    if not (bundle := read_json(shared, "")):
        bundle = page.chart_scripts()
        with suppress(OSError):
            shared.parent.mkdir(parents=True, exist_ok=True)
            write_json(bundle, shared)
    (task.folder / "scripts.js").write_text(bundle, "utf-8")
    return {}


@stage
def figures(task: Task) -> Stored:
    for name, content in figure_files.draw(Results(task["study"], task.read("tables"))):
        (task.folder / name).write_bytes(content)
    return {}


@stage
def report(task: Task) -> Stored:
    results = Results(task["provenance"]["study"], task.read("tables"))
    html = page.render(results, task["provenance"], task.path("scripts", "scripts.js").read_text("utf-8"))
    (task.folder / "report.html").write_text(html, "utf-8")
    (task.folder / "summary.txt").write_text(findings.summary(results), "utf-8")
    return {}


@stage
def simulate(task: Task) -> Stored:
    simulation = Simulation.model_validate(task["simulation"])
    (scenario,) = simulation.scenarios.values()
    return {"results": experiment.run_replicates(simulation, scenario, range(*task["replicates"]))}


@stage
def summarise(task: Task) -> Stored:
    shards = zip(task.job.inputs, task["names"], strict=True)
    results = pd.concat([task.read(role, "results").assign(scenario=name) for role, name in shards])
    summary = experiment.summarise(results)
    write_csv(summary, task.folder / "simulation.csv")
    overall = results[results["origin"] == ALL]
    write_csv(
        overall[["scenario", "replicate", "model", "target", "landmark", "metric", "value"]],
        task.folder / "replicates.csv",
    )
    shown = summary[summary["origin"] == ALL]
    shown = shown.assign(text=[f"{a:.4f} ({b:.4f})" for a, b in zip(shown["estimate"], shown["mc_error"], strict=True)])
    wide = shown.pivot_table("text", ["scenario", "target", "landmark", "model"], "metric", "first", sort=False)
    text = f"Means over origins and horizons, with Monte Carlo errors:\n{wide.rename_axis(columns=None).to_string()}"
    (task.folder / "summary.txt").write_text(text, "utf-8")
    return {}
