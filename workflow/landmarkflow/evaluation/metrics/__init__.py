"""The scores of predictions. Each comes with every subject's influence, from which intervals follow."""

from landmarkflow.evaluation.metrics.base import METRICS, Metric
from landmarkflow.listing import load_listed

__all__ = ["METRICS", "Metric"]

load_listed(__name__, "brier", "scaled_brier", "auc")
