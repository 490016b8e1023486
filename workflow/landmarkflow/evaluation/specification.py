"""What a prediction needs beyond the slopes, as tables: docs/whole-model.md says how to use them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from landmarkflow.data.design import Design
from landmarkflow.models.base import Fit, Row
from landmarkflow.models.saved import SavedModel

COLUMNS = {
    "intercepts": ["model", "landmark", "target", "origin", "horizon", "outcome", "baseline", "intercept"],
    "bases": ["model", "landmark", "term", "argument", "knot", "power", "truncated", "weight"],
    "imputation": ["model", "landmark", "formula", "term", "mean", "given", "covariance"],
}


def saved_fits(saved: SavedModel) -> Iterator[tuple[Row, Fit]]:
    for landmark, model in saved.landmarks.items():
        yield from (({"model": name, "landmark": landmark}, fit) for (name, _), fit in model.fits.items())


def specification_tables(saved: SavedModel) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[Row]] = {name: [] for name in COLUMNS}
    for keys, fit in saved_fits(saved):
        designs = {}
        for equation in fit.equations():
            designs[equation.design.formula] = equation.design
            if "outcome" in equation.keys:
                rows["intercepts"].append(
                    keys | equation.keys | {"intercept": equation.regression.intercepts[equation.number]}
                )
        for design in designs.values():
            rows["bases"] += (keys | row for row in _bases(design))
            rows["imputation"] += (keys | row for row in _imputation(design))
    tables = {name: pd.DataFrame(rows[name], columns=columns) for name, columns in COLUMNS.items()}
    return tables | {name: tables[name].drop_duplicates() for name in ("bases", "imputation")}  # targets share designs


def _bases(design: Design) -> Iterator[Row]:
    """A column is the sum over its rows of weight (x - knot)^power, where a truncated one is 0 below its knot."""
    for text, knots in design.knots.items():
        columns = len(design.basis(text, np.zeros(1)))
        pieces = [(number, knots[0], number, False, 1.0) for number in range(1, columns + 1)]
        if text.lower().startswith("ns"):
            pieces = [(1, 0.0, 1, False, 1.0)]
            for number in range(2, columns + 1):
                own, last = (1 / (knots[-1] - knot) / (knots[-1] - knots[0]) for knot in (knots[number - 2], knots[-2]))
                weights = {knots[number - 2]: own, knots[-2]: -last, knots[-1]: last - own}
                pieces += [(number, knot, 3, True, weight) for knot, weight in weights.items()]
        for number, *piece in pieces:
            row = {"term": f"{text}[{number}]", "argument": design.argument(text)}
            yield row | dict(zip(["knot", "power", "truncated", "weight"], piece, strict=True))


def _imputation(design: Design) -> Iterator[Row]:
    if design.imputer is None or not design.indicators:
        return
    names, covariance = design.feature_names, design.imputer.covariance
    for a, b in np.ndindex(len(names), len(names)):
        row = {"formula": design.formula, "term": names[a], "mean": design.imputer.mean[a], "given": names[b]}
        yield row | {"covariance": 0.0 if covariance is None else covariance[a, b]}
