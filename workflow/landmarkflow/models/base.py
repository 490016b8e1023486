"""What every fitted model offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, TypeVar

import numpy as np

from landmarkflow.data.covariates import People
from landmarkflow.data.design import Design
from landmarkflow.errors import UserError
from landmarkflow.models.equations import Equation, Size
from landmarkflow.models.equations import Row as Row
from landmarkflow.models.forms import DESIGN, Form, pairs, record
from landmarkflow.models.support import FEW_SUBJECTS, NOBODY, Support
from landmarkflow.models.training import BASIS, Basis
from landmarkflow.storable import storable
from landmarkflow.study.conservation import check_predictions
from landmarkflow.study.estimand import DATED, Estimand
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.methods import FittedMethod
from landmarkflow.study.targets import Process, Target

CURVE_STEPS = 50
_PEOPLE_PER_PASS = 16_384

Horizons = Sequence[float]
Groups = Mapping[Process, People]
MatrixRow = tuple[float, float, int, np.ndarray]  # start, stop, the state at the start, (state, person)


def curve_grid(window: float, horizons: Horizons) -> tuple[float, ...]:
    """Equal steps from 0 to the window's end, and the given horizons."""
    given = np.array(horizons)
    grid = window * np.arange(CURVE_STEPS + 1) / CURVE_STEPS
    apart = (np.abs(grid[:, None] - given) > 1e-9 * window).all(1)
    return tuple(np.union1d(grid[apart], given).tolist())


