"""Predicting a table of new people from a study's fitted models."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from landmarkflow.data.codes import read_states
from landmarkflow.data.covariates import Column, People, read_column
from landmarkflow.data.expressions import numbers
from landmarkflow.data.table import Table
from landmarkflow.data.times import nearest
from landmarkflow.errors import Problems, UserError, first_few
from landmarkflow.models.saved import LandmarkModel, SavedModel
from landmarkflow.study.formula import parse_condition
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Process, derive

_PEOPLE_PER_BLOCK = 100_000


@dataclass(frozen=True)
class Block:
    """One model's predictions for people who share a landmark and an origin."""

    model: str
    landmark: float
    process: Process
    ids: np.ndarray
    horizons: tuple[float, ...]
    probability: np.ndarray  # (horizon, outcome, person)
    extrapolated: np.ndarray  # (horizon, person)
    marks: dict[str, np.ndarray] = field(default_factory=dict)  # by column: (person,) the predictors concerned


def predict_table(saved: SavedModel, table: Table) -> Iterator[Block]:
    """`table` has `id`, `landmark`, `state` and the predictors."""
    landmarks, origin, people = _read(saved, table)
    for landmark, model in saved.landmarks.items():
        for state in saved.graph.transient:
            rows = np.flatnonzero((landmarks == landmark) & (origin == state))
            for low in range(0, len(rows), _PEOPLE_PER_BLOCK):
                part = people.take(rows[low : low + _PEOPLE_PER_BLOCK])
                try:
                    yield from _blocks(saved, landmark, model, state, part)
                except UserError as error:
                    raise table.error(f"at landmark {landmark:g}, {error}") from None


def _blocks(saved: SavedModel, landmark: float, model: LandmarkModel, origin: int, people: People) -> Iterator[Block]:
    if not any(origin in fit.basis.origins for fit in model.fits.values()):
        raise UserError(
            f"nobody in the study was in {saved.graph.states[origin]}, or fewer than {SMALLEST_GROUP} were, so "
            f"{first_few(people.ids)} cannot be predicted."
        )
    marks = {name: np.full(len(people), "", object) for name in ("outside_range", "imputed")}
    for name, bounds in model.ranges.items():
        absent = np.isnan(people[name].values)
        if absent.any() and name not in model.imputable:
            raise UserError(
                f"'{name}' is blank for {first_few(people.ids[absent])}. It never was in training, so the model "
                "cannot know what a blank means. Fill it in."
            )
        _mark(marks["imputed"], absent, name)
        if bounds is not None:
            values, slack = (numbers(parse_condition(f"`{name}`").tree, people), 1e-9 * max(map(abs, bounds)))
            _mark(marks["outside_range"], (values < bounds[0] - slack) | (values > bounds[1] + slack), name)
    beyond = model.beyond(people, saved.horizons)
    for target in saved.targets:
        process = derive(saved.graph, target, origin)
        by_model = model.predict(people, process, saved.horizons)
        for name in saved.models:
            yield Block(name, landmark, process, people.ids, saved.horizons, by_model[name], beyond, marks)


def _read(saved: SavedModel, table: Table) -> tuple[np.ndarray, np.ndarray, People]:
    problems, ids = Problems(), table.ids.to_numpy(object)
    with problems.collect():
        landmarks = nearest(table.numbers("landmark"), tuple(saved.landmarks))
        if np.isnan(landmarks).any():
            fitted = first_few((f"{landmark:g}" for landmark in saved.landmarks), 20)
            raise table.cell_error("landmark", np.isnan(landmarks), f"The fitted landmarks are {fitted}.")
        if (repeated := pd.MultiIndex.from_arrays([table.ids, landmarks]).duplicated()).any():
            advice = "An earlier row has the same id and landmark. Keep one, or give each its own id."
            raise table.cell_error(table.source.id, repeated, advice)
    with problems.collect():
        origin = read_states(table, "state", saved.graph, saved.codes)
        if (absorbed := np.isin(origin, saved.graph.absorbing)).any():
            raise table.cell_error("state", absorbed, "That state is absorbing, so there is nothing to predict.")
    columns, model = {}, max(saved.landmarks.values(), key=lambda candidate: len(candidate.fits))
    conditions = {fit.basis.condition for fit in model.fits.values()} - {""}
    judged = {name for text in conditions for name in parse_condition(text).variables if name in table}
    for name in sorted({*model.ranges, *judged}):
        with problems.collect():
            columns[name] = _new_column(table, name, name in model.ranges and model.ranges[name] is None)
            required = name == "sojourn" or (name in model.ranges and not saved.imputes)
            if required and (absent := np.isnan(columns[name].values)).any():
                raise table.cell_error(name, absent, "The model needs a value; fill it in.")
            if name == "sojourn" and (negative := ~(table.numbers(name) >= 0)).any():
                raise table.cell_error(name, negative, "It is the time already spent in the state, 0 or more.")
    problems.raise_any()
    return landmarks, origin, People(ids, columns)


def _mark(marks: np.ndarray, chosen: np.ndarray, name: str) -> None:
    marks[chosen] += np.where(marks[chosen] == "", name, f", {name}")


def _new_column(table: Table, name: str, factor: bool) -> Column:
    if not factor or table.labels(name):
        return read_column(table, name)
    codes, values = table.categories(name)  # as written: the design matches them to its levels
    return Column(np.where(codes < 0, np.nan, codes), tuple(values))
