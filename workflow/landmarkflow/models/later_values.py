"""Predictors along a path, as they were measured again after the landmark. Only weights may use them."""

from dataclasses import replace

import numpy as np

from landmarkflow.data.cohort import Cohort, Paths
from landmarkflow.data.covariates import Column
from landmarkflow.data.design import Design
from landmarkflow.data.expressions import numbers
from landmarkflow.data.histories import CENSORED, last_by, run_ends
from landmarkflow.study.formula import column_behind, summary_named


def changes_along(cohort: Cohort, design: Design, pieces: Paths) -> np.ndarray:
    """How the design's columns (column, piece) have changed since the landmark. A new level changes nothing."""
    then = replace(cohort.people.only([*design.variables, *cohort.updates]), pasts={}, lenient=True).take(
        pieces.subject
    )
    columns = dict(then.columns)
    for name, updates in cohort.updates.items():
        last = last_by(updates.subject, updates.tick, pieces.subject, pieces.start)
        updated = (last >= 0) & (updates.subject[last] == pieces.subject)
        columns[name] = Column(np.where(updated, updates.values[last], columns[name].values), columns[name].levels)
    now, changes = replace(then, columns=columns), np.zeros((len(design.names), len(then)))
    for name in design.variables:
        if (
            (summary := summary_named(name))
            and column_behind(name) in cohort.updates
            and not then[column_behind(name)].levels
        ):
            moved = numbers(summary.measured.tree, now) - numbers(summary.measured.tree, then)
            columns[name] = Column(columns[name].values + np.nan_to_num(moved))  # it moves as what it sums up
    known = design.knows(now)
    changes[:, known] = design.matrix(now.take(known)) - design.matrix(then.take(known))
    return np.nan_to_num(changes)


def with_last_values(paths: Paths, subject: np.ndarray, tick: np.ndarray) -> Paths:
    """A value recorded at the time of censoring may be its cause, so it gets a piece too."""
    censored = paths.destination == CENSORED
    pieces = replace(paths, stop=paths.stop + censored).split(subject, tick)
    return replace(pieces, stop=pieces.stop - (run_ends(pieces.subject) & (pieces.destination == CENSORED)))
