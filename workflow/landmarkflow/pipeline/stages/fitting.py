"""Stages that fit models and predict cohorts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.evaluation import blend as blending
from landmarkflow.evaluation.bootstrap import refit
from landmarkflow.evaluation.folds import WHOLE, Split
from landmarkflow.evaluation.imported import imported_predictions
from landmarkflow.evaluation.imported import read_imported as read_rows
from landmarkflow.evaluation.outcomes import assess_follow_up
from landmarkflow.evaluation.predictions import EXTERNAL, Predictions, cross_predict, fit_splits, predict_external
from landmarkflow.models.base import Fit
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.models.saved import Block, LandmarkModel, SavedModel
from landmarkflow.pipeline.export import PREDICTION_SCHEMA, prediction_rows, write_parquet
from landmarkflow.pipeline.stages.task import Stored, Task, stage
from landmarkflow.study.methods import Blend, Imported
from landmarkflow.study.targets import derive

_PEOPLE_PER_ROW_GROUP = 50_000


def _censorings(task: Task) -> dict[Split, CensoringModel]:
    return {WHOLE: task.read("censoring"), **task.read("censoring", "by_fold")} if "censoring" in task else {}


@stage
def fit(task: Task) -> Stored:
    splits = [WHOLE, *task.folds.outer]
    fits = fit_splits(task.method, task.cohort, task.folds, splits, *task.question, _censorings(task))
    return {"fits": [fits.pop(WHOLE)], "by_fold": fits}


@stage
def bootstrap(task: Task) -> Stored:
    censoring = task.read("censoring") if "censoring" in task else None
    replicates = range(*task["replicates"])
    return {"fits": refit(task.method, task.cohort, censoring, *task.question, task["seed"], replicates)}


@stage
def nested(task: Task) -> Stored:
    return {"nested": blending.predict_inner(task.method, task.cohort, task.folds, task["censoring"], *task.question)}


def _beyond(task: Task) -> dict[int, np.ndarray]:
    if "reach" not in task:
        return task.read("outcomes").beyond
    everyone = task.read("reach").beyond(task.cohort.people, task["horizons"])  # by the study's follow-up
    return {origin: everyone[:, members] for origin, members in task.cohort.members.items()}


def _store(task: Task, predictions: Predictions) -> Stored:
    """With repeated folds, the table holds the first repeat, so that its keys stay unique."""
    cohort, (target, horizons) = task.cohort, task.question
    beyond = _beyond(task)

    def rows() -> Iterator[pa.Table]:
        for evaluation, by_origin in predictions.values.items():
            for origin, values in by_origin.items():
                process, ids = derive(cohort.graph, target, origin), cohort.people.ids[cohort.members[origin]]
                for low in range(0, len(ids), _PEOPLE_PER_ROW_GROUP):
                    part = slice(low, low + _PEOPLE_PER_ROW_GROUP)
                    block = Block(
                        task["model"],
                        cohort.landmark,
                        process,
                        ids[part],
                        horizons,
                        values[0, ..., part],
                        beyond[origin][:, part],
                    )
                    yield prediction_rows(block, evaluation)

    write_parquet(rows(), PREDICTION_SCHEMA, task.folder / "part.parquet")
    return {"predictions": predictions, "estimand": predictions.estimand}


@stage
def predict(task: Task) -> Stored:
    (whole,), follow_up = task.read("fit", "fits"), task.read("outcomes", "follow_up")
    if not task.cohort.inside(population := whole.basis.condition).all():  # its follow-up may be shorter
        follow_up = assess_follow_up(task.cohort, *task.question, population)
    if "trained" in task:
        follow_ups = [task.read("trained", "follow_up"), follow_up]
        return _store(task, predict_external(whole, task.cohort, follow_ups, *task.question))
    fits = {WHOLE: whole, **task.read("fit", "by_fold")}
    predictions = cross_predict(fits, task.cohort, task.folds, follow_up, *task.question)
    return _store(task, predictions) | {"follow_up": follow_up}


@stage
def blend(task: Task) -> Stored:
    declared, members = Blend.model_validate(task["blend"]), task.group("member", "predictions")
    stand_ins = [members[name] for name in task["stand_ins"]]
    if "weights" in task:  # an external cohort takes the study's weights
        blended = blending.blend_predictions(members, {WHOLE: task.read("weights")})
        beyond = {EXTERNAL: {origin: own[None] for origin, own in _beyond(task).items()}}
        return _store(task, blending.with_stand_ins(blended, stand_ins, beyond)) | {"tables": {}}
    weights = {WHOLE: blending.fixed_weights(declared)}
    if declared.weights == "learned":
        inner = task.group("nested", "nested")
        weights = blending.learn_weights(
            members, inner, task.cohort, task.folds, _censorings(task), task.read("outcomes")
        )
    rows = [(task["model"], task["target"], task.cohort.landmark, *item) for item in weights[WHOLE].items()]
    table = pd.DataFrame(rows, columns=["model", "target", "landmark", "member", "weight"])
    blended = blending.blend_predictions(members, weights, task.cohort, task.folds)
    if stand_ins:
        beyond = blending.beyond_by_fold(task.cohort, task.folds, _censorings(task), task["horizons"])
        blended = blending.with_stand_ins(blended, stand_ins, beyond)
    return _store(task, blended) | {"weights": weights[WHOLE], "tables": {"blend_weights": table}}


@stage
def read_imported(task: Task) -> Stored:
    dataset = task.read("dataset")
    with task.unchanged_files():
        return {"rows": read_rows(Imported.model_validate(task.with_paths(task["source"])), dataset.graph, dataset.ids)}


@stage
def imported(task: Task) -> Stored:
    source, follow_up = (Imported.model_validate(task.with_paths(task["source"])), task.read("outcomes", "follow_up"))
    return _store(task, imported_predictions(source, task.read("rows"), task.cohort, follow_up, *task.question))


@stage
def save_model(task: Task) -> Stored:
    landmarks, horizons = {}, tuple(task["horizons"])
    for landmark in task["landmarks"]:
        fits: dict[tuple[str, str], Fit] = {}
        blends: dict[tuple[str, str], dict[str, float]] = {}
        followed: dict[tuple[str, str, int], np.ndarray] = {}
        for index, target in enumerate(task["targets"]):
            prefix = f"{landmark!r} {index}"
            for name, (whole,) in task.group(f"{prefix} fit", "fits").items():
                fits[name, getattr(whole, "target", "")] = whole.shareable()
            blends |= {(name, target): own for name, own in task.group(f"{prefix} blend", "weights").items()}
            for name, follow_up in task.group(f"{prefix} predicted", "follow_up").items():
                followed |= {(name, target, origin): follow_up.covers(origin, horizons) for origin in follow_up.poor}
        ranges = task.read(f"{landmark!r} description", "ranges")
        landmarks[landmark] = LandmarkModel(
            fits, blends, followed, ranges, task.read(f"{landmark!r} reach", "reach"), task["stand_ins"]
        )
        if not any(fit.basis.origins for fit in fits.values()):  # even the levels would be a few people's
            landmarks[landmark] = LandmarkModel({}, {}, {}, {})
    names = (tuple(task["targets"]), tuple(task["models"]), task["codes"], task["imputes"])
    SavedModel(whole.basis.graph, task["time_unit"], horizons, *names, landmarks).save(task.folder / "model.npz")
    return {}
