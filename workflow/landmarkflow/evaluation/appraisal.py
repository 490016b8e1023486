"""The tables that judge each outcome's predictions: calibration, decision curves and recalibration."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from landmarkflow.evaluation import calibration, decisions
from landmarkflow.evaluation.cells import KEYS, binary_cells
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.evaluation.predictions import EXTERNAL, Predictions
from landmarkflow.models.base import Row
from landmarkflow.study.graph import StateGraph

TABLES = (*calibration.COLUMNS, "net_benefit")


def appraise(
    graph: StateGraph, predictions: Mapping[str, Predictions], outcomes: Outcomes, thresholds: Sequence[float]
) -> dict[str, pd.DataFrame]:
    """`recalibration` is there only for an external cohort."""
    columns = dict(calibration.COLUMNS)
    if any(EXTERNAL in predicted.values for predicted in predictions.values()):
        columns["recalibration"] = calibration.RECALIBRATION_COLUMNS
    rows: dict[str, list[Row]] = {name: [] for name in columns}
    cells, curves = [], [np.empty((0, len(decisions.MEASURES)))]
    for keys, cell in binary_cells(graph, predictions, outcomes):
        graded = bool(predictions[keys["model"]].estimand.information)
        for table, row in calibration.calibrate(cell, graded):
            rows[table].append(keys | row)
        if keys["evaluation"] == EXTERNAL:
            rows["recalibration"] += (keys | row for row in calibration.recalibrate(cell, graded))
        if thresholds:
            cells.append(keys)
            curves.append(decisions.decision_curve(cell, thresholds))
    benefit = pd.DataFrame(cells, columns=KEYS).iloc[np.arange(len(cells)).repeat(len(thresholds))]
    benefit = benefit.assign(**dict(zip(decisions.MEASURES, np.vstack(curves).T, strict=True)))
    return {name: pd.DataFrame(rows[name], columns=columns[name]) for name in columns} | {"net_benefit": benefit}
