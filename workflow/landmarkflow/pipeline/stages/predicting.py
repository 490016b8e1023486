"""Stages that give one model's predictions for a cohort."""

from collections.abc import Mapping, Sequence

import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.dataset import Dataset
from landmarkflow.evaluation import blend as blending
from landmarkflow.evaluation import imported as importing
from landmarkflow.evaluation import predictions as predicted
from landmarkflow.evaluation.folds import WHOLE, Folds, Split
from landmarkflow.evaluation.outcomes import FollowUp, Outcomes
from landmarkflow.evaluation.predictions import EXTERNAL, ByOrigin, Predictions
from landmarkflow.models.base import Fitted, Horizons
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.methods import Blend, Imported
from landmarkflow.study.targets import Target

_LABEL, _OUTPUTS = "predictions of {model}", ("predictions", "estimand")


def _outputs(predictions: Predictions) -> Outputs:
    return {"predictions": predictions, "estimand": predictions.estimand}


@stage(_LABEL, *_OUTPUTS)
def predict(
    cohort: Cohort,
    fit: Fitted,
    by_fold: Mapping[Split, Fitted],
    folds: Folds,
    follow_up: FollowUp,
    target: Target,
    horizons: Horizons,
) -> Outputs:
    fits = {split: fitted.at(cohort.landmark) for split, fitted in {WHOLE: fit, **by_fold}.items()}
    return _outputs(predicted.cross_predict(fits, cohort, folds.of(cohort), follow_up, target, horizons))


@stage(_LABEL, *_OUTPUTS)
def predict_external(
    cohort: Cohort, fit: Fitted, follow_ups: Sequence[FollowUp], target: Target, horizons: Horizons
) -> Outputs:
    return _outputs(predicted.predict_external(fit.at(cohort.landmark), cohort, follow_ups, target, horizons))


@stage(_LABEL, *_OUTPUTS, "weights", "tables")
def blend(
    model: str,
    declared: Blend,
    prior: blending.Weights,
    stand_ins: Sequence[str],
    cohort: Cohort,
    members: Mapping[str, Predictions],
    outcomes: Outcomes,
    folds: Folds,
    fold_censorings: Mapping[Split, CensoringModel],
    inner: Mapping[str, Mapping[float, Mapping[Split, ByOrigin]]],
) -> Outputs:
    folds, weights = folds.of(cohort), {WHOLE: declared.shares}
    if declared.weights == "learned":
        nested = {name: by_landmark[cohort.landmark] for name, by_landmark in inner.items()}
        weights = blending.learn_weights(members, nested, cohort, folds, fold_censorings, outcomes, prior)
    blended = blending.blend_predictions(members, weights, cohort, folds)
    if stand_ins:
        beyond = blending.beyond_by_fold(cohort, folds, fold_censorings, outcomes)
        blended = blending.with_stand_ins(blended, [members[name] for name in stand_ins], beyond)
    rows = [(model, outcomes.target.name, cohort.landmark, *share) for share in weights[WHOLE].items()]
    table = pd.DataFrame(rows, columns=["model", "target", "landmark", "member", "weight"])
    return _outputs(blended) | {"weights": weights[WHOLE], "tables": {"blend_weights": table}}


@stage(_LABEL, *_OUTPUTS)
def blend_external(
    members: Mapping[str, Predictions], weights: blending.Weights, stand_ins: Sequence[str], extrapolated: ByOrigin
) -> Outputs:
    blended = blending.blend_predictions(members, {WHOLE: weights})
    beyond = {EXTERNAL: {origin: marks[None] for origin, marks in extrapolated.items()}}
    return _outputs(blending.with_stand_ins(blended, [members[name] for name in stand_ins], beyond))


@stage("file of {model}", "rows", audits=True)
def read_imported(source: Imported, frames: Mapping[str, pd.DataFrame], dataset: Dataset) -> Outputs:
    return {"rows": importing.read_imported(source, dataset, frames.get(source.path))}


@stage(_LABEL, *_OUTPUTS, audits=True)
def imported(
    source: Imported,
    rows: importing.ImportedRows,
    cohort: Cohort,
    follow_up: FollowUp,
    target: Target,
    horizons: Horizons,
) -> Outputs:
    return _outputs(importing.imported_predictions(source, rows, cohort, follow_up, target, horizons))
