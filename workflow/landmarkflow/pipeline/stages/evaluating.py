"""Stages that judge predictions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pandas as pd
import pyarrow as pa

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation import agreement, alignment, calibration, support
from landmarkflow.evaluation.alignment import Pairs
from landmarkflow.evaluation.folds import Folds
from landmarkflow.evaluation.outcomes import FollowUp, Outcomes
from landmarkflow.evaluation.predictions import ByOrigin, Predictions, scorable
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.evaluation.verdicts import Evidence, recommend, verdict_table
from landmarkflow.models.new_people import Block
from landmarkflow.pipeline.export import PREDICTION_SCHEMA, prediction_rows, write_parquet
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.estimand import Estimand
from landmarkflow.study.targets import Target, derive

DIAGNOSES = (*calibration.COLUMNS, *agreement.COLUMNS, "support", "balance", "left_out", "checks")
_PEOPLE_PER_ROW_GROUP = 50_000


@stage("alignment", "pairs", "tables")
def align(estimands: Mapping[str, Estimand], target: Target, landmark: float) -> Outputs:
    table = alignment.align(estimands, target, landmark)
    return {"pairs": alignment.pair_status(table), "tables": {"alignment": table}}


@stage("scores", "evidence", "answering", "tables")
def score(
    cohort: Cohort, predictions: Mapping[str, Predictions], outcomes: Outcomes, folds: Folds | None, pairs: Pairs
) -> Outputs:
    predictions = scorable(predictions)
    answering = [name for name, of in predictions.items() if not all(cell.obstacles for cell in of.support.values())]
    scores, comparison, evidence = score_landmark(cohort, predictions, outcomes, folds and folds.of(cohort), pairs)
    return {"evidence": evidence, "answering": answering, "tables": {"scores": scores, "comparison": comparison}}


@stage("verdicts", "tables")
def verdicts(
    evidence: Sequence[Evidence],
    answering: Sequence[Sequence[str]],
    target: Target,
    routes: Mapping[str, str],
    candidates: Sequence[str],
) -> Outputs:
    table = verdict_table(target, evidence, routes)
    model, reason = recommend(table, [name for name in candidates if any(name in names for names in answering)])
    advice = pd.DataFrame([{"target": target.name, "model": model, "reason": reason}])
    return {"tables": {"verdicts": table, "recommendations": advice}}


@stage("calibration and support", "tables", "rows.parquet")
def diagnose(
    cohort: Cohort,
    predictions: Mapping[str, Predictions],
    outcomes: Outcomes,
    follow_up: FollowUp,
    extrapolated: ByOrigin,
    pairs: Pairs,
    role: str,
    variables: Sequence[str],
    blends: Sequence[str],
) -> Outputs:
    tables = calibration.calibrate_landmark(cohort.graph, scorable(predictions), outcomes)
    routes = alignment.route_pairs(pairs, blends)
    compared = agreement.agreement(cohort, predictions, routes, outcomes.target, outcomes.horizons)
    tables |= {name: table.assign(cohort=role) for name, table in compared.items()}
    tables["support"] = support.support_table(cohort, role, predictions, outcomes, follow_up)
    tables["balance"] = support.balance_table(cohort, role, outcomes, follow_up, variables)
    tables["left_out"] = support.left_out_table(cohort, role, outcomes, follow_up, variables)
    tables["checks"] = support.conservation_table(cohort, predictions, outcomes.target)
    rows = _prediction_rows(cohort, predictions, outcomes, extrapolated)
    return {"tables": tables, "rows.parquet": partial(write_parquet, rows, PREDICTION_SCHEMA)}


def _prediction_rows(
    cohort: Cohort, predictions: Mapping[str, Predictions], outcomes: Outcomes, extrapolated: ByOrigin
) -> Iterator[pa.Table]:
    """With repeated folds, the table holds the first repeat, so that its keys stay unique."""
    for model, predicted in predictions.items():
        for evaluation, by_origin in predicted.values.items():
            for origin, values in by_origin.items():
                process = derive(cohort.graph, outcomes.target, origin)
                ids = cohort.people.ids[cohort.members[origin]]
                for low in range(0, len(ids), _PEOPLE_PER_ROW_GROUP):
                    part = slice(low, low + _PEOPLE_PER_ROW_GROUP)
                    by_person = values[0, ..., part], extrapolated[origin][:, part]
                    block = Block(model, cohort.landmark, process, ids[part], outcomes.horizons, *by_person)
                    yield prediction_rows(block, evaluation)
