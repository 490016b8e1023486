"""Predictions made elsewhere, read from a file and held to the same checks as fitted ones."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from landmarkflow.data.codes import read_states
from landmarkflow.data.cohort import Cohort
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.subjects import match_ids
from landmarkflow.data.table import Table
from landmarkflow.data.times import nearest
from landmarkflow.errors import UserError, first_few
from landmarkflow.evaluation.outcomes import FollowUp
from landmarkflow.evaluation.predictions import Predictions, blank_unsupported
from landmarkflow.models.base import Horizons
from landmarkflow.models.support import Support
from landmarkflow.storable import storable
from landmarkflow.study.conservation import RANGE_TOLERANCE, SUM_TOLERANCE, ConservationError, check_predictions
from landmarkflow.study.estimand import Estimand
from landmarkflow.study.formula import parse_formula
from landmarkflow.study.methods import Imported
from landmarkflow.study.names import find_level, fold
from landmarkflow.study.targets import Process, Target, derive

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


def read_imported(source: Imported, dataset: Dataset, frame: pd.DataFrame | None = None) -> ImportedRows:
    table = Table.read(source, ["landmark", "horizon", "outcome", "probability"], frame)
    graph = dataset.graph
    numbers = {name: table.numbers(name) for name in ("landmark", "horizon", "probability")}
    outcome, names = table.categories("outcome", keep=graph.states)
    for name, absent in {"outcome": outcome < 0, **{name: np.isnan(v) for name, v in numbers.items()}}.items():
        if absent.any():
            raise table.cell_error(name, absent, "Every row needs a value here.")
    if (
        "target" in table
        and (other := (table.text("target").fillna("").map(fold) != fold(source.estimand.target.name)).to_numpy()).any()
    ):
        raise table.cell_error(
            "target", other, f"The declared estimand is {source.estimand.target.name}; keep only its rows."
        )
    probability = numbers["probability"]
    if (outside := (probability < -RANGE_TOLERANCE) | (probability > 1 + RANGE_TOLERANCE)).any():
        raise table.cell_error("probability", outside, "A probability lies between 0 and 1; it is not a percentage.")
    origin = read_states(table, "origin", graph, {}) if "origin" in table else np.full(len(table), -1)
    subject = match_ids(table, pd.Index(dataset.ids, dtype="str"))
    if (subject < 0).all():
        raise table.error(f"none of its ids ({first_few(table.ids)}) has a history.")
    known = subject >= 0
    key = dataset.keys[subject[known]]
    columns = (numbers["landmark"], numbers["horizon"], outcome, origin, probability)
    landmark, horizon, outcome, origin, given = (column[known] for column in columns)
    return ImportedRows(key, landmark, horizon, outcome, origin, given, tuple(names), _rounding(probability))


def _rounding(probability: np.ndarray) -> float:
    """Half the last place shown, in decimals or in significant digits, taking there to be at least two."""
    positive = probability[probability > 1e-100]
    places = (
        next((d for d in range(2, 12) if np.abs(values - values.round(d)).max(initial=0) < 1e-13), 12)
        for values in (probability, positive / 10.0 ** np.ceil(np.log10(positive)))
    )
    return 0.5 * 10.0 ** -min(places)


def imported_predictions(
    source: Imported, rows: ImportedRows, cohort: Cohort, follow_up: FollowUp, target: Target, horizons: Horizons
) -> Predictions:
    """`target` is the study's. Where the file answers another question there is an estimand but no values."""
    graph, declared = cohort.graph, source.estimand
    here = ~np.isnan(nearest(rows.landmark, (cohort.landmark,)))
    subject = np.where(here, pd.Index(cohort.keys).get_indexer(rows.key), -1)
    horizon = np.where(subject >= 0, nearest(rows.horizon, tuple(horizons)), np.nan)
    processes = {origin: derive(graph, declared.target, origin) for origin in graph.transient}
    expected = tuple(dict.fromkeys(name for process in processes.values() for name in process.outcomes))
    strange = any(find_level(name, expected) is None for name in rows.names)
    # The file need not hold a horizon that is past follow-up, since no other model predicts it either.
    needed = [h for h in horizons if any(not follow_up.support(origin, h).obstacles for origin in cohort.members)]
    estimand = Estimand(
        declared.target.name,
        cohort.landmark if here.any() else None,
        tuple(horizons) if np.isin(needed, horizon).all() else tuple(np.unique(rows.horizon[here]).tolist()),
        rows.names if strange else graph.states,
        cohort.population(np.bincount(subject[subject >= 0], minlength=len(cohort)) > 0),
        parse_formula(declared.predictors).variables,
        (parse_formula(declared.predictors if declared.censoring is None else declared.censoring).variables,),
    )
    if strange or declared.target != target or np.isnan(horizon).all():
        return Predictions(estimand, {}, {})

    values, support = {}, {(o, h): follow_up.support(o, h) for o in graph.transient for h in horizons}
    for origin, members in cohort.members.items():
        chosen = np.flatnonzero((subject >= members.start) & (subject < members.stop) & ~np.isnan(horizon))
        place = (np.searchsorted(horizons, horizon[chosen]), subject[chosen] - members.start)
        try:
            array = _vectors(rows, chosen, place, len(horizons), cohort.people.ids[members], processes[origin])
        except (UserError, ConservationError) as error:
            raise UserError(f"{source.path}: at landmark {cohort.landmark:g}, {error}") from None
        values[origin] = array[None]
        for at, absent in zip(horizons, np.isnan(array[:, 0]), strict=True):
            if absent.any():
                lacking = (f"the file has no prediction for {absent.sum()} subject(s)",)
                support[origin, at] += Support(obstacles=lacking) if absent.all() else Support(cautions=lacking)
    return blank_unsupported(Predictions(estimand, {source.evaluation: values}, support), horizons)


