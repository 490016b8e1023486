"""What every fitted model offers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.covariates import People
from landmarkflow.data.design import Design
from landmarkflow.models.censoring import CensoringModel
from landmarkflow.models.ridge import Regression
from landmarkflow.storable import storable
from landmarkflow.study.conservation import check_predictions
from landmarkflow.study.estimand import Estimand, Population
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.limits import SMALLEST_GROUP
from landmarkflow.study.targets import Process

OK, WEAK, NOT_ESTIMABLE = "ok", "weak", "not_estimable"
NOBODY = "nobody is in this state at the landmark"
FEW_SUBJECTS = 30
FEW_EVENTS_PER_PARAMETER = 5
CURVE_STEPS = 50

Horizons = Sequence[float]
Groups = Mapping[Process, People]
Row = dict[str, Any]
MatrixRow = tuple[float, float, int, np.ndarray]  # start, stop, the state at the start, (state, person)


@storable
@dataclass(frozen=True)
class Support:
    """Whether one cell (landmark, origin, horizon, target) can be estimated, and how well."""

    obstacles: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    events_per_parameter: float = float("inf")

    def __add__(self, other: "Support") -> "Support":
        return Support(
            tuple(dict.fromkeys(self.obstacles + other.obstacles)),
            tuple(dict.fromkeys(self.cautions + other.cautions)),
            min(self.events_per_parameter, other.events_per_parameter),
        )

    @property
    def status(self) -> str:
        return NOT_ESTIMABLE if self.obstacles else WEAK if self.reason else OK

    @property
    def reason(self) -> str:
        sparse = self.events_per_parameter < FEW_EVENTS_PER_PARAMETER
        counts = (f"{self.events_per_parameter:.1f} events per parameter",) * sparse
        return "; ".join(self.obstacles or self.cautions + counts)


@dataclass(frozen=True)
class Training:
    """A fold or a bootstrap replicate is nothing but `weights`."""

    cohort: Cohort
    weights: np.ndarray  # (subject,) how many times each counts
    target: str
    horizons: tuple[float, ...]
    censoring: CensoringModel | None = None  # fitted with the same weights
    condition: str = ""  # the population outside which `weights` are 0

    @property
    def origins(self) -> dict[int, int]:
        """How many subjects each origin has to learn from, where it has any."""
        counts = {o: int(np.count_nonzero(self.weights[rows])) for o, rows in self.cohort.members.items()}
        return {origin: count for origin, count in counts.items() if count}

    def basis(self, information: Sequence[str], censoring: Sequence[str]) -> "Basis":
        cohort = self.cohort
        return Basis(
            cohort.graph,
            cohort.landmark,
            cohort.window,
            self.origins,
            self.condition,
            cohort.population(self.weights > 0),
            tuple(sorted(set(information))),
            tuple(sorted(set(censoring))),
            {state: int(np.count_nonzero(self.weights[who])) for state, who in cohort.visitors.items()},
        )


@storable
@dataclass(frozen=True)
class Basis:
    """What a model was really fitted to."""

    graph: StateGraph
    landmark: float
    window: float
    origins: dict[int, int]
    condition: str
    population: Population
    information: tuple[str, ...]
    censoring: tuple[str, ...]
    visitors: dict[int, int] = field(default_factory=dict)  # how many subjects had a stay in each state

    def few_in(self, state: int) -> bool:
        return self.visitors.get(state, 0) < SMALLEST_GROUP

    def secluded(self, state: int) -> bool:
        """Only a few were ever in it, all from the landmark. So nobody else's prediction needs their stays."""
        return self.few_in(state) and self.visitors.get(state, 0) == self.origins.get(state, 0)


def curve_grid(window: float, horizons: Horizons) -> tuple[float, ...]:
    """Equal steps from 0 to the window's end, and the given horizons."""
    given = np.array(horizons)
    grid = window * np.arange(CURVE_STEPS + 1) / CURVE_STEPS
    apart = (np.abs(grid[:, None] - given) > 1e-9 * window).all(1)
    return tuple(np.union1d(grid[apart], given).tolist())


@dataclass(frozen=True)
class Fit:
    """A new method supplies `_predict`, `_support` and `_without_few`, and is listed in `fitting`."""

    one_curve: ClassVar[bool] = True  # all horizons come from one process

    basis: Basis
    designs: dict[str, Design]  # by formula

    def predict(self, people: People, process: Process, horizons: Horizons) -> np.ndarray:
        """For people in the process's origin: (horizon, outcome, person), NaN where not estimable."""
        return self.predict_groups({process: people}, horizons)[process]

    def predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """`predict` for several origins at once, which some methods do faster than one by one."""
        able = {p: people for p, people in groups.items() if p.origin in self.basis.origins and len(people)}
        found = self._predict_groups(able, horizons)
        for process, probability in found.items():
            check_predictions(probability, process, self.one_curve)
        return {p: found[p] if p in found else blank(people, p, horizons) for p, people in groups.items()}

    def trace(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        """Predictions at `curve_horizons`, stacked on the expected time spent in each outcome up to each."""
        traces = {}
        for process, probability in self.predict_groups(groups, horizons).items():
            areas = (probability[1:] + probability[:-1]) / 2 * np.diff(horizons)[:, None, None]
            time = np.cumsum(np.concatenate([0 * probability[:1], areas]), axis=0)
            traces[process] = np.array([probability, time if self.one_curve else time * np.nan])
        return traces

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
        small = (f"only {subjects} subject(s)",) * (subjects < FEW_SUBJECTS)
        return Support(cautions=small) + self._support(process, horizon)

    def estimand(self, target: str, horizons: Horizons) -> Estimand:
        basis = self.basis
        return Estimand(
            self._target(target),
            basis.landmark,
            self._horizons(horizons),
            basis.graph.states,
            basis.population,
            basis.information,
            (basis.censoring,),
        )

    def coefficients(self) -> Iterator[Row]:
        return iter(())

    def matrices(self, people: People, process: Process, horizons: Horizons) -> Iterator[MatrixRow]:
        """Rows of the transition matrices whose product gives the predictions, if the model has any."""
        return iter(())

    def _without_few(self) -> Self:
        raise NotImplementedError

    def _target(self, asked: str) -> str:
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

    target: str

    @property
    def design(self) -> Design:
        (design,) = self.designs.values()
        return design

    def predict_groups(self, groups: Groups, horizons: Horizons) -> dict[Process, np.ndarray]:
        if others := {process.target for process in groups} - {self.target}:
            raise ValueError(f"a model fitted to '{self.target}' cannot predict '{others.pop()}'")
        return super().predict_groups(groups, horizons)

    def _target(self, asked: str) -> str:
        return self.target


def blank(people: People, process: Process, horizons: Horizons) -> np.ndarray:
    return np.full((len(horizons), len(process.outcomes), len(people)), np.nan)


def slope_rows(design: Design, regression: Regression, equation: int) -> Iterator[Row]:
    for column, (term, against) in enumerate(zip(design.names, design.against, strict=True)):
        kept = column in regression.kept
        yield {
            "term": term,
            "against": against,
            "reduced": regression.reduced,
            "aliased": column in regression.aliased,
            "estimate": regression.slopes[column, equation] if kept else np.nan,
            "se": regression.errors[column, equation] if kept and regression.errors is not None else np.nan,
            "centre": regression.centre[column],
            "penalty": regression.strength,
            "note": "" if kept else "dropped: constant or aliased in this fit",
        }
