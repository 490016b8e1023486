"""The study file as a whole."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from landmarkflow.errors import first_few, suggestion
from landmarkflow.study import limits
from landmarkflow.study.fields import (
    ConditionText,
    DeclaredTarget,
    FormulaText,
    Name,
    Names,
    Number,
    Positive,
    Section,
    Whole,
    ascending,
    checked,
    mistake,
    no_repeats,
    one_or_many,
)
from landmarkflow.study.formula import HISTORY_VARIABLES, parse_formula
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import (
    DEFAULT_MODELS,
    DEFAULT_MODELS_FOR_VISITS,
    REFERENCE,
    Blend,
    FittedMethod,
    Imported,
    Method,
    reference_method,
)
from landmarkflow.study.names import fold
from landmarkflow.study.settings import Bootstrap, Censoring, Report, Updating, Validation
from landmarkflow.study.sources import Data, Visits, Wide
from landmarkflow.study.targets import Target
from landmarkflow.study.targets.first_exit import NO_EXIT
from landmarkflow.study.targets.occupation import OCCUPATION

STUDY, EXTERNAL = "study", "external"  # the two roles of a cohort
DAYS_PER_UNIT = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}


def days_per(time_unit: str) -> float | None:
    return DAYS_PER_UNIT.get(fold(time_unit).removesuffix("s"))


def _not_empty(values: Any) -> Any:
    if not values:
        raise mistake("give at least one.")
    return values


class Analysis(Section):
    """What a study and a simulation study both declare."""

    title: str = ""
    time_unit: Name
    seed: Annotated[Whole, Field(lt=2**63)] = 1
    states: Annotated[dict[Name, Names], Field(min_length=2, max_length=limits.STATES)]
    landmarks: Annotated[
        list[Number], Field(min_length=1, max_length=limits.LANDMARKS), one_or_many(Number), AfterValidator(ascending)
    ]
    horizons: Annotated[
        list[Positive],
        Field(min_length=1, max_length=limits.HORIZONS),
        one_or_many(Positive),
        AfterValidator(ascending),
    ]
    predictors: FormulaText = ""
    targets: Annotated[
        list[DeclaredTarget], Field(min_length=1), one_or_many(DeclaredTarget), AfterValidator(no_repeats)
    ] = Field(default_factory=lambda: list[Target]([OCCUPATION]))
    window: Positive | None = None
    population: ConditionText = ""
    missing: Literal["exclude", "impute"] = "exclude"
    models: Annotated[dict[Name, Method], Field(max_length=limits.MODELS), BeforeValidator(_not_empty)] = Field(
        default_factory=lambda: dict[str, Any](DEFAULT_MODELS), validate_default=True
    )
    censoring: Censoring = Censoring()
    validation: Validation = Validation()
    bootstrap: Bootstrap = Bootstrap()

    @cached_property
    def graph(self) -> StateGraph:
        return StateGraph.declare(self.states)

    @property
    def at_visits(self) -> bool:
        return False

    @property
    def fit_window(self) -> float:
        return self.window or self.horizons[-1]

    @property
    def censoring_formula(self) -> str:
        return self.predictors if self.censoring.predictors == "same" else self.censoring.predictors

    @cached_property
    def fitted_models(self) -> dict[str, FittedMethod]:
        """The models fitted to cohorts, the reference last, with the study's defaults filled in."""
        declared = {name: model for name, model in self.models.items() if isinstance(model, FittedMethod)}
        declared[REFERENCE] = reference_method(self.at_visits)
        defaults = {"predictors": self.predictors, "population": self.population}
        return {
            name: model.model_copy(update={k: v for k, v in defaults.items() if getattr(model, k) is None})
            for name, model in declared.items()
        }

    @property
    def blends(self) -> dict[str, Blend]:
        return {name: model for name, model in self.models.items() if isinstance(model, Blend)}

    @property
    def stand_ins(self) -> dict[str, list[str]]:
        """By blend, who predicts for people beyond follow-up. Weights learned on the others say nothing of them."""
        return {
            name: [member for member in blend.of if not self.fitted_models[member].weighted and member != REFERENCE]
            if blend.weights == "learned"
            else []
            for name, blend in self.blends.items()
        }

    @property
    def routes(self) -> dict[str, str]:
        """Each model's route, or its method if it has none."""
        declared = {name: getattr(model, "route", model.method) for name, model in self.models.items()}
        return declared | {REFERENCE: REFERENCE}

    @property
    def model_names(self) -> list[str]:
        return [*self.models, REFERENCE]

    @property
    def predicting_models(self) -> list[str]:
        """Those that can predict for new people."""
        return [name for name in self.model_names if not isinstance(self.models.get(name), Imported)]

    @property
    def formulas(self) -> list[str]:
        """Every formula that a subject must be complete for."""
        used = {formula for model in self.fitted_models.values() for formula in model.formulas}
        return sorted((used | {self.censoring_formula}) - {""})

    @property
    def risk_formula(self) -> str:
        """What ranks subjects for the automatic profiles."""
        return self.predictors or next(iter(self.formulas), "")

    @property
    def variables(self) -> list[str]:
        return sorted({name for formula in self.formulas for name in parse_formula(formula).variables})

    @property
    def populations(self) -> list[str]:
        return sorted({model.population or "" for model in self.fitted_models.values()})

    @field_validator("states")
    @classmethod
    def _valid_graph(cls, states: dict[str, list[str]]) -> dict[str, list[str]]:
        folded = [fold(name) for name in states]
        for name, destinations in states.items():
            if name in ("all", "none", NO_EXIT) or "->" in name:
                raise mistake(f"a state cannot be called all, none or {NO_EXIT}, or contain '->'.", name)
            if folded.count(fold(name)) > 1:
                raise mistake("two states differ only by letter case or spacing.", name)
            if name in destinations:
                raise mistake("a state does not list itself; staying is always allowed.", name)
            for destination in destinations:
                _need_state(destination, states, name)
        if not any(states.values()):
            raise mistake("no state has a destination, so nothing can happen.")
        return states

    @model_validator(mode="after")
    def _valid_grid(self) -> Self:
        if self.fit_window < self.horizons[-1]:
            raise mistake(f"it must reach the longest horizon, {self.horizons[-1]:g}.", "window")
        for target in self.targets:
            self._check_target(target, "targets")
        cells = len(self.landmarks) * len(self.horizons) * len(self.targets) * len(self.models)
        if cells > limits.GRID_CELLS:
            raise mistake(
                f"landmarks x horizons x targets x models is {cells:,}; the limit is {limits.GRID_CELLS:,}.",
                "landmarks",
            )
        return self

    @model_validator(mode="after")
    def _valid_models(self) -> Self:
        for name, model in self.models.items():
            if name == REFERENCE:
                raise mistake("this name belongs to the Aalen-Johansen model, always added.", "models", name)
            if isinstance(model, FittedMethod):
                if problem := model.check(self.graph, self.horizons, self.fit_window):
                    raise mistake(problem[0], "models", name, *problem[1:])
                if model.needs_visits and not self.at_visits:
                    raise mistake("it needs `layout: visits`. For dated changes, use cox.", "models", name, "method")
            elif isinstance(model, Blend):
                self._check_blend(model, "models", name)
            elif isinstance(model, Imported):
                self._check_target(model.estimand.target, "models", name, "estimand", "target")
                if model.evaluation == "external" and not self.validation.external:
                    raise mistake("there is no `validation.external` cohort.", "models", name, "evaluation")
        return self

    def _check_target(self, target: Target, *path: str) -> None:
        checked(partial(target.process, self.graph), self.graph.transient[0], *path)

    def _check_blend(self, blend: Blend, *path: str) -> None:
        for member in blend.of:
            if member not in self.fitted_models:
                hint = suggestion(member, self.fitted_models)
                raise mistake(f"'{member}' is not a model fitted in this study. {hint}", *path, "of")
        if len({self.fitted_models[member].population for member in blend.of}) > 1:
            raise mistake("its members have different populations, so they cannot be mixed.", *path, "of")
        dated = [member for member in blend.of if self.at_visits and self.fitted_models[member].needs_dates]
        if 0 < len(dated) < len(blend.of):
            advice = "Use `method: panel` for the transitions."
            raise mistake(
                f"'{dated[0]}' predicts the state last seen, and others the true state. {advice}", *path, "of"
            )


