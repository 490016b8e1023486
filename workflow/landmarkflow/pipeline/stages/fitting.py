"""Stages that fit models. Their inputs go by landmark: one of them, or all for a method that is fitted per study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.sample import Sample
from landmarkflow.evaluation.blend import Weights, predict_inner
from landmarkflow.evaluation.effects import fit_unshrunk, slope_tables
from landmarkflow.evaluation.folds import Folds, Split
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.refitting import fit_folds, splits_for
from landmarkflow.evaluation.specification import saved_fits, specification_tables
from landmarkflow.models import saved_file
from landmarkflow.models.base import Fitted
from landmarkflow.models.censoring import CensoringModel, Reach
from landmarkflow.models.edge_fits import EdgeFit, SemiMarkovFit
from landmarkflow.models.fitting import fit_model, fit_replicates
from landmarkflow.models.replicates import pack
from landmarkflow.models.saved import LandmarkModel, SavedModel
from landmarkflow.models.training import Training
from landmarkflow.pipeline.export import as_text, write_csv_parts, write_parquet
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.methods import FittedMethod
from landmarkflow.study.targets import Target

_HAZARD_SCHEMA = pa.schema(
    {"model": pa.string(), "landmark": pa.float64(), "from": pa.string(), "to": pa.string(), "clock": pa.string()}
    | {"time": pa.float64(), "cumulative_hazard": pa.float64()}
)

_STEP_SCHEMA = pa.schema(
    [
        *list(_HAZARD_SCHEMA)[:5],
        ("propagation", pa.string()),
        ("step", pa.int64()),
        ("time", pa.float64()),
        ("jump", pa.float64()),
    ]
)

Cell = tuple[float, Target]


def whole_training(
    dataset: Dataset,
    cohorts: Mapping[float, Cohort],
    censorings: Mapping[float, CensoringModel],
    target: Target,
    horizons: tuple[float, ...],
) -> Training:
    return Training(Sample.whole(dataset, cohorts), target, horizons, censorings)


@stage("fit {model}", "fit", "by_fold")
def fit(
    method: FittedMethod,
    folds: Folds | None,
    fold_censorings: Mapping[float, Mapping[Split, CensoringModel]],
    **given: Any,
) -> Outputs:
    training, by_fold = whole_training(**given), {}
    if folds:
        by_fold = fit_folds(method, training, folds, splits_for(method, training.sample, folds).outer, fold_censorings)
    return {"fit": fit_model(method, training), "by_fold": by_fold}


@stage("bootstrap {model}", "fits")
def bootstrap(method: FittedMethod, seed: int, replicates: range, **given: Any) -> Outputs:
    return {"fits": fit_replicates(method, whole_training(**given), seed, replicates)}


@stage("replicates of {model} to save", "archive")
def pack_replicates(
    shards: Sequence[Sequence[Fitted]], landmarks: Sequence[float], horizons: Sequence[float]
) -> Outputs:
    return {"archive": pack([fitted for shard in shards for fitted in shard], landmarks, horizons)}


@stage("inner folds of {model}", "predictions")
def inner_folds(method: FittedMethod, folds: Folds, censoring_formula: str, **given: Any) -> Outputs:
    return {"predictions": predict_inner(method, whole_training(censorings={}, **given), folds, censoring_formula)}


@stage("effects and checks of {model}", "tables", "unshrunk", "hazards.parquet")
def inspect(
    model: str, method: FittedMethod, fit: Fitted, follow_ups: Mapping[float, FollowUp], **given: Any
) -> Outputs:
    training = whole_training(**given)
    unshrunk = fit_unshrunk(method, fit, training)
    tables = slope_tables(fit, unshrunk, training, follow_ups)
    tables |= method.describe(replace(training, condition=method.population or ""), fit, unshrunk)
    for table in tables.values():
        table.insert(0, "model", model)
    cohorts = training.sample.cohorts
    edge_fits = [at_landmark for at_landmark in map(fit.at, cohorts) if isinstance(at_landmark, EdgeFit)]
    if method.has_hazards:
        from landmarkflow.evaluation.assumptions import check_assumptions  # scipy.special is slow to import

        checks = [check_assumptions(model, edge_fit, cohorts[edge_fit.basis.landmark]) for edge_fit in edge_fits]
        tables["assumptions"] = pd.concat(checks)
    hazards = (table for edge_fit in edge_fits for table in _hazard_tables(model, edge_fit))
    return {"tables": tables, "unshrunk": unshrunk, "hazards.parquet": partial(write_parquet, hazards, _HAZARD_SCHEMA)}


def _hazard_tables(model: str, fit: EdgeFit) -> Iterator[pa.Table]:
    graph = fit.basis.graph
    clock = "reset" if isinstance(fit, SemiMarkovFit) else "forward"
    for (source, destination), hazard in zip(graph.edges, fit.hazards, strict=True):
        if hazard.regression and not fit.basis.few_in(source):
            times, cumulative = hazard.curve()
            columns: dict[str, Any] = {"model": model, "landmark": fit.basis.landmark, "clock": clock}
            columns |= {"from": graph.states[source], "to": graph.states[destination]}
            table = pd.DataFrame(columns | {"time": times, "cumulative_hazard": cumulative})
            yield pa.Table.from_pandas(table, _HAZARD_SCHEMA)


@stage("fitted models", "fitted")
def gather_model(
    fits: Mapping[Cell, Mapping[str, Fitted]],
    follow_ups: Mapping[Cell, Mapping[str, FollowUp]],
    blends: Mapping[Cell, Mapping[str, Weights]],
    ranges: Mapping[float, dict[str, Any]],
    reaches: Mapping[float, Reach],
    stand_ins: Mapping[str, Sequence[str]],
    per_target: Sequence[str],
    outline: Mapping[str, Any],
) -> Outputs:
    standing_in = {name: tuple(members) for name, members in stand_ins.items()}
    landmarks = {at: LandmarkModel({}, {}, {}, ranges[at], reaches[at], standing_in) for at in ranges}
    for (landmark, target), by_model in fits.items():
        saved = landmarks[landmark]
        for name, fitted in by_model.items():
            shared = fitted.at(landmark).shareable()
            saved.fits[name, target.name if name in per_target else ""] = shared
            follow_up = follow_ups[landmark, target][name]
            for origin in follow_up.poor:
                saved.followed[name, target.name, origin] = follow_up.covers(origin, outline["horizons"])
        saved.blends.update({(name, target.name): weights for name, weights in blends[landmark, target].items()})
    for landmark, saved in landmarks.items():
        if not any(shared.basis.origins for shared in saved.fits.values()):  # even the levels would be a few people's
            landmarks[landmark] = LandmarkModel({}, {}, {}, {}, None, {})
    return {"fitted": SavedModel(**outline, landmarks=landmarks)}


@stage("saved model", "saved", "model.npz")
def save_model(model: SavedModel, replicates: Mapping[tuple[str, str], Sequence[np.ndarray]]) -> Outputs:
    saved = replace(model, replicates={key: tuple(archives) for key, archives in replicates.items()})
    return {"saved": saved, "model.npz": partial(saved_file.save_model, saved)}


@stage("the whole model as tables", "tables", "steps.csv")
def specify(model: SavedModel) -> Outputs:
    steps = (
        table
        for keys, fit in saved_fits(model)
        if isinstance(fit, EdgeFit)
        for table in _step_tables(keys["model"], fit)
    )
    return {"tables": specification_tables(model), "steps.csv": partial(write_csv_parts, steps, _STEP_SCHEMA)}


def _step_tables(model: str, fit: EdgeFit) -> Iterator[pa.Table]:
    graph, move_once = fit.basis.graph, getattr(fit, "move_once", True)
    for (source, destination), hazard in zip(graph.edges, fit.hazards, strict=True):
        if hazard.regression and not fit.basis.few_in(source):
            names = {"model": model, "from": graph.states[source], "to": graph.states[destination]}
            same = {key: as_text(name) for key, name in names.items()} | {"landmark": float(fit.basis.landmark)}
            same["clock"] = "reset" if isinstance(fit, SemiMarkovFit) else "forward"
            same["propagation"] = "product_limit" if move_once else "exponential"
            columns = {key: pa.repeat(value, len(hazard.ticks)) for key, value in same.items()}
            columns |= {
                "step": hazard.ticks,
                "time": hazard.times,
                "jump": hazard.scaled if move_once else hazard.jumps,
            }
            yield pa.table(columns, _STEP_SCHEMA)
