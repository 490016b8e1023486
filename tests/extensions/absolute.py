"""A metric: the mean absolute error."""

import numpy as np

from landmarkflow.evaluation.inference import Estimate
from landmarkflow.evaluation.metrics.base import Metric


class Absolute(Metric):
    name = "absolute"
    title = "Absolute error"
    lower_is_better = True

    def estimate(self, probability, labels, weights, fold):
        loss = np.abs(probability - (labels == np.arange(probability.shape[1])[:, None])).mean(0)
        loss, share = np.vstack([loss, loss.sum(0)]), weights / weights.sum()
        return Estimate(loss @ share, (loss - (loss @ share)[:, None]) * share)
