"""What a study and a simulation study both declare."""

from functools import cached_property, partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from landmarkflow.errors import suggestion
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
from landmarkflow.study.formula import parse_formula
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import (
    DEFAULT_MODELS,
    REFERENCE,
    Blend,
    FittedMethod,
    Imported,
    Method,
    reference_method,
)
from landmarkflow.study.names import fold
from landmarkflow.study.settings import Bootstrap, Censoring, Missing, Multiple, Validation
from landmarkflow.study.targets import Target
from landmarkflow.study.targets.first_exit import NO_EXIT
from landmarkflow.study.targets.occupation import OCCUPATION


def _not_empty(values: Any) -> Any:
    if not values:
        raise mistake("give at least one.")
    return values


class Analysis(Section):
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
    missing: Missing = "exclude"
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
    def imputations(self) -> int:
        """0 without multiple imputation."""
        return self.missing.multiple if isinstance(self.missing, Multiple) else 0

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
                need_state(destination, states, name)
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


def need_state(name: str, states: dict[str, list[str]], *path: str) -> None:
    if name not in states:
        raise mistake(f"'{name}' is not a declared state. {suggestion(name, states)}", *path)
