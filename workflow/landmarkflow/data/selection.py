"""Who is in the cohort at a landmark, and why the others are not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.covariates import Column, People
from landmarkflow.data.dataset import Dataset
from landmarkflow.data.design import learn_design
from landmarkflow.data.expressions import satisfies
from landmarkflow.data.histories import entering_stay, last_by, run_starts
from landmarkflow.data.summaries import learn_courses, with_summaries
from landmarkflow.data.times import NOISE
from landmarkflow.errors import Problems, UserError, first_few
from landmarkflow.storable import storable
from landmarkflow.study.formula import HISTORY_VARIABLES, SINCE_VISIT, column_behind, parse_condition, parse_formula

ANY = "any predictor"
TOO_OLD = "older than max_age"


@storable
@dataclass(frozen=True)
class Selection:
    stays: np.ndarray  # each member's stay at the landmark, ordered by origin and then id
    exclusions: dict[str, int]  # each subject counts under the first reason that applies
    candidates: np.ndarray  # the stays of everyone followed at the landmark, members or not
    variables: tuple[str, ...]  # that the predictors and the populations use
    eligible: int  # followed and in a population, whatever they lack
    missing: dict[str, int]  # among those: by predictor, and then lacking any


def landmark_tolerance(dataset: Dataset, landmark: float) -> float:
    """Uses nothing recorded after the landmark."""
    return NOISE * max(abs(landmark), np.abs(dataset.histories.entry).min(), 1e-3)


def history_columns(dataset: Dataset, stays: np.ndarray, now: float | np.ndarray) -> dict[str, Column]:
    histories = dataset.histories
    stays = entering_stay(histories.subject, histories.source)[stays]
    first = run_starts(histories.subject)[stays]
    entered = np.where(first, dataset.since[histories.subject[stays]], histories.start[stays])
    previous = np.where(first, 0, histories.source[stays - 1] + 1)
    return {
        "sojourn": Column(np.maximum(now - entered, 0)),
        "previous_state": Column(previous.astype(float), ("none", *dataset.graph.states)),
    }


def seen_now(people: People) -> People:
    """Unless told otherwise, a state is known as of the landmark."""
    return replace(people, columns={SINCE_VISIT: Column(np.zeros(len(people)))} | people.columns)


def people_at(
    dataset: Dataset, landmark: float, stays: np.ndarray, variables: Sequence[str] = (), every: bool = True
) -> People:
    """What was known at the landmark about the subjects of these stays. `variables` get their measurements too.

    Without `every`, other covariates are left out, unless a message will need to list them.
    """
    wanted = set(map(column_behind, variables))
    every = every or not wanted <= {*dataset.covariates, *HISTORY_VARIABLES}
    tolerance, subject = landmark_tolerance(dataset, landmark), dataset.histories.subject[stays]
    columns = {
        name: measured.known_at(landmark, tolerance, len(dataset.ids)).take(subject)
        for name, measured in dataset.covariates.items()
        if every or name in wanted
    }
    columns |= history_columns(dataset, stays, landmark)
    if visits := dataset.visits:
        elapsed = landmark - visits.time[last_by(visits.subject, visits.time, subject, landmark + tolerance)]
        columns[SINCE_VISIT] = Column(np.where(elapsed > tolerance, elapsed, 0))
    people = People(dataset.ids[subject], columns, dataset.unusable, newcomers=dataset.external)
    for variable in variables:
        name = column_behind(variable)
        if name != variable:
            people[name]  # refuses an unknown or a faulty column
        if name != variable and name in HISTORY_VARIABLES:
            raise UserError(f"'{variable}' needs a measured column, and '{name}' is computed from the history.")
        if (measured := dataset.covariates.get(name)) and (
            name != variable or (measured.time is not None and not measured.column.levels)
        ):
            people.pasts[name] = measured.past(landmark, tolerance, len(dataset.ids)).take(subject)
    return with_summaries(people, variables, learn_courses(people, variables, np.ones(len(people))))


def select(
    dataset: Dataset,
    landmark: float,
    formulas: Sequence[str] = (),
    populations: Sequence[str] = ("",),
    impute: bool = False,
) -> Selection:
    """Members are followed in a transient state, in any of the populations, and complete for every formula."""
    histories, moment = dataset.histories, landmark + landmark_tolerance(dataset, landmark)
    stays = np.flatnonzero((histories.start <= moment) & (histories.stop > moment))
    stays = stays[np.argsort(histories.source[stays], kind="stable")]
    ended = histories.end <= moment
    exclusions = {
        "not yet entered": int((histories.entry > moment).sum()),
        "absorbed": int((ended & histories.absorbed).sum()),
        "follow-up ended": int((ended & ~histories.absorbed).sum()),
    }
    exclusions["in a gap in observation"] = len(dataset.ids) - len(stays) - sum(exclusions.values())
    variables = sorted({name for formula in formulas for name in parse_formula(formula).variables})
    judged = sorted({name for text in populations if text for name in parse_condition(text).variables})
    problems = Problems()
    wanted = [*variables, *judged]
    people = people_at(dataset, landmark, stays, wanted, every=False)
    for name in wanted:
        with problems.collect():
            people[name]
    problems.raise_any()

    _need_sojourn(people, judged)
    inside = np.zeros((len(populations), len(people)))
    for row, condition in zip(inside, populations, strict=True):
        with problems.collect(f"population '{condition}': "):
            row[:] = satisfies(condition, people)
    problems.raise_any()
    kept = (inside == 1).any(0)
    unknown = ~kept & np.isnan(inside).any(0)
    exclusions["outside the population"] = int((~kept & ~unknown).sum())
    exclusions["population unknown"] = int(unknown.sum())
    _need_sojourn(people.take(kept), variables)
    lacking = {name: np.isnan(people[name].values[kept]) for name in variables}
    missing = {name: int(flags.sum()) for name, flags in lacking.items()}
    missing[ANY] = int(np.any(list(lacking.values()), axis=0).sum())
    eligible = int(kept.sum())
    for name in () if impute else variables:
        absent = kept & np.isnan(people[name].values)
        old = absent & _ever_measured(dataset, name, landmark)[histories.subject[stays]]
        exclusions[f"missing {name}"] = int((absent & ~old).sum())
        exclusions[f"{TOO_OLD}: {name}"] = int(old.sum())
        kept &= ~absent
    for formula in formulas:
        with problems.collect(f"predictors '{formula[:200]}': "):
            learn_design(formula, people.take(kept))
    problems.raise_any()
    counted = {reason: count for reason, count in exclusions.items() if count}
    return Selection(stays[kept], counted, stays, tuple(dict.fromkeys(wanted)), eligible, missing)


def _ever_measured(dataset: Dataset, name: str, landmark: float) -> np.ndarray:
    """By subject, whether there is a value up to the landmark, however old."""
    measured = dataset.covariates.get(name)
    if measured is None or measured.expires is None:
        return np.zeros(len(dataset.ids), bool)
    known = replace(measured, expires=None).known_at(landmark, landmark_tolerance(dataset, landmark), len(dataset.ids))
    return ~np.isnan(known.values)


def _need_sojourn(people: People, variables: Sequence[str]) -> None:
    if "sojourn" in variables and (unknown := np.isnan(people["sojourn"].values)).any():
        raise UserError(
            f"`sojourn` is unknown for subject {first_few(people.ids[unknown])}, who may have been in their first "
            "state for some time when follow-up began. Under `data.histories`, set `since:` to the column or the "
            "time at which they entered it, or to `entry` if that was when follow-up began."
        )
