"""Each visit with what was next known, and the predictors in between."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import Column, People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.design import Design, learn_design
from landmarkflow.data.expressions import satisfies
from landmarkflow.data.histories import CENSORED, last_by, ranges, run_ends, run_starts
from landmarkflow.data.selection import history_columns
from landmarkflow.data.summaries import learn_courses, with_summaries
from landmarkflow.data.times import NOISE
from landmarkflow.study.formula import SINCE_VISIT, column_behind, parse_condition, parse_formula

_INSTANT = 1e-7  # of the longest time: how long after a visit a death on its day comes


@dataclass(frozen=True)
class VisitPairs:
    """A pair is cut into pieces, within each of which the predictors and the period stay the same."""

    subject: np.ndarray  # (pair,)
    source: np.ndarray
    destination: np.ndarray  # the state next seen; CENSORED if only known not to be in an exact state
    pair: np.ndarray  # (piece,) in order
    length: np.ndarray
    period: np.ndarray  # how many cuts have passed
    people: People  # by piece
    designs: dict[str, Design]  # by formula


def pair_visits(
    dataset: Dataset, cohorts: Sequence[Cohort], formulas: Sequence[str], population: str, cuts: Sequence[float]
) -> VisitPairs:
    """A pair counts if it starts in the population, and lacks no predictor but those that the cohorts impute."""
    visits = dataset.visits
    assert visits
    scale, last = np.abs(dataset.histories.end).max(), run_ends(visits.subject)
    stop = np.where(last, dataset.histories.end[visits.subject], np.roll(visits.time, -1))
    seen = np.where(last, CENSORED, np.roll(visits.state, -1))
    lasts = (stop - visits.time > NOISE * scale) | np.isin(seen, dataset.graph.absorbing)
    rows = np.flatnonzero(np.isin(visits.state, dataset.graph.transient) & lasts)
    subject, start, stop = visits.subject[rows], visits.time[rows], stop[rows]

    variables = sorted({name for formula in formulas for name in parse_formula(formula).variables})
    pair, begin = _pieces(dataset, subject, start, stop, variables, cuts, NOISE * scale)
    length = np.maximum(np.where(run_ends(pair), stop[pair], np.roll(begin, -1)) - begin, _INSTANT * scale)
    judged = parse_condition(population).variables if population else ()
    people = _people(dataset, subject[pair], begin, [*variables, *judged], NOISE * scale, cohorts[0].people.baselines)

    imputed = {name for cohort in cohorts for formula in formulas for name in cohort.design(formula)[0].indicators}
    complete = np.ones(len(pair), bool)
    for name in set(variables) - imputed:
        complete &= ~np.isnan(people[name].values)
    designs = {formula: learn_design(formula, people.take(complete)) for formula in formulas}
    kept = np.bincount(pair, ~complete, len(rows)) == 0
    kept &= satisfies(population, people)[run_starts(pair)] == 1
    pieces = kept[pair]
    return VisitPairs(
        subject[kept],
        visits.state[rows][kept],
        seen[rows][kept],
        (np.cumsum(kept) - 1)[pair[pieces]],
        length[pieces],
        np.searchsorted(cuts, begin[pieces] + NOISE * scale),
        people.take(pieces),
        designs,
    )


def _pieces(
    dataset: Dataset,
    subject: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    variables: Sequence[str],
    cuts: Sequence[float],
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's pair and its start."""
    low, high = np.searchsorted(cuts, start + tolerance), np.searchsorted(cuts, stop - tolerance)
    pair, cut = ranges(low, np.maximum(high - low, 0))
    pairs, times = [np.arange(len(start)), pair], [start, np.array(cuts, float)[cut]]
    for name in dict.fromkeys(map(column_behind, variables)):
        measured = dataset.covariates.get(name)
        if measured and measured.subject is not None and measured.time is not None:
            low, high = (
                last_by(measured.subject, measured.time, subject, t) + 1 for t in (start + tolerance, stop - tolerance)
            )
            pair, row = ranges(low, np.maximum(high - low, 0))
            pairs.append(pair)
            times.append(measured.time[row])
    pair, time = np.concatenate(pairs), np.concatenate(times)
    order = np.lexsort((time, pair))
    order = order[run_starts(pair[order], time[order])]
    return pair[order], time[order]


def _people(
    dataset: Dataset,
    who: np.ndarray,
    when: np.ndarray,
    variables: Sequence[str],
    tolerance: float,
    baselines: dict[str, str],
) -> People:
    stays = last_by(dataset.histories.subject, dataset.histories.start, who, when + tolerance)
    columns, pasts = history_columns(dataset, stays, when) | {SINCE_VISIT: Column(np.zeros(len(who)))}, {}
    for name in set(map(column_behind, variables)) & set(dataset.covariates):
        columns[name], past = dataset.covariates[name].along(who, when, tolerance)
        if any(column_behind(variable) == name != variable for variable in variables):
            pasts[name] = past
    people = People(dataset.ids[who], columns, dataset.unusable, baselines, pasts)
    return with_summaries(people, variables, learn_courses(people, variables, np.ones(len(people))))
