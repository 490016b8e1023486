"""A study's fitted models, with no subject's row in them, and predicting new people from those."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

import landmarkflow.models.fitting  # noqa: F401  (makes every kind of fit loadable)
from landmarkflow import storage
from landmarkflow.data.covariates import Column, People, read_column
from landmarkflow.data.expressions import numbers, satisfies
from landmarkflow.data.table import Table
from landmarkflow.errors import Problems, UserError, first_few
from landmarkflow.models.base import Fit
from landmarkflow.models.censoring import Reach
from landmarkflow.storable import storable
from landmarkflow.study.formula import parse_condition
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Process, derive

FORMAT = 2  # what it adds to format 1 are fields with defaults
_PEOPLE_PER_BLOCK = 100_000


def mix(members: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """A blend: missing wherever any member is."""
    return np.sum([weight * members[name] for name, weight in weights.items()], axis=0)


def stand_in(blended: np.ndarray, members: Sequence[np.ndarray], beyond: np.ndarray) -> np.ndarray:
    """Gives those beyond follow-up the mean of these members, if any. `beyond` is (horizon, person)."""
    if not members or not beyond.any():
        return blended
    return np.where(beyond[:, None] & ~np.isnan(blended), np.mean(members, axis=0), blended)


def predict_within(fit: Fit, people: People, process: Process, horizons: tuple[float, ...]) -> np.ndarray:
    """Predictions for those not known to be outside the fit's population, and NaN for the rest."""
    probability = fit.predict(people, process, horizons)
    condition = fit.basis.condition
    if condition and set(parse_condition(condition).variables) <= set(people.columns):
        return np.where(satisfies(condition, people) == 0, np.nan, probability)
    return probability


@storable
@dataclass(frozen=True)
class LandmarkModel:
    fits: dict[tuple[str, str], Fit]  # by model and target; the target is "" if one fit serves all
    blends: dict[tuple[str, str], dict[str, float]]  # each member's weight, by model and target
    followed: dict[tuple[str, str, int], np.ndarray]  # the horizons within follow-up, by model, target and origin
    ranges: dict[str, tuple[float, float] | None]  # of each predictor in training; None for a factor
    reach: Reach | None = None
    stand_ins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by blend

    @property
    def imputable(self) -> set[str]:
        """The predictors that were ever missing in training."""
        designs = [design for fit in self.fits.values() for design in fit.designs.values()]
        designs += [self.reach.design] if self.reach else []
        return {name for design in designs for name in design.indicators}

    def fit(self, model: str, target: str) -> Fit | None:
        return self.fits.get((model, target)) or self.fits.get((model, ""))

    def predict(self, people: People, process: Process, horizons: tuple[float, ...]) -> dict[str, np.ndarray]:
        """Each model's (horizon, outcome, person)."""
        found = {}
        for (name, target), fit in self.fits.items():
            if target in (process.target, ""):
                followed = self.followed[name, process.target, process.origin][:, None, None]
                found[name] = np.where(followed, predict_within(fit, people, process, horizons), np.nan)
        blends = {name: weights for (name, target), weights in self.blends.items() if target == process.target}
        beyond = self.beyond(people, horizons)
        for name, weights in blends.items():
            found[name] = stand_in(mix(found, weights), [found[own] for own in self.stand_ins.get(name, ())], beyond)
        return found

    def beyond(self, people: People, horizons: tuple[float, ...]) -> np.ndarray:
        return self.reach.beyond(people, horizons) if self.reach else np.zeros((len(horizons), len(people)), bool)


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


