"""Stages that judge predictions and models."""

import pandas as pd
import pyarrow as pa

from landmarkflow.evaluation import alignment, support
from landmarkflow.evaluation.agreement import agreement
from landmarkflow.evaluation.calibration import calibrate_landmark
from landmarkflow.evaluation.effects import slope_tables
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.evaluation.verdicts import recommend, verdict_table
from landmarkflow.models.cox import SemiMarkovFit
from landmarkflow.pipeline.export import write_parquet
from landmarkflow.pipeline.stages.task import Stored, Task, stage
from landmarkflow.study.methods import REFERENCE

_HAZARD_SCHEMA = pa.schema(
    {"model": pa.string(), "landmark": pa.float64(), "from": pa.string(), "to": pa.string(), "clock": pa.string()}
    | {"time": pa.float64(), "cumulative_hazard": pa.float64()}
)


@stage
def align(task: Task) -> Stored:
    table = alignment.align(task.group("model", "estimand"), task["target"], task["landmark"])
    return {"pairs": alignment.pair_status(table), "tables": {"alignment": table}}


def route_pairs(task: Task, blends: list[str]) -> list[tuple[str, str]]:
    """The comparable pairs of models in their own right: neither the reference nor a blend."""
    return [
        pair
        for pair, status in task.read("alignment", "pairs").items()
        if status != alignment.NOT_COMPARABLE and not set(pair) & {REFERENCE, *blends}
    ]


@stage
def score(task: Task) -> Stored:
    predictions, pairs = task.group("model", "predictions"), task.read("alignment", "pairs")
    scores, comparison, evidence = score_landmark(task.cohort, predictions, task.read("outcomes"), task.folds, pairs)
    return {"evidence": evidence, "tables": {"scores": scores, "comparison": comparison}}


@stage
def verdicts(task: Task) -> Stored:
    table = verdict_table(task["target"], list(task.group("scores", "evidence").values()), task["methods"])
    model, reason = recommend(table, task["candidates"])
    advice = pd.DataFrame([{"target": task["target"], "model": model, "reason": reason}])
    return {"tables": {"verdicts": table, "recommendations": advice}}


@stage
def diagnose(task: Task) -> Stored:
    cohort, predictions, role = task.cohort, task.group("model", "predictions"), task["role"]
    outcomes, follow_up = task.read("outcomes"), task.read("outcomes", "follow_up")
    tables = calibrate_landmark(cohort.graph, predictions, outcomes)
    compared = agreement(cohort, predictions, route_pairs(task, task["blends"]), outcomes.target, outcomes.horizons)
    tables |= {name: table.assign(cohort=role) for name, table in compared.items()}
    tables["support"] = support.support_table(cohort, role, predictions, outcomes, follow_up)
    tables["balance"] = support.balance_table(cohort, role, outcomes, follow_up, task["variables"])
    tables["left_out"] = support.left_out_table(cohort, role, outcomes, follow_up, task["variables"])
    tables["checks"] = support.conservation_table(cohort, predictions, outcomes.target)
    return {"tables": tables}


@stage
def effects(task: Task) -> Stored:
    (fit,) = task.read("fit", "fits")
    censoring = follow_up = None
    if task.method.weighted:
        censoring, follow_up = task.read("censoring"), task.read("predicted", "follow_up")
    return {"tables": slope_tables(task.method, fit, task.cohort, censoring, follow_up, *task.question)}


@stage
def assumptions(task: Task) -> Stored:
    from landmarkflow.evaluation.assumptions import check_assumptions  # scipy.special is slow to import

    (fit,), states = task.read("fit", "fits"), task.cohort.graph.states
    keys = {"model": task["model"], "landmark": task.cohort.landmark}
    keys["clock"] = "reset" if isinstance(fit, SemiMarkovFit) else "forward"
    hazards = (
        pd.DataFrame(
            dict(zip(["time", "cumulative_hazard"], own.curve(), strict=True))
            | keys
            | {"from": states[a], "to": states[b]}
        )
        for (a, b), own in zip(task.cohort.graph.edges, fit.hazards, strict=True)
        if own.regression and not fit.basis.few_in(a)
    )
    tables = (pa.Table.from_pandas(table, _HAZARD_SCHEMA) for table in hazards)
    write_parquet(tables, _HAZARD_SCHEMA, task.folder / "part.parquet")
    return {"tables": {"assumptions": check_assumptions(task["model"], fit, task.cohort)}}