@dataclass(frozen=True)
class Fit:
    """A method's fit supplies `_predict`, `_support` and `_without_few`, and is `saved_as` a record."""

    one_curve: ClassVar[bool] = True  # all horizons come from one process

    basis: Basis
    designs: dict[str, Design]  # by formula

    @property
    def replicates(self) -> int:
        return 1

    def at(self, landmark: float) -> "Fit":
        return self

    def predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        """For people in the process's origin: (horizon, outcome, person), NaN where not estimable."""
        return self.predict_groups({process: people}, horizons)[process]

    def predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """`predict` for several origins at once, which some methods do faster than one by one."""
        able = {p: people for p, people in groups.items() if p.origin in self.basis.origins and len(people)}
        predicted = self._predict_groups(able, horizons)
        for process, probability in predicted.items():
            check_predictions(probability, process, self.one_curve)
        return {p: predicted[p] if p in predicted else self._blank(people, p, horizons) for p, people in groups.items()}

    def _blank(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        return np.full((len(horizons), len(process.outcomes), self.replicates * len(people)), np.nan)

    def _by_replicate(self, values: np.ndarray) -> np.ndarray:
        """A fit that stands for many replicates gives each one's people in turn."""
        return np.moveaxis(
            values.reshape(*values.shape[:-1], self.replicates, values.shape[-1] // self.replicates), -2, 0
        )

    def trace(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """Predictions at `curve_horizons`, stacked on the expected time spent in each outcome up to each."""
        return {p: self._with_time(curves, horizons) for p, curves in self.predict_groups(groups, horizons).items()}

    def traces(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """`trace` for each replicate that this stands for, along a new first axis."""
        return {process: self._by_replicate(curves) for process, curves in self.trace(groups, horizons).items()}

    def _with_time(self, probability: np.ndarray, horizons: Horizons) -> np.ndarray:
        areas = ((probability[1:] + probability[:-1]).T / 2 * np.diff(horizons)).T
        time = np.cumsum(np.concatenate([0 * probability[:1], areas]), axis=0)
        return np.array([probability, time if self.one_curve else time * np.nan])

    def moved_to(self, time: float) -> Self | None:
        """As seen from a time between this landmark and the one before, if the model can predict from there."""
        return None

    def knows(self, people: People) -> np.ndarray:
        """Who has no level that the cohort lacked."""
        return np.all([np.ones(len(people), bool), *(design.knows(people) for design in self.designs.values())], axis=0)

    def informants(self, origin: int) -> int:
        """How many subjects' outcomes the predictions from an origin rest on."""
        return self.basis.origins.get(origin, 0)

    def shareable(self) -> Self:
        """Without the origins whose predictions would tell of a few people's outcomes."""
        origins = {o: size for o, size in self.basis.origins.items() if self.informants(o) >= SMALLEST_GROUP}
        return replace(self._without_few(), basis=replace(self.basis, origins=origins))

    def curve_horizons(self, declared: Horizons) -> tuple[float, ...]:
        return curve_grid(self.basis.window, declared) if self.one_curve else tuple(declared)

    def support(self, process: Process, horizon: float) -> Support:
        subjects = self.basis.origins.get(process.origin, 0)
        if not subjects:
            return Support(obstacles=(NOBODY,))
        if reason := self.basis.unseen.get((process.origin, horizon)):
            return Support(obstacles=(reason,))
        small = Support(cautions=(f"only {subjects} subject(s)",)) if subjects < FEW_SUBJECTS else Support()
        return small + self._support(process, horizon)

    def estimand(self, target: Target, horizons: Horizons) -> Estimand:
        basis = self.basis
        return Estimand(
            self._target(target).name + (DATED if basis.dated else ""),
            basis.landmark,
            self._horizons(horizons),
            basis.graph.states,
            basis.population,
            basis.information,
            (basis.censoring,),
        )

    def equations(self) -> Iterator[Equation]:
        return iter(())

    def coefficients(self) -> Iterator[Row]:
        return (row for equation in self.equations() for row in equation.rows())

    def sizes(self) -> Iterator[Size]:
        return iter(())

    def pooled(self, fits: Sequence[Self]) -> Self:
        """One fit from those of several imputations, of which this is the first."""
        raise UserError(f"`missing: {{multiple: ...}}` cannot pool a {type(self).__name__}. Use `missing: impute`.")

    def compact(self, horizons: Horizons) -> "Fit":
        """As a saved replicate: small, and quick at these horizons, at the price of a little accuracy."""
        return self.shareable()

    def draws(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        """`predict` for each replicate that this stands for, along a new first axis."""
        return self._by_replicate(self.predict(people, process, horizons))

    def _edge_size(self, edge: int, design: Design, moves: float) -> Iterator[Size]:
        source = self.basis.graph.edges[edge][0]
        if not self.basis.few_in(source):
            yield Size(self._edge_keys(edge), len(design.names), self.basis.visitors[source], np.array([moves]))

    def _edge_keys(self, edge: int) -> Row:
        graph = self.basis.graph
        return dict(zip(["from", "to"], (graph.states[state] for state in graph.edges[edge]), strict=True))

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        """Rows of the transition matrices whose product gives the predictions, if the model has any."""
        return iter(())

    def _without_few(self) -> Self:
        raise NotImplementedError

    def _target(self, asked: Target) -> Target:
        return asked

    def _horizons(self, asked: Horizons) -> tuple[float, ...]:
        return tuple(horizon for horizon in asked if horizon <= self.basis.window)

    def _predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        return {process: self._predict(people, process, horizons) for process, people in groups.items()}

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        raise NotImplementedError

    def _support(self, process: Process, horizon: float) -> Support:
        raise NotImplementedError


@dataclass(frozen=True)
class TargetFit(Fit):
    """A model fitted to one target, which it alone can predict."""

    target: Target

    @property
    def design(self) -> Design:
        (design,) = self.designs.values()
        return design

    def predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        if others := {process.target for process in groups} - {self.target}:
            raise ValueError(f"a model fitted to '{self.target.name}' cannot predict '{others.pop().name}'")
        return super().predict_groups(groups, horizons)

    def _target(self, asked: Target) -> Target:
        return self.target


@dataclass(frozen=True)
class DrawnFit(Fit):
    """A model on the study's own time axis, whose coefficients may be those of many replicates at once."""

    def moved_to(self, time: float) -> Self:
        return replace(self, basis=replace(self.basis, landmark=time))

    def informants(self, origin: int) -> int:
        return self.basis.visitors.get(origin, 0)

    def _predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        if self.replicates > 1:
            return self._outcomes(people, process, horizons)
        passes = (people.take(slice(low, low + _PEOPLE_PER_PASS)) for low in range(0, len(people), _PEOPLE_PER_PASS))
        return np.concatenate([self._outcomes(part, process, horizons) for part in passes], axis=-1)

    def _outcomes(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        """(horizon, outcome, replicate and person)"""
        raise NotImplementedError


def by_outcome(states: np.ndarray, process: Process) -> np.ndarray:
    """From (horizon, derived state, person)."""
    outcomes = np.zeros((len(states), len(process.outcomes), states.shape[-1]))
    for state in process.reachable:
        outcomes[:, process.outcome_of[state]] += states[:, state]
    return outcomes


@storable
@dataclass(frozen=True)
class StudyFit:
    """What a method that is fitted per study gives: its one fit, as seen from each landmark."""

    fits: dict[float, Fit]

    def at(self, landmark: float) -> Fit:
        return self.fits[landmark]

    def pooled(self, fits: Sequence["StudyFit"]) -> "StudyFit":
        return StudyFit({at: fit.pooled([other.at(at) for other in fits]) for at, fit in self.fits.items()})


Fitted = Fit | StudyFit
SomeFit = TypeVar("SomeFit", bound=type[Fit])

_FORMS: dict[str, Form] = {}
_KINDS: dict[type, str] = {}
FIT = Form(
    lambda fit: {"kind": _KINDS[type(fit)]} | _FORMS[_KINDS[type(fit)]].write(fit),
    lambda stored: _FORMS[stored["kind"]].read(stored),
)


def saved_as(
    kind: str, fields: Mapping[str, Form], held_in: Mapping[str, str] | None = None
) -> Callable[[SomeFit], SomeFit]:
    """Declares a fit's record in a saved model, beyond its basis and designs."""

    def declare(cls: SomeFit) -> SomeFit:
        _KINDS[storable(cls)] = kind
        _FORMS[kind] = record(cls, {"basis": BASIS, "designs": pairs(DESIGN), **fields}, held_in)
        return cls

    return declare


def faint(penalty: float | str) -> float | str:
    """For intervals. A shrunk fit is biased, so one about it would miss; this ridge only keeps slopes finite."""
    return penalty if penalty == "none" else 1.0 if penalty == "auto" else min(float(penalty), 1.0)


def penalty_words(method: FittedMethod, penalty: float | str) -> str:
    if penalty == "none" or not any(method.formulas):
        return "unpenalised"
    if penalty == "auto":
        return "with a ridge penalty chosen by marginal likelihood"
    return f"with a ridge penalty of strength {penalty:g}"
