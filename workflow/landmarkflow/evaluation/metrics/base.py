"""What every metric offers."""

from typing import ClassVar

import numpy as np

from landmarkflow.evaluation.inference import Estimate

METRICS: dict[str, "Metric"] = {}


class Metric:
    """A metric supplies `estimate`; or it is `relative_to` another, and supplies `against_reference`."""

    name: ClassVar[str]
    title: ClassVar[str]
    lower_is_better: ClassVar[bool] = False
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # What an origin adds to the pooled score of an outcome that it lacks. NaN leaves the origin out.
    when_absent: ClassVar[float] = 0.0
    relative_to: ClassVar["Metric | None"] = None

    def __init_subclass__(cls) -> None:
        METRICS[cls.name] = cls()

    def estimate(self, probability: np.ndarray, labels: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> Estimate:
        """For one origin's known outcomes. `probability` is (repeat, outcome, subject) and `fold` (repeat, subject)."""
        raise NotImplementedError

    def against_reference(self, model: Estimate, reference: Estimate) -> Estimate:
        raise NotImplementedError
