"""What the model knows of a person at a landmark: a design's columns, with each marker's history summed up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from landmarkflow.data.covariates import Column, People
from landmarkflow.data.design import Design, learn_design
from landmarkflow.data.pasts import Course, Past
from landmarkflow.data.sample import AtLandmark
from landmarkflow.data.summaries import measurements, with_summaries
from landmarkflow.models.flexible.bases import Axis
from landmarkflow.storable import storable
from landmarkflow.study.formula import Expression, parse_formula
from landmarkflow.study.limits import SMALLEST_GROUP

_FEWEST_WITH_A_HISTORY = 20  # people
_FEWEST_VALUES = 6  # fewer make a grade, whose last value says it all


@storable
@dataclass(frozen=True)
class Marker:
    """A term that is measured repeatedly. A skewed one's course is followed in its `scores` at these `knots`."""

    term: int
    course: Course
    knots: np.ndarray  # empty if it is not skewed
    scores: np.ndarray

    def scored(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.knots, self.scores) if len(self.knots) else values

    def unscored(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.knots) if len(self.knots) else scores


@storable
@dataclass(frozen=True)
class Predictors:
    design: Design
    markers: tuple[Marker, ...] = ()
    limits: dict[int, tuple[float, float]] = field(default_factory=dict)  # by row; a value beyond one counts as it

    def expression(self, term: int) -> Expression:
        formula = parse_formula(self.design.formula)
        return formula.factors[formula.terms[term][0]]

    def name(self, term: int) -> str:
        terms = parse_formula(self.design.formula).terms
        return ":".join(terms[term]) if term < len(terms) else self.design.names[self.design.blocks[term].columns[0]]

    @property
    def marker_rows(self) -> dict[int, tuple[int, int]]:
        """By term: the rows of its slope, and of its last value less its level."""
        first = len(self.design.names)
        return {marker.term: (first + 2 * place, first + 2 * place + 1) for place, marker in enumerate(self.markers)}

    def matrix(self, people: People, now: float) -> np.ndarray:
        """(row, person). A marker's own column holds its level. Without a history, a value was measured now."""
        x = np.vstack([self.design.matrix(people), np.zeros((2 * len(self.markers), len(people)))])
        for marker, (slope, surprise) in zip(self.markers, self.marker_rows.values(), strict=True):
            (column,), expression = self.design.blocks[marker.term].columns, self.expression(marker.term)
            has_past = expression.variables[0] in people.pasts
            past = measurements(people, expression, lenient=True) if has_past else Past.single(now, x[column])
            level, x[slope] = marker.course.now(replace(past, values=marker.scored(past.values)))
            x[surprise] = np.where(past.count > 0, marker.scored(x[column]) - level, 0)
            x[column] = level
        return self.limited(x)

    def limited(self, x: np.ndarray) -> np.ndarray:
        for row, (low, high) in self.limits.items():
            np.clip(x[row], low, high, out=x[row])
        return x

    def with_limits(self, x: np.ndarray, people: int) -> "Predictors":
        """Half the range beyond a curve's outer knots, so that a few wild values cannot flatten its line."""
        rows = (
            block.columns[0] for block in self.design.blocks if len(block.columns) == 1 and people >= SMALLEST_GROUP
        )
        knots = {row: Axis.of(row, x[row], people).knots for row in rows}
        limits = {row: (at[0] - np.ptp(at) / 2, at[-1] + np.ptp(at) / 2) for row, at in knots.items() if len(at) > 2}
        return replace(self, limits=limits)


def learn_predictors(formula: str, views: Sequence[AtLandmark], histories: bool) -> Predictors:
    """One design for all landmarks. `views` are the sample's stacked parts."""
    variables, cohorts = parse_formula(formula).variables, [view.cohort for view in views]
    key = ("stacked design", formula, *(cohort.landmark for cohort in cohorts))
    design = cohorts[0].remember(
        key, lambda: learn_design(formula, _together([c.people.only(variables) for c in cohorts]))
    )
    pasts = {name: _longest_pasts(views, name) for name in cohorts[0].people.pasts if name in cohorts[-1].people.pasts}
    subjects = max(view.cohort.subject.max(initial=0) for view in views) + 1
    measured = People(np.full(subjects, ""), {name: cohorts[0].people[name] for name in pasts}, pasts=pasts)
    counts = np.zeros(subjects)
    for view in views:
        counts[view.cohort.subject] += view.weights
    design = design.with_courses_from(measured, counts)
    if design.knots or design.indicators:
        people = _together([with_summaries(c.people.only(variables), design.courses, design.courses) for c in cohorts])
        weights = np.concatenate([view.weights for view in views])
        design = design.with_knots_from(people, weights).imputing_from(people, weights)
    plain = Predictors(design)
    terms = range(len(parse_formula(formula).terms)) if histories else ()
    return replace(plain, markers=tuple(filter(None, (_marker(plain, term, measured, counts) for term in terms))))


def _together(parts: Sequence[People]) -> People:
    columns: Mapping[str, Column] = parts[0].columns
    joined = {
        name: Column(np.concatenate([part[name].values for part in parts]), column.levels)
        for name, column in columns.items()
    }
    return People(np.concatenate([part.ids for part in parts]), joined)


def _longest_pasts(views: Sequence[AtLandmark], name: str) -> Past:
    """By subject of the dataset: the measurements up to the last landmark that they reach."""
    subjects = max(view.cohort.subject.max(initial=0) for view in views) + 1
    first, count, offset = np.zeros(subjects, int), np.zeros(subjects, int), 0
    pasts = [view.cohort.people.pasts[name] for view in views]
    for view, past in zip(views, pasts, strict=True):
        first[view.cohort.subject], count[view.cohort.subject] = past.first + offset, past.count
        offset += len(past.times)
    times, values = (np.concatenate([getattr(past, part) for past in pasts]) for part in ("times", "values"))
    return Past(views[-1].cohort.landmark, times, values, first, count)


def _marker(predictors: Predictors, term: int, measured: People, counts: np.ndarray) -> Marker | None:
    design, expression = predictors.design, predictors.expression(term)
    alone = len(parse_formula(design.formula).terms[term]) == 1 and len(expression.variables) == 1
    numeric = expression.text not in design.levels and expression.text not in design.knots and not expression.tests
    if not (
        alone and numeric and expression.variables[0] in measured.pasts and not measured[expression.variables[0]].levels
    ):
        return None
    trained = np.flatnonzero(counts)
    past = measurements(replace(measured, columns={}).take(trained), expression, lenient=True)
    if np.count_nonzero(past.changing()) < _FEWEST_WITH_A_HISTORY or len(np.unique(past.values)) < _FEWEST_VALUES:
        return None
    axis = Axis.of(0, past.values, int(np.count_nonzero(past.count)))
    knots, scores = (axis.knots, axis.scores) if len(axis.knots) > 2 and axis.skewed else (np.empty(0), np.empty(0))
    scored = replace(past, values=np.interp(past.values, knots, scores)) if len(knots) else past
    return Marker(term, Course.learn(scored, counts[trained]), knots, scores)
