"""Predicting a table of new people from a study's fitted models."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd

from landmarkflow.data.codes import read_states
from landmarkflow.data.covariates import Column, People, read_column
from landmarkflow.data.expressions import numbers
from landmarkflow.data.pasts import Past
from landmarkflow.data.summaries import with_summaries
from landmarkflow.data.table import Table
from landmarkflow.data.times import nearest
from landmarkflow.errors import Problems, UserError, first_few
from landmarkflow.models.new_histories import NewHistories
from landmarkflow.models.saved import LandmarkModel, SavedModel
from landmarkflow.study.formula import SINCE_VISIT, column_behind, parse_condition, summary_named
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Process, derive
from landmarkflow.threads import in_threads

_PEOPLE_PER_BLOCK = 65_536
_PEOPLE_PER_BLOCK_OF_INTERVALS = 1_000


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
    bounds: np.ndarray | None = None  # (lower or upper, horizon, outcome, person)


def predict_table(
    saved: SavedModel, table: Table, history: Table | None = None, intervals: bool = False
) -> Iterator[Block]:
    """`table` has `id`, `landmark`, `state` and the predictors, unless their measurements are in `history`."""
    if intervals and not saved.replicates:
        raise UserError(
            "This model has no bootstrap replicates to give intervals. Run with `bootstrap.replicates` above 0."
        )
    landmarks, origin, people = _read(saved, table, history)
    size = _PEOPLE_PER_BLOCK_OF_INTERVALS if intervals else _PEOPLE_PER_BLOCK
    groups = sorted(pd.Series(origin).groupby([landmarks, origin]).indices.items())

    def predict(part: tuple[float, int, np.ndarray]) -> list[Block]:
        landmark, state, rows = part
        try:
            return list(_blocks(saved, float(landmark), int(state), people.take(rows), intervals))
        except UserError as error:
            raise table.error(f"at landmark {landmark:g}, {error}") from None

    parts = ((*group, rows[low : low + size]) for group, rows in groups for low in range(0, len(rows), size))
    return chain.from_iterable(in_threads(predict, parts))


def _judged(model: LandmarkModel) -> set[str]:
    """The variables of the models' populations."""
    conditions = {fit.basis.condition for fit in model.fits.values()} - {""}
    return {name for text in conditions for name in parse_condition(text).variables}


def _summarised(model: LandmarkModel, landmark: float, people: People) -> People:
    """With the values of history functions. Without a history, a value is one measurement made at the landmark."""
    wanted = [name for name in sorted({*model.ranges, *_judged(model)}) if column_behind(name) in people.columns]
    single = {
        name: Past.single(landmark, people[name].values)
        for name in (column_behind(name) for name in wanted if summary_named(name))
    }
    pasts = single | {name: replace(past, now=landmark) for name, past in people.pasts.items()}
    designs = [design for fit in model.fits.values() for design in fit.designs.values()]
    courses = {
        name: course
        for design in [*designs, *([model.reach.design] if model.reach else [])]
        for name, course in design.courses.items()
    }
    names = [name for name in wanted if not ((summary := summary_named(name)) and summary.smoothed) or name in courses]
    return with_summaries(replace(people, pasts=pasts), names, courses)


def _blocks(saved: SavedModel, landmark: float, origin: int, people: People, intervals: bool) -> Iterator[Block]:
    model = saved.at(landmark)
    people = _summarised(model, landmark, people)
    if not any(origin in fit.basis.origins for fit in model.fits.values()):
        raise UserError(
            f"nobody in the study was in {saved.graph.states[origin]}, or fewer than {SMALLEST_GROUP} were, so "
            f"{first_few(people.ids)} cannot be predicted."
        )
    marks = {name: np.full(len(people), "", object) for name in ("outside_range", "imputed")}
    if "sojourn" not in model.ranges and any("sojourn" in fit.basis.information for fit in model.fits.values()):
        _mark(marks["imputed"], np.isnan(people["sojourn"].values), "sojourn")
    for name, bounds in model.ranges.items():
        if name not in people.columns:  # only a model that cannot predict from this time uses it
            continue
        absent = np.isnan(people[name].values)
        if absent.any() and name not in model.imputable:
            raise UserError(
                f"'{name}' is blank for {first_few(people.ids[absent])}. It never was in training, so the model "
                "cannot know what a blank means. Fill it in."
            )
        _mark(marks["imputed"], absent, name)
        if bounds is not None:
            values, slack = (numbers(ast.Name(name), people), 1e-9 * max(map(abs, bounds)))
            _mark(marks["outside_range"], (values < bounds[0] - slack) | (values > bounds[1] + slack), name)
    beyond = model.beyond(people, saved.horizons)
    for target in saved.targets:
        process = derive(saved.graph, target, origin)
        by_model = model.predict(people, process, saved.horizons)
        reach = {}
        if intervals:
            reach = model.bounds(by_model, saved.replicates_at(landmark, target), people, process, saved.horizons)
        for name in filter(by_model.__contains__, saved.models):
            yield Block(
                name, landmark, process, people.ids, saved.horizons, by_model[name], beyond, marks, reach.get(name)
            )


