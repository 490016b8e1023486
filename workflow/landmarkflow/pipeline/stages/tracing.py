"""Stages about single people: profiles' trajectories, and chosen subjects' updates."""

import numpy as np
import pandas as pd

from landmarkflow.errors import UserError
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
    try:
        return {"traces": curves.trace(task.read("fit", "fits"), task.read("profiles"), *task.question)}
    except UserError as error:
        raise UserError(f"profiles: {error}") from None


@stage
def trajectories(task: Task) -> Stored:
    fits = {name: whole for name, (whole,) in task.group("fit", "fits").items()}
    shards, follow_ups = task.group("trace", "traces"), task.group("predicted", "follow_up")
    target, horizons = task.question
    traces = {}
    for name in fits:
        joined = curves.join([own for role, own in shards.items() if role.rpartition(" ")[0] == name])
        traces[name] = joined.within(follow_ups[name], horizons)
    blends = task.group("blend", "weights")
    reach, people = task.read("reach"), task.read("profiles")
    for name, weights in blends.items():
        traces[name] = curves.blend_traces(traces, weights, task["stand_ins"][name], reach, people)
    traces = {name: traces[name] for name in task["models"] if name in traces}
    pairs = [pair for pair in route_pairs(task, list(blends)) if set(pair) <= set(traces)]
    basis = next(iter(fits.values())).basis
    tables = curves.trajectory_tables(basis.graph, traces, pairs, people, target, basis.landmark, horizons, reach)
    tables["transition_matrices"] = curves.matrix_table(fits, people, follow_ups, target, horizons)
    tables["profiles"] = curves.profile_table(basis.graph, people, basis.landmark, task["variables"])
    return {"tables": tables}


@stage
def updating(task: Task) -> Stored:
    model = SavedModel.load(task.path("model", "model.npz"))
    paths = updates.observed_paths(task.read("dataset"), task["subjects"])
    visits: dict[str, list[updates.Visit]] = {name: [] for name in task["subjects"]}
    for landmark in model.landmarks:
        cohort, follow_ups = task.read(f"{landmark!r} cohort", "cohort"), {}
        if OCCUPATION in model.targets:
            follow_ups = task.group(f"{landmark!r} {model.targets.index(OCCUPATION)} predicted", "follow_up")
        for row in np.flatnonzero(np.isin(cohort.people.ids, task["subjects"])):
            person = cohort.people.take(slice(row, row + 1))
            visits[person.ids[0]].append(updates.Visit(landmark, int(cohort.origin[row]), person, follow_ups))
    rows = [row for own in visits.values() for row in updates.update(model, own)]
    return {"tables": {"updating": pd.DataFrame(rows, columns=updates.COLUMNS), "observed_paths": paths}}
