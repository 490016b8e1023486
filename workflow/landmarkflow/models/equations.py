"""A fit's regressions, as the tables of slopes and of sample sizes take them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from landmarkflow.data.design import Design
from landmarkflow.models.ridge import Regression

Row = dict[str, Any]


@dataclass(frozen=True)
class Equation:
    """One linear predictor: an edge's, or one outcome's against the baseline."""

    keys: Row
    design: Design
    regression: Regression
    number: int = 0

    def rows(self) -> Iterator[Row]:
        design, regression, errors = self.design, self.regression, self.regression.errors
        if "outcome" in self.keys and not self.number:
            return
        for column, (term, against) in enumerate(zip(design.names, design.against, strict=True)):
            kept = column in regression.kept
            yield self.keys | {
                "term": term,
                "against": against,
                "reduced": regression.reduced,
                "aliased": column in regression.aliased,
                "estimate": regression.slopes[column, self.number] if kept else np.nan,
                "se": errors[column, self.number] if kept and errors is not None else np.nan,
                "centre": regression.centre[column],
                "penalty": regression.strength,
                "note": "" if kept else "dropped: constant or aliased in this fit",
            }


@dataclass(frozen=True)
class Size:
    """What one regression had to learn from."""

    keys: Row
    parameters: int  # per equation, beyond the intercept
    subjects: float
    outcomes: np.ndarray  # how many had each; for an edge, just its moves
