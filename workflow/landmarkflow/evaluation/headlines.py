"""A pair's Brier difference at one landmark, and what a paired difference says in words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.evaluation import inference
from landmarkflow.evaluation.inference import LEVEL
from landmarkflow.evaluation.metrics import Metric
from landmarkflow.models.base import Row
from landmarkflow.models.normal import Z95
from landmarkflow.storable import storable

CANNOT_TELL = "the data cannot tell"


@storable
@dataclass(frozen=True)
class Headline:
    """The Brier difference over all origins and outcomes, averaged over the horizons that were scored."""

    landmark: float
    horizons: tuple[float, ...]
    difference: float
    reference: float  # the reference's own score
    outcomes: int  # how many were scored, over subjects and horizons
    keys: np.ndarray  # (scored subject,) the same at every landmark
    influence: np.ndarray  # (scored subject,)
    cluster: np.ndarray | None = None


def judge(a: str, b: str, metric: Metric, value: float, error: float) -> Row:
    p_value, reach = inference.p_value(value, error), Z95 * inference.informative(error)
    return {
        "difference": value,
        "lower": value - reach,
        "upper": value + reach,
        "p_value": p_value,
        "verdict": verdict(a, b, value if metric.lower_is_better else -value, p_value),
    }


def verdict(a: str, b: str, excess_loss: float, p_value: float) -> str:
    return f"{a if excess_loss < 0 else b} is better" if p_value < LEVEL else CANNOT_TELL


def adjust(table: pd.DataFrame, tested: pd.Series, family: list[str]) -> pd.DataFrame:
    """Holm's adjustment of the `tested` Brier differences, within the rows that agree on the columns `family`."""
    table = table.astype({"p_holm": float})
    for _, rows in table[tested & table["p_value"].notna()].groupby(family):
        adjusted = inference.holm(rows["p_value"].to_numpy(float))
        table.loc[rows.index, "p_holm"] = adjusted
        table.loc[rows.index, "verdict"] = list(
            map(verdict, rows["model_a"], rows["model_b"], rows["difference"], adjusted)
        )
    return table


def adjust_headlines(comparison: pd.DataFrame) -> pd.DataFrame:
    """Over the landmarks of each pair."""
    return adjust(comparison, comparison["horizon"].isna(), ["evaluation", "target", "model_a", "model_b"])
