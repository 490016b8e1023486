"""The `models` section of a study file. Each fitted method declares its own options, in its file under `models/`."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, GetPydanticSchema, model_validator

from landmarkflow.study.fields import ConditionText, DeclaredTarget, FormulaText, Names, Section, mistake
from landmarkflow.study.formula import parse_formula
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import TableSource

REFERENCE, DIRECT, TRANSITION = "reference", "direct", "transition"  # the routes; the first is also its model's name
DEFAULT_MODELS: dict[str, Any] = {
    "direct": {"method": "multinomial"},
    "transition": {"method": "cox"},
    "flexible": {"method": "flexible"},
    "blend": {"method": "blend", "of": ["direct", "transition", "flexible"]},
}
DEFAULT_MODELS_FOR_VISITS: dict[str, Any] = {
    "direct": {"method": "multinomial"},
    "transition": {"method": "panel"},
    "blend": {"method": "blend", "of": ["direct", "transition"]},
}

FITTED_METHODS: dict[str, type["FittedMethod"]] = {}  # filled as `landmarkflow.models` is imported


class FittedMethod(Section):
    """A model fitted to a sample. The class variables say what a fit depends on, and so when it is redone."""

    route: ClassVar[str]
    in_short: ClassVar[str] = "A model of its own kind; see Methods."  # for a reader who is no statistician
    per_study: ClassVar[bool] = False  # one fit serves every landmark
    per_target: ClassVar[bool] = True
    per_horizon: ClassVar[bool] = True
    weighted: ClassVar[bool] = False  # by the censoring model
    continuous: ClassVar[bool] = False  # it predicts at any horizon within the window
    needs_visits: ClassVar[bool] = False
    needs_dates: ClassVar[bool] = False  # of changes; so with visit data it predicts the state last seen
    has_hazards: ClassVar[bool] = False  # a Cox model per edge, whose assumptions can be checked
    tables: ClassVar[tuple[str, ...]] = ()  # of its own, which `describe` gives
    standing: ClassVar[float] = 1  # its share of a blend's weight before any evidence, beside another method's 1

    method: str
    predictors: FormulaText | None = None  # None takes the study's
    population: ConditionText | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for name in get_args(cls.model_fields["method"].annotation):
            FITTED_METHODS[name] = cls

    @property
    def formulas(self) -> list[str]:
        return [self.predictors or ""]

    @property
    def variables(self) -> list[str]:
        return sorted({name for formula in self.formulas for name in parse_formula(formula).variables})

    def check(self, graph: StateGraph, horizons: list[float], window: float) -> tuple[str, ...]:
        """A problem with the options in this study, followed by the keys that lead to it; or nothing."""
        return ()

    def fit(self, training: Any, like: Any) -> Any:
        """A `Training` to a `Fit`. A replicate gives the full data's fit as `like`, for penalties and a start."""
        raise NotImplementedError

    def replicates(self, training: Any, seed: int, numbers: Sequence[int]) -> tuple[Any, list[Any]] | None:
        """An all but unshrunk fit, and what stands in for refits to these replicates, if it has a quicker way."""
        return None

    def describe(self, training: Any, fitted: Any, unshrunk: Any) -> dict[str, Any]:
        return {}

    def sentence(self, time_unit: str, window: float) -> str:
        """For the report's Methods, following "'name' was"."""
        raise NotImplementedError


def reference_method(at_visits: bool) -> FittedMethod:
    name = "weighted_shares" if at_visits else "aalen_johansen"
    return FITTED_METHODS[name](method=name, predictors="")


def _blend_weights(value: Any) -> Any:
    if not isinstance(value, list | tuple) and value not in ("equal", "learned"):
        raise mistake("use equal, learned, or a list with one number for each member.")
    return value


class Blend(Section):
    method: Literal["blend"]
    of: Annotated[Names, Field(min_length=2)]
    weights: Annotated[Literal["equal", "learned"] | list[float], BeforeValidator(_blend_weights)] = "learned"

    @property
    def shares(self) -> dict[str, float]:
        """By member, if they are not learned."""
        shares = self.weights if isinstance(self.weights, list) else [1 / len(self.of)] * len(self.of)
        return dict(zip(self.of, shares, strict=True))

    @model_validator(mode="after")
    def _convex(self) -> "Blend":
        weights = self.weights
        if isinstance(weights, list) and (
            len(weights) != len(self.of) or min(weights) < 0 or abs(sum(weights) - 1) > 1e-10
        ):
            raise mistake("give one weight for each member, none negative, summing to 1.", "weights")
        return self


class DeclaredEstimand(Section):
    target: DeclaredTarget
    predictors: FormulaText
    censoring: FormulaText | None = Field(
        default=None, description="Censoring was assumed independent given these; by default the predictors."
    )


class Imported(TableSource):
    method: Literal["imported"]
    estimand: DeclaredEstimand
    evaluation: Literal["held_out", "apparent", "external"] = "held_out"


def _any_listed(_: Any, handler: Any) -> Any:
    """Called when a study is first validated, by which time the methods are listed."""
    declarable = [kind for kind in FITTED_METHODS.values() if kind.route != REFERENCE]
    union = reduce(or_, [*declarable, Blend, Imported])
    return handler.generate_schema(Annotated[union, Field(discriminator="method")])


Method = Annotated[FittedMethod | Blend | Imported, GetPydanticSchema(_any_listed)]
