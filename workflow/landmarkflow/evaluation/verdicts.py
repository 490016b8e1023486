"""From a paired difference to a verdict in words."""

import numpy as np
import pandas as pd

from landmarkflow.evaluation import metrics
from landmarkflow.evaluation.metrics import Z95, Estimate
from landmarkflow.evaluation.outcomes import Outcomes
from landmarkflow.models.base import Row
from landmarkflow.study.graph import StateGraph

CANNOT_TELL = "the data cannot tell"
LEVEL = 0.05

Masks = dict[int, np.ndarray]  # subjects, by origin


def judge(a: str, b: str, metric: str, value: float, error: float) -> Row:
    p_value = metrics.p_value(value, error)
    return {
        "difference": value,
        "lower": value - Z95 * error,
        "upper": value + Z95 * error,
        "p_value": p_value,
        "verdict": verdict(a, b, value if metric == "brier" else -value, p_value),
    }


def verdict(a: str, b: str, excess_loss: float, p_value: float) -> str:
    return f"{a if excess_loss < 0 else b} is better" if p_value < LEVEL else CANNOT_TELL


class Headline:
    """A pair's Brier difference over all origins and outcomes, averaged over horizons within subject."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.differences: list[float] = []
        self.influence = {origin: np.zeros(labels.shape[1]) for origin, labels in outcomes.labels.items()}
        self.counted = {origin: np.zeros(labels.shape[1], bool) for origin, labels in outcomes.labels.items()}

    def add(self, difference: Estimate, factor: float, masks: Masks) -> None:
        self.differences.append(float(difference.value[-1]))
        parts = np.split(difference.influence[-1] * factor, np.cumsum([mask.sum() for mask in masks.values()]))
        for (origin, mask), part in zip(masks.items(), parts, strict=False):
            self.influence[origin][mask] += part
            self.counted[origin] |= mask

    def row(self, a: str, b: str, graph: StateGraph) -> Row:
        if not self.differences:
            return {}
        error = float(np.sqrt(sum(own @ own for own in self.influence.values()))) / len(self.differences)
        return judge(a, b, "brier", float(np.mean(self.differences)), error) | {
            "subjects": sum(int(own.sum()) for own in self.counted.values()),
            "covers": ", ".join(graph.states[origin] for origin, own in self.counted.items() if own.any()),
        }


def adjust_headlines(comparison: pd.DataFrame) -> pd.DataFrame:
    """Holm's adjustment over all of a study's headline rows, within each evaluation."""
    comparison = comparison.astype({"p_holm": float})
    tested = comparison[comparison["horizon"].isna() & comparison["p_value"].notna()]
    for _, rows in tested.groupby("evaluation"):
        adjusted = metrics.holm(rows["p_value"].to_numpy(float))
        comparison.loc[rows.index, "p_holm"] = adjusted
        comparison.loc[rows.index, "verdict"] = list(
            map(verdict, rows["model_a"], rows["model_b"], rows["difference"], adjusted)
        )
    return comparison
