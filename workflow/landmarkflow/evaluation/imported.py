"""Predictions made elsewhere, read from a file and held to the same checks as fitted ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.dataset import match_ids
from landmarkflow.data.table import Table
from landmarkflow.errors import UserError, first_few
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.predictions import Predictions, blank_unsupported
from landmarkflow.models.base import Horizons, Support
from landmarkflow.models.saved import nearest
from landmarkflow.storable import storable
from landmarkflow.study.conservation import SUM_TOLERANCE, ConservationError, check_predictions
from landmarkflow.study.estimand import Estimand
from landmarkflow.study.formula import parse_formula
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import Imported
from landmarkflow.study.names import find_level, fold
from landmarkflow.study.targets import derive

_CAUSES = (
    "Likely causes: separate binary models for the outcomes, overlapping events (such as 'ever entered' beside "
    "'is in'), an omitted state, or values from different horizons or targets. Nothing is rescaled."
)


@storable
@dataclass(frozen=True)
class ImportedRows:
    """The file's rows for subjects in the data."""

    key: np.ndarray  # the hash of the id
    landmark: np.ndarray
    horizon: np.ndarray
    outcome: np.ndarray  # index into `names`
    origin: np.ndarray  # -1 where the file does not say
    probability: np.ndarray
    names: tuple[str, ...]
    rounding: float  # the most that one value can be off by


def read_imported(source: Imported, graph: StateGraph, ids: np.ndarray) -> ImportedRows:
    table = Table.read(source, ["landmark", "horizon", "outcome", "probability"])
    numbers = {name: table.numbers(name) for name in ("landmark", "horizon", "probability")}
    outcome, names = table.categories("outcome", keep=graph.states)
    for name, absent in {"outcome": outcome < 0, **{name: np.isnan(v) for name, v in numbers.items()}}.items():
        if absent.any():
            raise table.cell_error(name, absent, "Every row needs a value here.")
    if (
        "target" in table
        and (other := (table.text("target").fillna("").map(fold) != fold(source.estimand.target)).to_numpy()).any()
    ):
        raise table.cell_error(
            "target", other, f"The declared estimand is {source.estimand.target}; keep only its rows."
        )
    probability = numbers["probability"]
    if (outside := (probability < 0) | (probability > 1)).any():
        raise table.cell_error("probability", outside, "A probability lies between 0 and 1; it is not a percentage.")
    # Values are taken as rounded to the most decimals that any shows, and to no fewer than two.
    decimals = next((d for d in range(2, 12) if np.abs(probability - probability.round(d)).max() < 1e-13), 12)
    origin = table.states("origin", graph, {}) if "origin" in table else np.full(len(table), -1)
    subject = match_ids(table, pd.Index(ids, dtype="str"))
    if (subject < 0).all():
        raise table.error(f"none of its ids ({first_few(table.ids)}) has a history.")
    rounding = 0.5 * 10.0**-decimals
    if (probability > 0).any():  # or to a number of significant digits, which leaves large values coarser
        positive = probability[probability > 0]
        mantissa = positive / 10.0 ** np.ceil(np.log10(positive))
        digits = next((d for d in range(2, 12) if np.abs(mantissa - mantissa.round(d)).max() < 1e-13), 12)
        rounding = max(rounding, 0.5 * 10.0**-digits)
    known = subject >= 0
    key = pd.util.hash_array(ids.astype(object), categorize=False)[subject[known]]
    columns = (numbers["landmark"], numbers["horizon"], outcome, origin, probability)
    landmark, horizon, outcome, origin, probability = (column[known] for column in columns)
    return ImportedRows(key, landmark, horizon, outcome, origin, probability, tuple(names), rounding)


def imported_predictions(
    source: Imported, rows: ImportedRows, cohort: Cohort, follow_up: FollowUp, target: str, horizons: Horizons
) -> Predictions:
    """`target` is the study's. Where the file answers another question there is an estimand but no values."""
    graph, declared = cohort.graph, source.estimand
    here = ~np.isnan(nearest(rows.landmark, (cohort.landmark,)))
    subject = pd.Index(cohort.keys).get_indexer(rows.key[here])
    chosen, subject = np.flatnonzero(here)[subject >= 0], subject[subject >= 0]
    horizon = nearest(rows.horizon[chosen], tuple(horizons))
    processes = {origin: derive(graph, declared.target, origin) for origin in graph.transient}
    expected = tuple(dict.fromkeys(name for process in processes.values() for name in process.outcomes))
    strange = [name for name in rows.names if find_level(name, expected) is None]
    covered = tuple(np.unique(horizon[~np.isnan(horizon)]).tolist())
    estimand = Estimand(
        declared.target,
        cohort.landmark if here.any() else None,
        covered if len(covered) == len(horizons) else tuple(np.unique(rows.horizon[chosen]).tolist()),
        rows.names if strange else graph.states,
        cohort.population(np.bincount(subject, minlength=len(cohort)) > 0),
        parse_formula(declared.predictors).variables,
        (parse_formula(declared.predictors if declared.censoring is None else declared.censoring).variables,),
    )
    if strange or declared.target != target or not covered:
        return Predictions(estimand, {}, {})

    def refuse(who: np.ndarray, problem: str) -> None:
        if len(who):
            ids = first_few(cohort.people.ids[who])
            raise UserError(f"{source.path}: at landmark {cohort.landmark:g}, for subject {ids}, {problem}")

    stated = rows.origin[chosen]
    refuse(subject[(stated >= 0) & (stated != cohort.origin[subject])], "`origin` is not the state that they were in.")
    values = {}
    for origin, members in cohort.members.items():
        process = processes[origin]
        own = (cohort.origin[subject] == origin) & ~np.isnan(horizon)
        places = [find_level(name, process.outcomes) for name in rows.names]
        outcome = np.array([-1 if place is None else place for place in places])[rows.outcome[chosen[own]]]
        who, probability = subject[own], rows.probability[chosen[own]]
        refuse(
            who[(outcome < 0) & (probability > 0)], "an outcome that their origin does not have is given a probability."
        )
        shape = (len(horizons), len(process.outcomes), members.stop - members.start)
        valid = outcome >= 0
        place = np.ravel_multi_index(
            (np.searchsorted(horizons, horizon[own][valid]), outcome[valid], who[valid] - members.start), shape
        )
        given = np.bincount(place, minlength=np.prod(shape)).reshape(shape)
        refuse(
            members.start + np.nonzero(given > 1)[2],
            "an outcome is given twice. Keep one model's rows of one evaluation.",
        )
        array = np.where(
            given.any(1, keepdims=True), np.bincount(place, probability[valid], given.size).reshape(shape), np.nan
        )
        slack, total = rows.rounding * len(process.possible_outcomes), array.sum(1)
        if (wrong := np.abs(total - 1) > slack + SUM_TOLERANCE).any():
            problem = (
                f"the probabilities sum to {total[wrong][0]:.6g}, further from 1 than rounding explains. {_CAUSES}"
            )
            refuse(members.start + np.nonzero(wrong)[1], problem)
        try:
            check_predictions(array, process, one_curve=False, slack=slack)
        except ConservationError as error:
            raise UserError(f"{source.path}: {error}. Check the outcomes' names and the declared target.") from None
        values[origin] = array[None]
    support = {
        (origin, at): follow_up.support(origin, at)
        + Support(
            obstacles=("the file has no predictions here",)
            * (origin not in values or bool(np.isnan(values[origin][0, i]).all()))
        )
        for origin in graph.transient
        for i, at in enumerate(horizons)
    }
    return blank_unsupported(Predictions(estimand, {source.evaluation: values}, support), horizons)
