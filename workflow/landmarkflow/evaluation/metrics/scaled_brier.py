"""The share of the reference's Brier score that a model removes: 1 - B / B0 (Kattan and Gerds 2018)."""

import numpy as np

from landmarkflow.evaluation.inference import Estimate
from landmarkflow.evaluation.metrics.base import Metric
from landmarkflow.evaluation.metrics.brier import BRIER


class ScaledBrier(Metric):
    name = "scaled_brier"
    title = "Scaled Brier"
    bounds = (-np.inf, 1)
    relative_to = BRIER

    def against_reference(self, model: Estimate, reference: Estimate) -> Estimate:
        base = np.where(reference.value > 1e-20, reference.value, np.nan)
        ratio = model.value / base
        return Estimate(1 - ratio, (ratio[:, None] * reference.influence - model.influence) / base[:, None])
