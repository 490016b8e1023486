"""The tables of slopes: the prediction model's own, and unshrunk ratios with intervals for inference."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.models.base import Fit, Fitted, fit_model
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


def _rows(fit: Fit, follow_up: FollowUp | None) -> pd.DataFrame:
    """Without the cells that are past follow-up."""
    rows = pd.DataFrame(fit.coefficients(), columns=[*COEFFICIENT_COLUMNS, "against", "reduced", "aliased"])
    rows = rows.astype({"estimate": float, "se": float, "horizon": float, "reduced": bool, "aliased": bool})
    if follow_up is not None:
        for (state, horizon), cell in rows.groupby(["origin", "horizon"]):
            origin = fit.basis.graph.states.index(state)
            origins = [origin] if origin in follow_up.poor else list(follow_up.poor)  # a step may start elsewhere
            if not any(follow_up.covers(origin, [horizon])[0] for origin in origins):
                rows = rows.drop(cell.index)
    return rows.assign(landmark=fit.basis.landmark)


def _rare_terms(fit: Fit, cohort: Cohort) -> set[str]:
    """Those whose ratio would tell of a few people's outcomes."""
    rare = set()
    for design in fit.designs.values():
        x = replace(design, fills={}).matrix(cohort.people)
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
    coefficients, effects = [], []
    for landmark, cohort in training.sample.cohorts.items():
        coefficients.append(_rows(fitted.at(landmark), follow_ups.get(landmark))[COEFFICIENT_COLUMNS])
        effects.append(_effects(unshrunk.at(landmark), cohort, follow_ups.get(landmark)))
    return {"coefficients": pd.concat(coefficients), "effects": pd.concat(effects)}


def _effects(fit: Fit, cohort: Cohort, follow_up: FollowUp | None) -> pd.DataFrame:
    rows = _rows(fit, follow_up)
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