@storable
@dataclass(frozen=True)
class SavedModel:
    graph: StateGraph
    time_unit: str
    horizons: tuple[float, ...]
    targets: tuple[str, ...]
    models: tuple[str, ...]
    codes: dict[str, str]
    imputes: bool
    landmarks: dict[float, LandmarkModel]

    def save(self, path: Path) -> None:
        storage.save({"format": FORMAT, "model": self}, path)

    @staticmethod
    def load(path: Path) -> "SavedModel":
        try:
            if (found := storage.load(path, "format")) > FORMAT:
                raise UserError(f"{path} has format {found}, and this landmarkflow reads up to {FORMAT}. Upgrade it.")
            return storage.load(path, "model")
        except FileNotFoundError:
            raise UserError(f"There is no saved model at {path}. Run the study first.") from None
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
            raise UserError(f"{path} is damaged, or is not a model saved by landmarkflow.") from None

    def predict(self, table: Table) -> Iterator[Block]:
        """`table` has `id`, `landmark`, `state` and the predictors."""
        landmarks, origin, people = self._read(table)
        for landmark, model in self.landmarks.items():
            for state in self.graph.transient:
                rows = np.flatnonzero((landmarks == landmark) & (origin == state))
                for low in range(0, len(rows), _PEOPLE_PER_BLOCK):
                    part = people.take(rows[low : low + _PEOPLE_PER_BLOCK])
                    try:
                        yield from self._blocks(landmark, model, state, part)
                    except UserError as error:
                        raise table.error(f"at landmark {landmark:g}, {error}") from None

    def _blocks(self, landmark: float, model: LandmarkModel, origin: int, people: People) -> Iterator[Block]:
        if not any(origin in fit.basis.origins for fit in model.fits.values()):
            raise UserError(
                f"nobody in the study was in {self.graph.states[origin]}, or fewer than {SMALLEST_GROUP} were, so "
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
        beyond = model.beyond(people, self.horizons)
        for target in self.targets:
            process = derive(self.graph, target, origin)
            found = model.predict(people, process, self.horizons)
            for name in self.models:
                yield Block(name, landmark, process, people.ids, self.horizons, found[name], beyond, marks)

    def _read(self, table: Table) -> tuple[np.ndarray, np.ndarray, People]:
        problems, ids = Problems(), table.ids.to_numpy(object)
        with problems.collect():
            landmarks = nearest(table.numbers("landmark"), tuple(self.landmarks))
            if np.isnan(landmarks).any():
                fitted = first_few((f"{landmark:g}" for landmark in self.landmarks), 20)
                raise table.cell_error("landmark", np.isnan(landmarks), f"The fitted landmarks are {fitted}.")
        with problems.collect():
            origin = table.states("state", self.graph, self.codes)
            if (absorbed := np.isin(origin, self.graph.absorbing)).any():
                raise table.cell_error("state", absorbed, "That state is absorbing, so there is nothing to predict.")
        columns, model = {}, max(self.landmarks.values(), key=lambda own: len(own.fits))
        conditions = {fit.basis.condition for fit in model.fits.values()} - {""}
        judged = {name for text in conditions for name in parse_condition(text).variables if name in table}
        for name in sorted({*model.ranges, *judged}):
            with problems.collect():
                columns[name] = _new_column(table, name, name in model.ranges and model.ranges[name] is None)
                required = name == "sojourn" or (name in model.ranges and not self.imputes)
                if required and (absent := np.isnan(columns[name].values)).any():
                    raise table.cell_error(name, absent, "The model needs a value; fill it in.")
                if name == "sojourn" and (negative := ~(table.numbers(name) >= 0)).any():
                    raise table.cell_error(name, negative, "It is the time already spent in the state, 0 or more.")
        problems.raise_any()
        return landmarks, origin, People(ids, columns)


def _mark(marks: np.ndarray, chosen: np.ndarray, name: str) -> None:
    marks[chosen] += np.where(marks[chosen] == "", name, f", {name}")


def _new_column(table: Table, name: str, factor: bool) -> Column:
    if not factor or name in table.labels:
        return read_column(table, name)
    codes, values = table.categories(name)  # as written: the design matches them to its levels
    return Column(np.where(codes < 0, np.nan, codes), tuple(values))


def nearest(values: np.ndarray, options: tuple[float, ...]) -> np.ndarray:
    """The option that each value equals but for floating-point noise, or NaN."""
    matched = np.full(len(values), np.nan)
    for option in options:
        matched[np.abs(values - option) <= 1e-9 * abs(option)] = option
    return matched
