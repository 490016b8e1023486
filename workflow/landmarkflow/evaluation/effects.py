"""The tables of slopes: the prediction model's own, and unshrunk ratios with intervals for inference."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation import sample_size
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Fitted, Row
from landmarkflow.models.fitting import fit_model
from landmarkflow.models.normal import Z95
from landmarkflow.models.ridge import UNSHRUNK
from landmarkflow.models.training import Training
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import FittedMethod

_KEYS = ["landmark", "from", "to", "events", "target", "origin", "horizon", "outcome", "baseline", "term"]
COEFFICIENT_COLUMNS = [*_KEYS, "estimate", "se", "centre", "penalty", "note"]
EFFECT_COLUMNS = [*_KEYS, "against", "ratio", "lower", "upper", "note"]
_REDUCED = "no finite fit exists, so a bias-reducing penalty was used"
_ALIASED = "not estimable: its baseline is absent from this fit, or other terms imply it"


CURVE_COLUMNS = [*_KEYS, "value", "against", "ratio", "lower", "upper"]
COLUMNS = {
    "coefficients": COEFFICIENT_COLUMNS,
    "effects": EFFECT_COLUMNS,
    "effect_curves": CURVE_COLUMNS,
    "sample_size": sample_size.COLUMNS,
}
_CURVE_POINTS = 25


def _followed(rows: pd.DataFrame, fit: Fit, follow_up: FollowUp | None) -> pd.DataFrame:
    """Without the cells that are past follow-up."""
    if follow_up is not None:
        for (state, horizon), cell in rows.groupby(["origin", "horizon"]):
            origin = fit.basis.graph.states.index(state)
            origins = [origin] if origin in follow_up.poor else list(follow_up.poor)  # a step may start elsewhere
            if not any(follow_up.covers(origin, [horizon])[0] for origin in origins):
                rows = rows.drop(cell.index)
    return rows.assign(landmark=fit.basis.landmark)


def _slopes(fit: Fit, cohort: Cohort) -> pd.DataFrame:
    rows = pd.DataFrame(fit.coefficients(), columns=[*COEFFICIENT_COLUMNS, "against", "reduced", "aliased"])
    rows = rows.astype({"estimate": float, "se": float, "horizon": float, "reduced": bool, "aliased": bool})
    unused = [f"missing({name})" for design in fit.designs.values() for name in design.indicators if cohort.imputations]
    return rows[~(rows["term"].isin(unused) & rows["estimate"].isna())]


def _curves(fit: Fit, cohort: Cohort) -> Iterator[Row]:
    """Each spline's or polynomial's ratio against the median, over the middle 95% of values."""
    grids: dict[str, np.ndarray] = {}
    for equation in fit.equations():
        design, regression = equation.design, equation.regression
        for text in design.knots if regression.covariance is not None else ():
            pattern = re.compile(rf"{re.escape(text)}\[\d+\]")
            columns = [column for column, name in enumerate(design.names) if pattern.fullmatch(name)]
            if not columns or not set(columns) <= set(regression.kept) - set(regression.aliased):
                continue
            if text not in grids:
                values, edge = design.values(cohort.people)[text], min(max(0.025, SMALLEST_GROUP / len(cohort)), 0.4)
                low, median, high = np.nanquantile(values, [edge, 0.5, 1 - edge])
                grids[text] = np.append(np.linspace(low, high, _CURVE_POINTS), median)
            assert regression.covariance is not None
            basis = design.basis(text, grids[text])
            gaps, covariance = basis - basis[:, -1:], regression.covariance[equation.number][np.ix_(columns, columns)]
            reach = Z95 * np.sqrt(np.maximum(np.einsum("av,ab,bv->v", gaps, covariance, gaps), 0))
            middle = regression.slopes[columns, equation.number] @ gaps
            bounds = np.exp(np.clip([middle, middle - reach, middle + reach], -300, 300))
            for place in np.argsort(grids[text]):
                row = {"term": text, "value": grids[text][place], "against": f"{grids[text][-1]:.6g}"}
                yield equation.keys | row | dict(zip(["ratio", "lower", "upper"], bounds[:, place], strict=True))


def _rare_terms(fit: Fit, cohort: Cohort) -> set[str]:
    """Those whose ratio would tell of a few people's outcomes."""
    rare = set()
    for design in fit.designs.values():
        x = replace(design, imputer=None).matrix(cohort.people)
        rare |= set(np.array(design.names)[np.count_nonzero(np.nan_to_num(x), axis=1) < SMALLEST_GROUP])
    return rare


def fit_unshrunk(method: FittedMethod, fitted: Fitted, training: Training) -> Fitted:
    if hasattr(method, "penalty"):
        return fit_model(method.model_copy(update={"penalty": UNSHRUNK}), training)
    return fitted


def slope_tables(
    fitted: Fitted, unshrunk: Fitted, training: Training, follow_ups: Mapping[float, FollowUp]
) -> dict[str, pd.DataFrame]:
    """`follow_ups`, by landmark, are for a method that is fitted to weighted outcomes."""
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in COLUMNS}
    for landmark, cohort in training.sample.cohorts.items():
        own, free = fitted.at(landmark), unshrunk.at(landmark)
        found = (
            _slopes(own, cohort)[COEFFICIENT_COLUMNS],
            _effects(free, cohort),
            pd.DataFrame(_curves(free, cohort), columns=CURVE_COLUMNS),
            sample_size.sample_sizes(own),
        )
        for name, rows in zip(COLUMNS, found, strict=True):
            tables[name].append(_followed(rows, own, follow_ups.get(landmark)))
    return {name: pd.concat(parts) for name, parts in tables.items()}


def _effects(fit: Fit, cohort: Cohort) -> pd.DataFrame:
    rows = _slopes(fit, cohort)
    rare = rows["term"].isin(_rare_terms(fit, cohort)) & rows["estimate"].notna()
    log_ratio = rows["estimate"].mask(rows["aliased"] | rare)
    note = rows["note"].mask(rows["reduced"] & log_ratio.notna(), _REDUCED).mask(rows["aliased"], _ALIASED)
    with np.errstate(over="ignore"):  # per unit of a predictor on a tiny scale
        effects = rows.assign(
            ratio=np.exp(log_ratio),
            lower=np.exp(log_ratio - Z95 * rows["se"]),
            upper=np.exp(log_ratio + Z95 * rows["se"]),
            note=note.mask(rare, f"fewer than {SMALLEST_GROUP} people have it"),
        )
    return effects[EFFECT_COLUMNS]
