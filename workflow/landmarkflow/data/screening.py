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
_WILD_GAP = 2  # times the range of all the other values; once is enough for a value that looks like a code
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
    refuse_foresight(
        dataset.graph,
        dataset.histories,
        sample,
        people_at(dataset, landmark, sample, suspects, every=False).only(suspects),
    )

    people = people_at(dataset, landmark, chosen.stays, chosen.variables, every=bool(baselines))
    for name, level in baselines.items():
        _check_baseline(name, level, dataset, people, formulas)
    factors = [factor for formula in formulas for factor in parse_formula(formula).factors.values()]
    cautions, heavy = [], []
    for name in sorted({name for factor in factors for name in factor.variables} - set(HISTORY_VARIABLES)):
        column = people[name]
        if len(people) and (share := np.isnan(column.values).mean()) > _HEAVY_IMPUTATION:
            heavy.append(f"{name} for {share:.0%}")
        logged = all(factor.text.startswith("log") for factor in factors if name in factor.variables)
        cautions += [
            f"{name} has the value {number_text(value)}, far from all its others, which can flatten its effect. "
            "Correct it, or list it under `na:` if it means missing."
            for value in (wild_values(column.values) if column.levels is None else ())
            if _is_a_code(value) or not logged
        ]
    if heavy:
        cautions.append(
            f"At landmark {landmark:g}, much is missing and has to be imputed: {', '.join(heavy)} of the cohort. Those "
            "effects and predictions rest on the imputation."
        )
    return cautions


def _is_a_code(value: float) -> bool:
    """Such as 9, -99 or 999.9."""
    return not number_text(value).strip("-.9")


def wild_values(values: np.ndarray) -> list[float]:
    """Up to two distinct values at each end that a wide gap parts from the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for low, high in sorted(product(range(3), repeat=2), key=sum, reverse=True):
        tame = slice(low, max(len(distinct) - high, 0))
        if len(distinct[tame]) < 2 or counts[tame].sum() < max(_FEWEST_TAME, (1 - _WILD_SHARE) * counts.sum()):
            continue
        wild, (first, last) = np.delete(distinct, tame), distinct[tame][[0, -1]]
        needed = np.array([1 if _is_a_code(value) else _WILD_GAP for value in wild]) * (last - first)
        if (np.maximum(first - wild, wild - last) > needed).all():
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
