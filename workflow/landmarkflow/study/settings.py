"""The small sections of a study file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from landmarkflow.study import limits
from landmarkflow.study.fields import (
    FormulaText,
    Name,
    Names,
    Positive,
    Section,
    Whole,
    ascending,
    mistake,
    no_repeats,
    one_or_many,
)
from landmarkflow.study.sources import Data

Risk = Annotated[float, Field(gt=0, lt=1)]
_THRESHOLDS = [0.01, 0.02, 0.03, 0.04, 0.05, 0.075, *(twentieths / 20 for twentieths in range(2, 20))]


class Censoring(Section):
    predictors: FormulaText = "same"


class Validation(Section):
    folds: Annotated[Whole, Field(ge=2, le=limits.FOLDS)] = 5
    repeats: Annotated[Whole, Field(ge=1, le=limits.REPEATS)] = 1
    by: Name | None = Field(default=None, description="Hold out each value of this column in turn.")
    forward: bool = Field(default=False, description="With `by`: train on earlier values only.")
    external: Data | None = None
    subgroups: Annotated[Names, Field(max_length=limits.SUBGROUPS)] = Field(
        default=[], description="Columns within whose levels scores and calibration are also given."
    )
    thresholds: Annotated[
        list[Risk], Field(min_length=1, max_length=limits.THRESHOLDS), one_or_many(Risk), AfterValidator(ascending)
    ] = Field(default=_THRESHOLDS, description="The risks at which one might act, for decision curves.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.forward and not self.by:
            raise mistake("`forward` needs `by`, the column that orders the periods.", "forward")
        if self.by and self.repeats > 1:
            raise mistake("folds given by a column are the same every time; remove `repeats`.", "repeats")
        return self


class Multiple(Section):
    multiple: Annotated[Whole, Field(ge=2, le=limits.IMPUTATIONS)] = Field(description="How many imputations.")


def _missing(value: Any) -> Any:
    if isinstance(value, dict) and set(value) == {"multiple"}:
        if not str(value["multiple"]).isdecimal() or not 2 <= int(value["multiple"]) <= limits.IMPUTATIONS:
            raise mistake(f"give a number of imputations from 2 to {limits.IMPUTATIONS}.", "multiple")
    elif not isinstance(value, Multiple) and value not in ("exclude", "impute"):
        raise mistake("use exclude, impute, or multiple imputation as in {multiple: 20}.")
    return value


Missing = Annotated[Literal["exclude", "impute"] | Multiple, BeforeValidator(_missing)]


def _two_values(values: list[str]) -> list[str]:
    if len(values) != 2:
        raise mistake("give two values. The contrast is the second less the first.")
    return no_repeats(values)


Contrast = Annotated[
    dict[Name, Annotated[list[Name], one_or_many(Name), AfterValidator(_two_values)]], Field(min_length=1)
]


class Bootstrap(Section):
    replicates: Annotated[Whole, Field(le=limits.REPLICATES)] = 200


class Updating(Section):
    subjects: Annotated[Names, Field(max_length=limits.CHOSEN_SUBJECTS)] = []


Format = Literal["svg", "pdf", "png"]


class Figures(Section):
    """Without a list of their own, charts are drawn for what the report opens with."""

    formats: Annotated[list[Format], one_or_many(Format), AfterValidator(no_repeats)] = ["svg"]
    origins: Names = []
    profiles: Names = []
    outcomes: Names = []
    horizons: Annotated[list[Positive], one_or_many(Positive), AfterValidator(no_repeats)] = []


def _figures(value: Any) -> Any:
    return value if isinstance(value, dict | Figures) else {"formats": value}


class Report(Section):
    figures: Annotated[Figures, BeforeValidator(_figures, json_schema_input_type=Figures | list[Format] | Format)] = (
        Figures(formats=[])
    )
