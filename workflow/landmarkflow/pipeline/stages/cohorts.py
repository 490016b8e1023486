"""Stages from the data to a cohort's outcomes."""

import hashlib
import json

from landmarkflow import storage
from landmarkflow.data import dataset as datasets
from landmarkflow.data import selection
from landmarkflow.data.cohort import build_cohort
from landmarkflow.data.screening import screen
from landmarkflow.evaluation import description
from landmarkflow.evaluation.discordance import discordance
from landmarkflow.evaluation.folds import WHOLE
from landmarkflow.evaluation.outcomes import assess_follow_up, observe
from landmarkflow.evaluation.predictions import fit_censorings
from landmarkflow.models.base import curve_grid
from landmarkflow.pipeline.stages.task import RESULT, Stored, Task, stage
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.schema import STUDY
from landmarkflow.study.sources import Data


@stage
def ingest(task: Task) -> Stored:
    data = task["data"] | {"histories": task.with_paths(task["data"]["histories"])}
    data["covariates"] = [task.with_paths(source) for source in data["covariates"]]
    with task.unchanged_files():
        dataset = datasets.ingest(Data.model_validate(data), StateGraph.declare(task["states"]), task["time_unit"])
    return {"dataset": dataset}


@stage
def audit(task: Task) -> Stored:
    dataset = task.read("dataset")
    tables = {"data_notes": description.notes_table(task["role"], dataset.all_notes(task["targets"]))}
    if task["role"] == STUDY:
        tables["transitions"] = description.transition_table(dataset.graph, dataset.transition_counts())
    return {"tables": tables}


@stage
def select(task: Task) -> Stored:
    dataset = task.read("dataset")
    chosen = selection.select(dataset, task["landmark"], task["formulas"], task["populations"], task["impute"])
    cautions = screen(dataset, task["landmark"], chosen, task["formulas"], task["baselines"], task["known_in_advance"])
    notes = description.notes_table(task["role"], dict.fromkeys(cautions, True))
    (task.folder / "members.json").write_text(json.dumps(hashlib.sha256(chosen.stays.tobytes()).hexdigest()))
    origin = dataset.histories.source[chosen.stays]
    flow = description.flow_table(dataset.graph, task["role"], task["landmark"], origin, chosen.exclusions)
    return {"stays": chosen.stays, "tables": {"cohort": flow, "data_notes": notes}}


@stage
def cohort(task: Task) -> Stored:
    stays = storage.load(task.cache.root / task.job.context["selection"] / RESULT, "stays")
    return {"cohort": build_cohort(task.read("dataset"), task["landmark"], task["window"], stays, task["baselines"])}


@stage
def censoring(task: Task) -> Stored:
    models = fit_censorings(task.cohort, task["predictors"], task.folds, [WHOLE, *task.folds.outer])
    return {"censoring": models.pop(WHOLE), "by_fold": models}


@stage
def outcomes(task: Task) -> Stored:
    model = task.read("censoring")
    return {
        "outcomes": observe(task.cohort, model, *task.question),
        "follow_up": assess_follow_up(task.cohort, *task.question),
        "reach": model.reach(task.cohort, curve_grid(task.cohort.window, task["horizons"])),
    }


@stage
def describe(task: Task) -> Stored:
    ranges = {name: description.training_range(task.cohort.people[name]) for name in task["variables"]}
    tables = {
        "transitions": description.window_transitions(task.cohort),
        "baseline": description.baseline_table(task.cohort, task["variables"]),
        "discordance": discordance(task.cohort, task.read("censoring"), task["horizons"]),
    }
    return {"ranges": ranges, "tables": tables}
