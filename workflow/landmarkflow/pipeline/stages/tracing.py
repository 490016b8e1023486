"""Stages about single people: profiles' trajectories, and chosen subjects' updates."""

import numpy as np
import pandas as pd

from landmarkflow.evaluation import trajectories as curves
from landmarkflow.evaluation import updating as updates
from landmarkflow.evaluation.profiles import choose_profiles
from landmarkflow.models.saved import SavedModel
from landmarkflow.pipeline.stages.evaluating import route_pairs
from landmarkflow.pipeline.stages.task import Stored, Task, stage
from landmarkflow.study.targets import OCCUPATION


@stage
def profiles(task: Task) -> Stored:
    return {"profiles": choose_profiles(task.cohort, task["profiles"], task["predictors"], task["population"])}


@stage
def trace(task: Task) -> Stored:
    return {"traces": curves.trace(task.read("fit", "fits"), task.read("profiles"), *task.question)}


@stage
def trajectories(task: Task) -> Stored:
    fits = {name: whole for name, (whole,) in task.group("fit", "fits").items()}
    shards = task.group("trace", "traces")
    traces = {
        name: curves.join([own for role, own in shards.items() if role.rpartition(" ")[0] == name]) for name in fits
    }
    blends = task.group("blend", "weights")
    traces |= {name: curves.blend_traces(traces, weights) for name, weights in blends.items()}
    traces = {name: traces[name] for name in task["models"] if name in traces}
    pairs = [pair for pair in route_pairs(task, list(blends)) if set(pair) <= set(traces)]
    basis, people, follow_up = (
        next(iter(fits.values())).basis,
        task.read("profiles"),
        task.read("outcomes", "follow_up"),
    )
    target, horizons = task.question
    tables = curves.trajectory_tables(basis.graph, traces, pairs, people, follow_up, target, basis.landmark, horizons)
    tables["transition_matrices"] = curves.matrix_table(fits, people, follow_up, target, horizons)
    tables["profiles"] = curves.profile_table(basis.graph, people, basis.landmark, task["variables"])
    return {"tables": tables}


@stage
def updating(task: Task) -> Stored:
    model = SavedModel.load(task.path("model", "model.npz"))
    paths = updates.observed_paths(task.read("dataset"), task["subjects"])
    visits: dict[str, list] = {name: [] for name in task["subjects"]}
    for landmark in model.landmarks:
        cohort, follow_up = task.read(f"{landmark!r} cohort", "cohort"), None
        if OCCUPATION in model.targets:
            follow_up = task.read(f"{landmark!r} {model.targets.index(OCCUPATION)} outcomes", "follow_up")
        for row in np.flatnonzero(np.isin(cohort.people.ids, task["subjects"])):
            person = cohort.people.take(slice(row, row + 1))
            visits[person.ids[0]].append((landmark, int(cohort.origin[row]), person, follow_up))
    rows = [row for own in visits.values() for row in updates.update(model, own)]
    return {"tables": {"updating": pd.DataFrame(rows, columns=updates.COLUMNS), "observed_paths": paths}}
