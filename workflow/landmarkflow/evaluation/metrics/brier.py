"""The weighted Brier score: sum w (p - y)^2 / sum w (Graf and others 1999). For all outcomes, their sum."""

import numpy as np

from landmarkflow.evaluation.inference import Estimate
from landmarkflow.evaluation.metrics.base import METRICS, Metric


def brier(probability: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Estimate:
    happened = labels == np.arange(probability.shape[1])[:, None]
    loss = np.square(probability - happened).mean(0)  # over repeats, within subject
    loss = np.vstack([loss, loss.sum(0)])
    share = weights / weights.sum()
    value = loss @ share
    return Estimate(value, (loss - value[:, None]) * share)


class Brier(Metric):
    name = "brier"
    title = "Brier score"
    lower_is_better = True
    bounds = (0, np.inf)

    def estimate(self, probability: np.ndarray, labels: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> Estimate:
        return brier(probability, labels, weights)


BRIER = METRICS[Brier.name]
