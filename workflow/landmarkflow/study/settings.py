"""The small sections of a study file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from landmarkflow.study import limits
from landmarkflow.study.fields import (
    FormulaText,
    Name,
    Names,
    Section,
    Whole,
    mistake,
    one_or_many,
)
from landmarkflow.study.sources import Data


class Censoring(Section):
    predictors: FormulaText = "same"


class Validation(Section):
    folds: Annotated[Whole, Field(ge=2, le=limits.FOLDS)] = 5
    repeats: Annotated[Whole, Field(ge=1, le=limits.REPEATS)] = 1
    by: Name | None = Field(default=None, description="Hold out each value of this column in turn.")
    forward: bool = Field(default=False, description="With `by`: train on earlier values only.")
    external: Data | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.forward and not self.by:
            raise mistake("`forward` needs `by`, the column that orders the periods.", "forward")
        if self.by and self.repeats > 1:
            raise mistake("folds given by a column are the same every time; remove `repeats`.", "repeats")
        return self


class Bootstrap(Section):
    replicates: Annotated[Whole, Field(le=limits.REPLICATES)] = 200


class Updating(Section):
    subjects: Annotated[Names, Field(max_length=limits.CHOSEN_SUBJECTS)] = []


Format = Literal["svg", "pdf"]


class Report(Section):
    figures: Annotated[list[Format], one_or_many(Format)] = []
