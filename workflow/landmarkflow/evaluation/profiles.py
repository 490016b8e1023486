"""The example people whose trajectories are drawn."""

from collections.abc import Mapping

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column, People
from landmarkflow.data.design import Design
from landmarkflow.data.histories import run_ends
from landmarkflow.errors import UserError, suggestion
from landmarkflow.evaluation.inference import LEVEL, p_value
from landmarkflow.models.cox_regression import CoxProblem
from landmarkflow.models.ridge import UNSHRUNK, Regression
from landmarkflow.models.risk_sets import RiskSets, Spells
from landmarkflow.study import limits
from landmarkflow.study.formula import HISTORY_VARIABLES, SINCE_VISIT
from landmarkflow.study.names import FLAGS, find_level, fold, value_key
from landmarkflow.study.schema import EVERYONE, RISK_BANDS

Declared = Mapping[str, Mapping[str, str | None]]


def choose_profiles(cohort: Cohort, declared: Declared, formula: str, population: str = "") -> dict[int, People]:
    """By origin. Unless declared, the variables that come from the history take the origin's typical values."""
    if len(cohort) < limits.SMALLEST_GROUP:
        return {}
    people = cohort.people
    of_history = (*HISTORY_VARIABLES, SINCE_VISIT) if cohort.visits else HISTORY_VARIABLES
    usable = {
        name: column for name, column in people.columns.items() if len(column.levels or ()) <= limits.FACTOR_LEVELS
    }
    if declared:
        names, given = (
            list(declared),
            [read_values(f"profiles.{name}", values, people) for name, values in declared.items()],
        )
    else:
        bands = _risk_bands(cohort, formula, population)
        names = list(bands)
        given = [
            {k: _typical(c.take(rows)) for k, c in usable.items() if k not in of_history} for rows in bands.values()
        ]
    profiles = {}
    for origin, rows in cohort.members.items():
        peers = rows if origin in cohort.sizeable else slice(None)
        history = {name: _typical(people.columns[name].take(peers)) for name in of_history}
        columns = {
            name: Column(np.array([(history | values).get(name, np.nan) for values in given]), column.levels)
            for name, column in usable.items()
        }
        profiles[origin] = People(np.array(names), columns, people.unusable)
    return profiles


def read_values(key: str, values: Mapping[str, str | None], people: People) -> dict[str, float]:
    """The values in the coding of the data's columns. `key` says where in the study file they stand."""
    coded = {}
    for variable, text in values.items():
        try:
            levels = people[variable].levels
            if text is None:
                continue
            value = float(FLAGS.get(value_key(text), text)) if levels is None else find_level(text, levels)
            if value is None:
                raise UserError(f"'{text}' is not a level of '{variable}'. {suggestion(text, levels or ())}")
            if not np.isfinite(value) or (fold(variable) in ("sojourn", SINCE_VISIT) and value < 0):
                raise ValueError
        except ValueError:
            raise UserError(f"{key}: '{text}' is not a possible value of '{variable}'.") from None
        except UserError as error:
            raise UserError(f"{key}: {error}") from None
        coded[fold(variable)] = float(value)
    return coded


def _typical(column: Column) -> float:
    """The commonest level, or a median: never half-way between 0 and 1, and rounded so that it is nobody's own."""
    known = column.values[~np.isnan(column.values)]
    if len(known) < limits.SMALLEST_GROUP:
        return np.nan
    if column.levels is not None:
        return float(np.bincount(known.astype(int)).argmax())
    low, median, high = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    rounded = round(median, 1 - int(np.floor(np.log10(high - low)))) if high > low else median
    return float(f"{rounded or median:.12g}")


def _risk_bands(cohort: Cohort, formula: str, population: str) -> dict[str, np.ndarray]:
    """Fifths of the cohort, so that a profile is nobody's own data.

    Risk is of absorption, or of any move if nobody is absorbed, from a Cox model stratified by origin.
    """
    inside = cohort.inside(population)
    if np.count_nonzero(inside) < limits.SMALLEST_GROUP:
        inside = np.ones(len(cohort), bool)
    if not formula:
        return {EVERYONE: np.flatnonzero(inside)}
    paths, (design, x) = cohort.paths, cohort.design(formula)
    last = paths.take(run_ends(paths.subject))
    event = np.isin(last.destination, cohort.graph.absorbing)
    if not event.any():
        last = paths.take(paths.firsts)
        event = last.destination >= 0
    offset = cohort.origin.astype(np.int64) * len(cohort.clock)
    sets = RiskSets(Spells(last.subject, offset, offset + last.stop, event), inside.astype(float), grouped=True)
    regression = CoxProblem(sets, x, design.blocks, UNSHRUNK).solve().regression
    risk = _clear_slopes(regression, design) @ x[:, inside] if regression else np.zeros(np.count_nonzero(inside))
    ranked = np.flatnonzero(inside)[np.argsort(risk.round(9), kind="stable")]
    size = max(int(np.ceil(len(ranked) / 5)), limits.SMALLEST_GROUP)
    starts = {name: int(place * (len(ranked) - size)) for name, place in RISK_BANDS.items()}
    return {name: ranked[start : start + size] for name, start in starts.items()}


def _clear_slopes(regression: Regression, design: Design) -> np.ndarray:
    """The slopes of the terms with a clear effect (Bonferroni), or else of the first term; 0 for the others.

    A profile that followed the noise in many slopes would lie where the fit is most wrong, outside its interval.
    """
    slopes, clear = regression.slopes[:, 0], np.zeros(len(regression.slopes), bool)
    if regression.errors is None:
        return slopes
    for block in design.blocks:
        p_values = [
            p_value(slopes[column] / regression.errors[column, 0], 1)
            for column in block.columns
            if column in regression.kept
        ]
        if min(p_values, default=1) < LEVEL / max(len(regression.kept), 1):
            clear[[*block.columns, *block.margins]] = True
    if not clear.any():
        clear[list(next((block.columns for block in design.blocks if slopes[list(block.columns)].any()), ()))] = True
    return slopes * clear