def _need_state(name: str, states: dict[str, list[str]], *path: str) -> None:
    if name not in states:
        raise mistake(f"'{name}' is not a declared state. {suggestion(name, states)}", *path)


class Study(Analysis):
    """A landmarkflow study."""

    data: Data
    baselines: dict[Name, Name] = Field(default={}, description="For a factor, the level that ratios are against.")
    known_in_advance: Names = Field(default=[], description="Predictors that rightly foretell a transition.")
    profiles: Annotated[dict[Name, dict[Name, str | None]], Field(max_length=limits.PROFILES)] = {}
    updating: Updating = Updating()
    report: Report = Report()

    @model_validator(mode="before")
    @classmethod
    def _models_for_visits(cls, value: Any) -> Any:
        with suppress(TypeError, KeyError):
            if value["data"]["histories"]["layout"] == "visits" and value.get("models") is None:
                return value | {"models": DEFAULT_MODELS_FOR_VISITS}
        return value

    @property
    def at_visits(self) -> bool:
        return isinstance(self.data.histories, Visits)

    @property
    def cohorts(self) -> dict[str, Data]:
        return {STUDY: self.data} | ({EXTERNAL: self.validation.external} if self.validation.external else {})

    def models_at(self, role: str, target: Target) -> list[str]:
        """Those with predictions there. An imported target that the study lacks meets the first, as a mismatch."""
        names = []
        for name in self.model_names:
            if isinstance(model := self.models.get(name), Imported):
                declared = model.estimand.target if model.estimand.target in self.targets else self.targets[0]
                if declared != target or (model.evaluation == EXTERNAL) != (role == EXTERNAL):
                    continue
            names.append(name)
        return names

    @model_validator(mode="after")
    def _valid_data(self) -> Self:
        self._check_data(self.data, "data")
        if self.validation.external:
            self._check_data(self.validation.external, "validation", "external")
        needed = {name for model in self.fitted_models.values() for name in model.variables}
        for name, values in self.profiles.items():
            given = {fold(key) for key, value in values.items() if value is not None}
            absent = sorted(needed - given - set(HISTORY_VARIABLES))
            if absent and self.missing == "exclude":
                raise mistake(f"give a value for {first_few(absent)}.", "profiles", name)
        return self

    def _check_data(self, data: Data, *path: str) -> None:
        histories = data.histories
        for state in histories.codes.values():
            _need_state(state, self.states, *path, "histories", "codes")
        if initial := getattr(histories, "initial", None):
            _need_state(initial, self.states, *path, "histories", "initial")
        if isinstance(histories, Wide):
            for state in histories.entered:
                _need_state(state, self.states, *path, "histories", "entered", state)
        if isinstance(histories, Visits):
            for state in histories.exact or ():
                _need_state(state, self.states, *path, "histories", "exact")
                if self.states[state]:
                    raise mistake(
                        f"'{state}' is not absorbing, and only those can be exact.", *path, "histories", "exact"
                    )
        if data.time_origin and days_per(self.time_unit) is None:
            raise mistake("dates need a time unit of hours, days, weeks, months or years.", "time_unit")
        if data.time_of_day and not data.time_origin:
            raise mistake("it applies to dates, so it needs `time_origin`.", *path, "time_of_day")
        if any(table.max_age and not table.time for table in data.covariates):
            raise mistake("`max_age` needs `time`, the column of measurement times.", *path, "covariates")
