"""What the model learned, as tables: each part's standing, and each curve with its interval."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from landmarkflow.models.base import Row
from landmarkflow.models.clusters import widening
from landmarkflow.models.flexible.bases import Axis
from landmarkflow.models.flexible.estimation import Estimation
from landmarkflow.models.flexible.fit import EdgeHazard, Hazards
from landmarkflow.models.flexible.parts import LAG, SOJOURN, TIME, Evaluated
from landmarkflow.models.normal import Z95
from landmarkflow.study.limits import SMALLEST_GROUP

COLUMNS = {
    "flexible_terms": ["from", "to", "term", "part", "probability", "status"],
    "flexible_curves": ["from", "to", "term", "view", "value", "level", "ratio", "lower", "upper"],
}
TABLES = tuple(COLUMNS)
# What users are told of each kind of part, and the switch that allows it.
_TOLD = {
    "line": ("line", ""),
    **dict.fromkeys(["curve", "rank line", "rough curve"], ("curve", "curves")),
    **dict.fromkeys(["time", "lag"], ("change with time", "time_effects")),
    **dict.fromkeys(["product", "surface"], ("interaction", "interactions")),
    **dict.fromkeys(["sojourn", "unknown sojourn"], ("sojourn", "sojourn")),
    "slope": ("slope", "history"),
    "last value": ("last value", "history"),
}
_MAIN = ("line", "curve", "rank line", "rough curve")
_LEAST_LINE = 0.1  # the probability below which a line is as good as dropped


def describe(estimations: Sequence[Estimation], fitted: Hazards, drawn: Hazards) -> dict[str, pd.DataFrame]:
    """There is an estimation for each imputation."""
    estimation = estimations[0]
    graph, rows = estimation.follow_up.sample.dataset.graph, {name: list[Row]() for name in COLUMNS}
    for edge, estimate in estimation.edges.items():
        if len(np.unique(estimate.data.exposure.subject)) >= SMALLEST_GROUP:
            keys = dict(zip(["from", "to"], (graph.states[state] for state in graph.edges[edge]), strict=True))
            rows["flexible_terms"] += (keys | row for row in _terms(estimations, edge))
            rows["flexible_curves"] += (
                keys | row for row in _curves(estimation, fitted.edges[edge], drawn.edges[edge])
            )
    return {name: pd.DataFrame(rows[name], columns=columns) for name, columns in COLUMNS.items()}


def _terms(estimations: Sequence[Estimation], edge: int) -> Iterator[Row]:
    estimation, name = estimations[0], estimations[0].catalogue.predictors.name
    told: dict[tuple[str, str], np.ndarray] = {}  # (its probability or whether it is in, imputation)
    for turn, estimate in enumerate(each.edges[edge] for each in estimations):
        tried = (part for part in estimate.probability if part.kind in _TOLD)
        for part in sorted(tried, key=lambda part: (not part.terms, part.terms)):
            key = ":".join(map(name, part.terms)) or "sojourn", _TOLD[part.kind][0]
            found = told.setdefault(key, np.zeros((2, len(estimations))))
            found[:, turn] = np.maximum(found[:, turn], [estimate.probability[part], part in estimate.variances])
    for (term, what), (probability, present) in told.items():
        kept = present.any() and probability.mean() >= _LEAST_LINE
        yield {"term": term, "part": what, "probability": probability.mean(), "status": "kept" if kept else "dropped"}
    for what, switch in dict.fromkeys(_TOLD.values()):
        if switch and not getattr(estimation.switches, switch):
            yield {"term": "all", "part": what, "status": "switched off"}


def _curves(estimation: Estimation, fitted: EdgeHazard, drawn: EdgeHazard) -> Iterator[Row]:
    catalogue, timing = estimation.catalogue, estimation.follow_up.timing
    predictors, centre = catalogue.predictors, np.median(catalogue.x, axis=1, keepdims=True)

    dataset = estimation.follow_up.sample.dataset
    rows = partial(_rows, Z95 * widening(dataset.cluster if dataset.clustered else None))

    def ratios(kinds: tuple[str, ...], terms: tuple[int, ...], x: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """(moment, draw, person): the fit's, then the draws'."""
        evaluated = Evaluated(x), Evaluated(moments)
        chosen = (
            [part for part in hazard.parts if part.kind in kinds and part.terms == terms] for hazard in (fitted, drawn)
        )
        return np.hstack(
            [hazard.log_ratios(*evaluated, parts) for hazard, parts in zip((fitted, drawn), chosen, strict=True)]
        )

    for term in catalogue.lines:
        if not (shown := _shown(estimation, term)):
            continue
        (values, levels, columns), name = shown, predictors.name(term)
        x = np.repeat(centre, columns.shape[1], axis=1)
        x[list(predictors.design.blocks[term].columns)] = columns
        main = ratios(_MAIN, (term,), x, np.zeros((5, 1)))[0]
        middle = len(values) // 2 if term in catalogue.axes else 0
        yield from rows(name, "curve", values, levels, (main - main[:, [middle]]).T)
        low, high = (len(values) // 3, 2 * len(values) // 3) if term in catalogue.axes else (0, len(values) - 1)
        for kind, view, row, times in (
            ("time", "time", TIME, timing.middles),
            ("lag", "time since the landmark", LAG, np.linspace(0, estimation.follow_up.window, 7)),
        ):
            if any(part.kind == kind and part.terms == (term,) for part in fitted.parts):
                moments = np.zeros((5, len(times)))
                moments[row] = times
                both = ratios((*_MAIN, kind), (term,), x[:, [low, high]], moments)
                contrast = " against ".join(levels[place] or f"{values[place]:.3g}" for place in (high, low))
                yield from rows(name, view, times, [contrast] * len(times), both[..., 1] - both[..., 0])
    if (inner := fitted.sojourn_cuts) is not None:
        moments = np.zeros((5, len(inner) + 1))
        moments[SOJOURN] = range(len(inner) + 1)
        by_bin = ratios(("sojourn",), (), centre, moments)[..., 0]
        yield from rows("sojourn", "curve", np.append(0, inner), [""] * len(by_bin), by_bin - by_bin[len(by_bin) // 2])


def _shown(estimation: Estimation, term: int) -> tuple[np.ndarray, list[str], np.ndarray] | None:
    """The values or the levels at which a term's curve is given, and its columns there."""
    catalogue = estimation.catalogue
    design, name = catalogue.predictors.design, catalogue.predictors.name(term)
    block = design.blocks[term]
    if name in design.levels:
        columns = np.eye(len(block.columns) + 1)[1:]
        follow_up = estimation.follow_up
        x = follow_up.x[list(block.columns)]
        common = np.array([len(np.unique(follow_up.subject[has])) for has in [~x.any(0), *(x == 1)]]) >= SMALLEST_GROUP
        if common.sum() < 2:
            return None
        return np.full(common.sum(), np.nan), np.array(design.levels[name])[common].tolist(), columns[:, common]
    if len(block.columns) > 1 or block.margins:
        return None
    knots = (catalogue.axes.get(term) or Axis.of(0, catalogue.x[block.columns[0]], estimation.follow_up.people)).knots
    marker = next((marker for marker in catalogue.predictors.markers if marker.term == term), None)
    return marker.unscored(knots) if marker else knots, [""] * len(knots), knots[None]


def _rows(
    quantile: float, term: str, view: str, values: np.ndarray, levels: list[str], log_ratios: np.ndarray
) -> Iterator[Row]:
    """`log_ratios` (value, fit): the model's, the less shrunk fit's, then the draws'. Intervals reach the first."""
    estimate, centre, reach = log_ratios[:, 0], log_ratios[:, 1], quantile * log_ratios[:, 2:].std(1, ddof=1)
    reach[reach < 1e-12] = np.nan  # where the ratio is 1 by definition
    bounds = np.exp(
        np.clip([estimate, np.minimum(centre - reach, estimate), np.maximum(centre + reach, estimate)], -300, 300)
    )
    for value, level, (ratio, lower, upper) in zip(values, levels, bounds.T, strict=True):
        yield {
            "term": term,
            "view": view,
            "value": value,
            "level": level,
            "ratio": ratio,
            "lower": lower,
            "upper": upper,
        }