def _landmarks(saved: SavedModel, table: Table) -> np.ndarray:
    given, first, last = table.numbers("landmark"), min(saved.landmarks), max(saved.landmarks)
    landmarks = nearest(given, tuple(saved.landmarks))
    if any(fit.moved_to(first) for model in saved.landmarks.values() for fit in model.fits.values()):
        landmarks = np.where(np.isnan(landmarks) & (given > first) & (given < last), given, landmarks)
        advice = (
            f"The model predicts from {first:g} to {last:g}." if first < last else f"The fitted landmark is {first:g}."
        )
    else:
        fitted = first_few((f"{landmark:g}" for landmark in saved.landmarks), 20)
        advice = f"The fitted landmarks are {fitted}. Only a `flexible` or `panel` model predicts between them."
    if np.isnan(landmarks).any():
        raise table.cell_error("landmark", np.isnan(landmarks), advice)
    if (repeated := pd.MultiIndex.from_arrays([table.ids, landmarks]).duplicated()).any():
        advice = "An earlier row has the same id and landmark. Keep one, or give each its own id."
        raise table.cell_error(table.source.id, repeated, advice)
    return landmarks


def _read(saved: SavedModel, table: Table, history: Table | None) -> tuple[np.ndarray, np.ndarray, People]:
    problems, ids, histories = Problems(), table.ids.to_numpy(object), None
    with problems.collect():
        landmarks = _landmarks(saved, table)
        if history is not None:
            histories = NewHistories(history, saved.measurements, saved.time_unit, table.ids, landmarks)
    with problems.collect():
        origin = read_states(table, "state", saved.graph, saved.codes)
        if (absorbed := np.isin(origin, saved.graph.absorbing)).any():
            raise table.cell_error("state", absorbed, "That state is absorbing, so there is nothing to predict.")
    columns, model = {}, max(saved.landmarks.values(), key=lambda candidate: len(candidate.fits))
    columns_given = {
        name
        for name in _judged(model)
        if column_behind(name) in table or (histories and column_behind(name) in histories)
    }
    pasts = {}
    optional = {"sojourn"} & {name for fit in model.fits.values() for name in fit.basis.information}
    wanted = set(map(column_behind, {*model.ranges, *columns_given, *optional}))
    if saved.at_visits:
        wanted.discard(SINCE_VISIT)
        with problems.collect():
            columns[SINCE_VISIT] = _since_visit(table)
    for name in sorted(wanted):
        with problems.collect():
            factor = name in model.ranges and model.ranges[name] is None
            if histories and name in histories:
                columns[name], pasts[name] = histories.known(
                    name, _new_column(table, name, factor) if name in table else None
                )
            elif name not in table and (
                name not in model.ranges if name == "sojourn" else histories and histories.by_name
            ):
                columns[name] = Column(np.full(len(ids), np.nan), () if factor else None)
            else:
                columns[name] = _new_column(table, name, factor)
            required = name in model.ranges and (name == "sojourn" or not saved.imputes)
            if required and (absent := np.isnan(columns[name].values)).any():
                if name in pasts or name not in table:
                    lack = f"no value of '{name}' by the landmark, or only one older than `max_age`"
                    raise table.error(f"{first_few(ids[absent])} has {lack}.")
                raise table.cell_error(name, absent, "The model needs a value; fill it in.")
            if name == "sojourn" and name in table and (negative := table.numbers(name) < 0).any():
                raise table.cell_error(name, negative, "It is the time already spent in the state, 0 or more.")
    problems.raise_any()
    return landmarks, origin, People(ids, columns, pasts=pasts, newcomers=True)


def _since_visit(table: Table) -> Column:
    """Without the column, everyone's state is known as of the landmark."""
    values = table.numbers(SINCE_VISIT) if SINCE_VISIT in table else np.zeros(len(table))
    if (wrong := ~(values >= 0)).any():
        raise table.cell_error(SINCE_VISIT, wrong, "It is the time since the state was seen, 0 or more.")
    return Column(values)


def _mark(marks: np.ndarray, chosen: np.ndarray, name: str) -> None:
    marks[chosen] += np.where(marks[chosen] == "", name, f", {name}")


def _new_column(table: Table, name: str, factor: bool) -> Column:
    if not factor or table.labels(name):
        return read_column(table, name)
    codes, values = table.categories(name)  # as written: the design matches them to its levels
    return Column(np.where(codes < 0, np.nan, codes), tuple(values))
