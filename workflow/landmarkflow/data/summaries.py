"""The history functions of a formula, such as slope(bili), worked out from people's measurements."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from landmarkflow.data.covariates import Column, People
from landmarkflow.data.expressions import numbers
from landmarkflow.data.pasts import Course, Past
from landmarkflow.data.times import NOISE
from landmarkflow.study.formula import Expression, Summary, summary_named


def measurements(people: People, expression: Expression, look_back: float = np.inf, lenient: bool = False) -> Past:
    """Of an expression in one variable."""
    (variable,) = expression.variables
    past = people.pasts[variable]
    person, times, values = past.flat()
    recent = np.broadcast_to(past.now, len(people))[person] - times <= look_back * (1 + NOISE)
    column = Column(np.where(recent, values, np.nan), people.columns.get(variable, Column(values)).levels)
    return past.with_values(numbers(expression.tree, People(people.ids[person], {variable: column}, lenient=lenient)))


def _measured(people: People, names: Iterable[str]) -> dict[str, Summary]:
    """Those that can be worked out. A profile has no measurements, and gives such values itself."""
    summaries = {name: summary for name in names if (summary := summary_named(name))}
    return {name: summary for name, summary in summaries.items() if summary.measured.variables[0] in people.pasts}


def learn_courses(people: People, names: Iterable[str], weights: np.ndarray) -> dict[str, Course]:
    return {
        name: Course.learn(measurements(people, summary.measured, summary.look_back), weights)
        for name, summary in _measured(people, names).items()
        if summary.smoothed
    }


def with_summaries(people: People, names: Iterable[str], courses: Mapping[str, Course]) -> People:
    columns = {}
    for name, summary in _measured(people, names).items():
        past = measurements(_countable(people, summary), summary.measured, summary.look_back)
        if summary.function == "count" and summary.measured.tests:
            past = past.with_values(np.where(past.flat()[2], 1, np.nan))
        values = (
            courses[name].now(past)[summary.function == "slope"] if summary.smoothed else _plain(summary.function, past)
        )
        columns[name] = Column(values if summary.function == "count" else np.where(past.count > 0, values, np.nan))
    return replace(people, columns=people.columns | columns) if columns else people


def _countable(people: People, summary: Summary) -> People:
    """Merely to count a factor's values, its levels do not matter."""
    return replace(people, columns={}) if summary.function == "count" and not summary.measured.tests else people


def _plain(function: str, past: Past) -> np.ndarray:
    result, measured = past.count.astype(float), past.count > 0
    if function == "first":
        result[measured] = past.values[past.first[measured]]
    elif function != "count" and measured.any():
        combine = {"mean": np.add, "highest": np.maximum, "lowest": np.minimum}[function]
        result[measured] = combine.reduceat(past.values, past.first[measured])
    return result / np.maximum(past.count, 1) if function == "mean" else result
