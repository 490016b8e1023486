"""The `models` section of a study file."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from landmarkflow.study.fields import (
    ConditionText,
    FormulaText,
    Name,
    Names,
    Penalty,
    Positive,
    Section,
    TargetName,
    mistake,
)
from landmarkflow.study.formula import parse_formula
from landmarkflow.study.sources import TableSource

REFERENCE = "reference"


class FittedMethod(Section):
    """A model fitted to a landmark cohort. The class variables say what a fit depends on."""

    per_target: ClassVar[bool] = True
    per_horizon: ClassVar[bool] = True
    weighted: ClassVar[bool] = False  # by the censoring model

    method: str
    predictors: FormulaText | None = None  # None takes the study's
    population: ConditionText | None = None

    @property
    def formulas(self) -> list[str]:
        return [self.predictors or ""]

    @property
    def variables(self) -> list[str]:
        return sorted({name for formula in self.formulas for name in parse_formula(formula).variables})


class Multinomial(FittedMethod):
    weighted = True

    method: Literal["multinomial"]
    penalty: Penalty = "auto"


class Cox(FittedMethod):
    per_target = per_horizon = False

    method: Literal["cox"]
    penalty: Penalty = "auto"
    clock: Literal["forward", "reset"] = "forward"
    propagation: Literal["product_limit", "exponential"] = "product_limit"
    edges: dict[Name, FormulaText] = Field(default={}, description="Predictors of single edges, named From->To.")

    @model_validator(mode="after")
    def _one_propagation(self) -> "Cox":
        if self.clock == "reset" and self.propagation == "exponential":
            raise mistake("exponential propagation needs `clock: forward`.", "propagation")
        return self

    @property
    def grouped(self) -> bool:
        """Each propagation has its own likelihood for ties: that for grouped times, or Breslow's."""
        return self.propagation == "product_limit"

    @property
    def formulas(self) -> list[str]:
        return [*super().formulas, *self.edges.values(), *(["sojourn"] if self.clock == "reset" else [])]


class IntervalSteps(FittedMethod):
    per_horizon = False
    weighted = True

    method: Literal["intervals"]
    step: Positive
    homogeneous: bool = False
    penalty: Penalty = "auto"


class AalenJohansen(FittedMethod):
    method: Literal["aalen_johansen"] = "aalen_johansen"


def _blend_weights(value: Any) -> Any:
    if not isinstance(value, list | tuple) and value not in ("equal", "learned"):
        raise mistake("use equal, learned, or a list with one number for each member.")
    return value


class Blend(Section):
    method: Literal["blend"]
    of: Annotated[Names, Field(min_length=2)]
    weights: Annotated[Literal["equal", "learned"] | list[float], BeforeValidator(_blend_weights)] = "learned"

    @model_validator(mode="after")
    def _convex(self) -> "Blend":
        weights = self.weights
        if isinstance(weights, list) and (
            len(weights) != len(self.of) or min(weights) < 0 or abs(sum(weights) - 1) > 1e-10
        ):
            raise mistake("give one weight for each member, none negative, summing to 1.", "weights")
        return self


class DeclaredEstimand(Section):
    target: TargetName
    predictors: FormulaText
    censoring: FormulaText | None = Field(
        default=None, description="Censoring was assumed independent given these; by default the predictors."
    )


class Imported(TableSource):
    method: Literal["imported"]
    estimand: DeclaredEstimand
    evaluation: Literal["held_out", "apparent", "external"] = "held_out"


Method = Annotated[Multinomial | Cox | IntervalSteps | Blend | Imported, Field(discriminator="method")]

FITTED_METHODS: dict[str, type[FittedMethod]] = {
    "multinomial": Multinomial,
    "cox": Cox,
    "intervals": IntervalSteps,
    "aalen_johansen": AalenJohansen,
}


def default_models() -> dict[str, Any]:
    return {
        "direct": Multinomial(method="multinomial"),
        "transition": Cox(method="cox"),
        "blend": Blend(method="blend", of=["direct", "transition"]),
    }
