"""Stages that judge predictions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from landmarkflow.data.cohort import UNKNOWN, Cohort
from landmarkflow.evaluation import agreement, alignment, appraisal, subgroups, support
from landmarkflow.evaluation.alignment import Pairs
from landmarkflow.evaluation.folds import Folds
from landmarkflow.evaluation.outcomes import FollowUp, Outcomes
from landmarkflow.evaluation.predictions import APPARENT, EXTERNAL, HELD_OUT, ByOrigin, Predictions, scorable
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.evaluation.verdicts import Evidence, recommend, verdict_table
from landmarkflow.models.new_people import Block
from landmarkflow.pipeline.export import OUTCOME_SCHEMA, PREDICTION_SCHEMA, PredictionRows, write_parquet
from landmarkflow.pipeline.jobs import Outputs, stage
from landmarkflow.study.estimand import Estimand
from landmarkflow.study.names import fold
from landmarkflow.study.targets import Target, derive

DIAGNOSES = (*appraisal.TABLES, *agreement.COLUMNS, "support", "balance", "left_out", "checks")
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
    answering = {name: _count(predicted) for name, predicted in predictions.items()}
    scores, comparison, evidence = score_landmark(cohort, predictions, outcomes, folds and folds.of(cohort), pairs)
    return {"evidence": evidence, "answering": answering, "tables": {"scores": scores, "comparison": comparison}}


def _count(predicted: Predictions) -> int:
    """Over the study's own people and horizons."""
    by_origin = next((predicted.values[name] for name in (APPARENT, HELD_OUT) if name in predicted.values), {})
    return sum(int(np.count_nonzero(~np.isnan(values[0, :, 0]))) for values in by_origin.values())


@stage("subgroups", "tables")
def by_subgroup(
    cohort: Cohort,
    predictions: Mapping[str, Predictions],
    outcomes: Outcomes,
    folds: Folds | None,
    variables: Sequence[str],
    trained: Cohort,
) -> Outputs:
    """An external cohort may lack some of the variables, and has its numbers cut where the study's, `trained`, are."""
    given = {name: trained.people[name] for name in variables if fold(name) in cohort.people.columns}
    return {
        "tables": subgroups.subgroup_tables(cohort, scorable(predictions), outcomes, folds and folds.of(cohort), given)
    }


@stage("table of outcomes", "rows.parquet")
def list_outcomes(cohort: Cohort, outcomes: Outcomes, folds: Folds) -> Outputs:
    return {"rows.parquet": partial(write_parquet, _outcome_rows(cohort, outcomes, folds.of(cohort)), OUTCOME_SCHEMA)}


def _outcome_rows(cohort: Cohort, outcomes: Outcomes, folds: Folds) -> Iterator[pa.Table]:
    for origin, rows in cohort.members.items():
        names = derive(cohort.graph, outcomes.target, origin).outcomes
        ids = pa.array(cohort.people.ids[rows], pa.string())
        for horizon, labels, weights in zip(
            outcomes.horizons, outcomes.labels[origin], outcomes.weights[origin], strict=True
        ):
            same = {"target": outcomes.target.name, "landmark": outcomes.landmark, "horizon": horizon}
            columns = {
                name: pa.repeat(value, len(ids))
                for name, value in (same | {"origin": cohort.graph.states[origin]}).items()
            }
            columns |= {"id": ids, "outcome": pa.array(names).take(pa.array(labels, mask=labels == UNKNOWN))}
            yield pa.table(columns | {"weight": weights, "fold": folds.fold[0, rows] + 1}, OUTCOME_SCHEMA)


@stage("verdicts", "tables")
def verdicts(
    evidence: Sequence[Evidence],
    answering: Sequence[Mapping[str, int]],
    target: Target,
    routes: Mapping[str, str],
    candidates: Sequence[str],
) -> Outputs:
    table = verdict_table(target, evidence, routes)
    model, reason = recommend(table, {name: sum(counts.get(name, 0) for counts in answering) for name in candidates})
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
    thresholds: Sequence[float],
) -> Outputs:
    tables = appraisal.appraise(cohort.graph, scorable(predictions), outcomes, thresholds)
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
    lay_out = PredictionRows()
    for origin, members in cohort.members.items():
        process, everyone = derive(cohort.graph, outcomes.target, origin), cohort.people.ids[members]
        for low, evaluation in product(range(0, len(everyone), _PEOPLE_PER_ROW_GROUP), (APPARENT, HELD_OUT, EXTERNAL)):
            part = slice(low, low + _PEOPLE_PER_ROW_GROUP)
            ids = everyone[part]
            for model, predicted in predictions.items():
                if (values := predicted.values.get(evaluation, {}).get(origin)) is not None:
                    by_person = values[0, ..., part], extrapolated[origin][:, part]
                    yield lay_out(
                        Block(model, cohort.landmark, process, ids, outcomes.horizons, *by_person), evaluation
                    )
