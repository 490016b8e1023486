"""Value types shared by the sections of a study file. YAML scalars arrive as text."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from landmarkflow.errors import UserError, suggestion
from landmarkflow.study.formula import parse_condition, parse_formula
from landmarkflow.study.targets import Target, read_target

T = TypeVar("T")


def mistake(message: str, *path: str | int) -> PydanticCustomError:
    """A validation error about the key at `path` below the section being checked."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "path": path})


def checked(check: Callable[[Any], T], text: Any, *path: str | int) -> T:
    try:
        return check(text)
    except UserError as error:
        raise mistake(str(error), *path) from None


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        """A key left empty takes its default. An unknown one gets a suggestion, which its error then carries."""
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        return {
            key: item if key in known else suggestion(str(key), known)
            for key, item in value.items()
            if item is not None or key not in known
        }


def _number(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"\d ?,", value):
        raise mistake(f"'{value}' is not one number. Use a decimal point, and brackets round a list: [1, 2.5].")
    if isinstance(value, str) and re.fullmatch(r"0\d\d", value):
        raise mistake(f"'{value}' looks like part of a number with a thousands comma. Write 1000, not 1,000.")
    return value


def _whole(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d", value) else value


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _formula(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " + ".join(value)
    if not isinstance(value, str):
        return value
    text = " ".join(value.split()).removeprefix("~").strip()
    if text.lower() == "none":
        return ""
    checked(parse_formula, text)
    return text


def _condition(text: str) -> str:
    if text.lower() in ("", "all"):
        return ""
    checked(parse_condition, text)
    return text


def _target(value: Any) -> Target:
    return value if isinstance(value, Target) else checked(read_target, value)


def _penalty(value: Any) -> Any:
    if value in ("auto", "none"):
        return value
    try:
        if float(value) == 0 or 1e-6 <= float(value) < 1e100:
            return float(value) or "none"
    except (TypeError, ValueError):
        pass
    raise mistake(f"'{value}' is not a penalty. Use auto, none or a number of at least 1e-6.")


def no_repeats(values: list[T]) -> list[T]:
    seen = set()
    for value in values:
        if value in seen:
            raise mistake(f"{getattr(value, 'name', value)} is listed twice.")
        seen.add(value)
    return values


def ascending(values: list[float]) -> list[float]:
    return sorted(no_repeats(values))


def one_or_many(item: Any) -> BeforeValidator:
    """Lets a list of one be typed without brackets."""
    return BeforeValidator(_listed, json_schema_input_type=list[item] | item | None)


Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], one_or_many(Name), AfterValidator(no_repeats)]
Number = Annotated[float, Field(gt=-1e15, lt=1e15), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0, lt=1e15), BeforeValidator(_number)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
FormulaText = Annotated[str, BeforeValidator(_formula, json_schema_input_type=str | list[str])]
ConditionText = Annotated[str, AfterValidator(_condition)]
DeclaredTarget = Annotated[
    Target,
    PlainValidator(_target, json_schema_input_type=str | dict[str, list[str] | str]),
    PlainSerializer(lambda target: target.name, return_type=str),
]
Penalty = Annotated[Literal["auto", "none"] | float, BeforeValidator(_penalty)]