def _vectors(
    rows: ImportedRows,
    chosen: np.ndarray,
    place: tuple[np.ndarray, np.ndarray],
    horizons: int,
    ids: np.ndarray,
    process: Process,
) -> np.ndarray:
    """(horizon, outcome, subject) for one origin, from its rows `own` with their horizons and subjects in `place`."""

    def refuse(who: np.ndarray, problem: str) -> None:
        if len(who):
            raise UserError(f"for subject {first_few(ids[who])}, {problem}")

    (at, who), probability, stated = place, rows.probability[chosen], rows.origin[chosen]
    refuse(who[(stated >= 0) & (stated != process.origin)], "`origin` is not the state that they were in.")
    places = [find_level(name, process.outcomes) for name in rows.names]
    outcome = np.array([-1 if index is None else index for index in places])[rows.outcome[chosen]]
    refuse(who[(outcome < 0) & (probability > 0)], "an outcome that their origin does not have is given a probability.")
    shape, valid = (horizons, len(process.outcomes), len(ids)), outcome >= 0
    cell = np.ravel_multi_index((at[valid], outcome[valid], who[valid]), shape)
    given = np.bincount(cell, minlength=prod(shape)).reshape(shape)
    refuse(np.nonzero(given > 1)[2], "an outcome is given twice. Keep one model's rows of one evaluation.")
    array = np.bincount(cell, probability[valid], given.size).reshape(shape)
    vectors = np.where(given.any(1, keepdims=True), array, np.nan)
    slack, total = rows.rounding * len(process.possible_outcomes), vectors.sum(1)
    if (wrong := np.abs(total - 1) > slack + SUM_TOLERANCE).any():
        problem = f"the probabilities sum to {total[wrong][0]:.6g}, further from 1 than rounding explains."
        refuse(np.nonzero(wrong)[1], f"{problem} {_CAUSES}")
    check_predictions(vectors, process, one_curve=False, slack=slack)
    return vectors
