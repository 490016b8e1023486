"""A look at a landmark's predictors before anything is fitted: what must be refused, and what a user should know."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.design import learn_design
from landmarkflow.data.foresight import SAMPLE, refuse_foresight
from landmarkflow.data.selection import Selection, people_at
from landmarkflow.errors import UserError, suggestion
from landmarkflow.study.formula import HISTORY_VARIABLES, parse_formula
from landmarkflow.study.names import find_level, fold, number_text

_HEAVY_IMPUTATION = 0.1
_WILD_GAP = 2  # times the range of all the other values
_WILD_SHARE = 0.25
_FEWEST_TAME = 20


def screen(
    dataset: Dataset,
    landmark: float,
    chosen: Selection,
    formulas: Sequence[str],
    baselines: Mapping[str, str],
    known_in_advance: Sequence[str],
) -> list[str]:
    """Gives the cautions."""
    suspects = sorted(set(chosen.variables) - {*HISTORY_VARIABLES, *map(fold, known_in_advance)})
    sample = chosen.candidates[:: len(chosen.candidates) // SAMPLE + 1]
    refuse_foresight(dataset.graph, dataset.histories, sample, people_at(dataset, landmark, sample).only(suspects))

    people = people_at(dataset, landmark, chosen.stays, chosen.variables)
    for name, level in baselines.items():
        _check_baseline(name, level, dataset, people, formulas)
    cautions = []
    for name in sorted({name for formula in formulas for name in parse_formula(formula).variables}):
        column = people[name]
        if len(people) and (share := np.isnan(column.values).mean()) > _HEAVY_IMPUTATION:
            cautions.append(
                f"At landmark {landmark:g}, {name} is missing and was imputed for {share:.0%} of the cohort, so its "
                "effect and their predictions are less sure than the intervals say."
            )
        if column.levels is None and name not in HISTORY_VARIABLES:
            cautions += [
                f"{name} has the value {number_text(value)}, far from all its others, which can flatten its effect. "
                "Correct it, list it under `na:` if it means missing, or transform the predictor."
                for value in wild_values(column.values)
            ]
    return cautions


def wild_values(values: np.ndarray) -> list[float]:
    """Up to two distinct values at each end that a wide gap parts from the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for low, high in sorted(product(range(3), repeat=2), key=sum, reverse=True):
        tame = slice(low, max(len(distinct) - high, 0))
        if len(distinct[tame]) < 3 or counts[tame].sum() < max(_FEWEST_TAME, (1 - _WILD_SHARE) * counts.sum()):
            continue
        wild, (first, last) = np.delete(distinct, tame), distinct[tame][[0, -1]]
        if (np.maximum(first - wild, wild - last) > _WILD_GAP * (last - first)).all():
            return wild.tolist()
    return []


def _check_baseline(name: str, level: str, dataset: Dataset, people: People, formulas: Sequence[str]) -> None:
    factors = [
        parse_formula(formula).factors[text] for formula in formulas for text in learn_design(formula, people).levels
    ]
    names = [factor.variables[0] for factor in factors if len(factor.variables) == 1]
    if fold(name) not in names:
        raise UserError(
            f"baselines: '{name}' is not a factor among the predictors. {suggestion(name, names)} "
            f"Numbers become categories with factor({name})."
        )
    column = dataset.covariates[fold(name)].column if fold(name) in dataset.covariates else people[name]
    levels = column.levels or tuple(map(number_text, np.unique(column.values[~np.isnan(column.values)])))
    if find_level(level, levels) is None:
        raise UserError(f"baselines: '{name}' has no level '{level}'. {suggestion(level, levels)}")
