"""How objects become the plain records of a saved model, and back.

A form fixes a record's keys, so renaming a class or a field changes no file. docs/saved-model.md lists them all.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from landmarkflow.data.design import Block, Design
from landmarkflow.data.imputer import Imputer
from landmarkflow.data.pasts import Course
from landmarkflow.models.ridge import Regression
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets import read_target


@dataclass(frozen=True)
class Form:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


PLAIN = Form(lambda value: value, _tuples)  # text, a number, an array, None, or sequences of those


def record(kind: Callable[..., Any], fields: Mapping[str, Form], held_in: Mapping[str, str] | None = None) -> Form:
    """An object or None. `held_in` names the attribute of each key that has another name in the class."""
    attribute = {key: key for key in fields} | dict(held_in or {})

    def write(value: Any) -> Any:
        if value is None:
            return None
        return {key: form.write(getattr(value, attribute[key])) for key, form in fields.items()}

    def read(stored: Any) -> Any:
        if stored is None:
            return None
        return kind(**{attribute[key]: form.read(stored[key]) for key, form in fields.items()})

    return Form(write, read)


def plain(*keys: str) -> dict[str, Form]:
    return dict.fromkeys(keys, PLAIN)


def each(form: Form) -> Form:
    return Form(lambda items: [form.write(item) for item in items], lambda items: tuple(map(form.read, items)))


def pairs(form: Form = PLAIN) -> Form:
    """A mapping, as [key, value] pairs since its keys need not be text."""
    return Form(
        lambda mapping: [[key, form.write(value)] for key, value in mapping.items()],
        lambda stored: {_tuples(key): form.read(value) for key, value in stored},
    )


TARGET = Form(lambda target: target.name, read_target)
GRAPH = record(StateGraph, plain("states", "edges"))
REGRESSION = record(Regression, plain("centre", "intercepts", "slopes", "kept", "strength"))
COURSE = record(Course, plain("start", "span", "mean", "covariance", "noise"))
DESIGN = record(
    Design,
    plain("formula", "indicators", "names")
    | {"levels": pairs(), "knots": pairs(), "courses": pairs(COURSE)}
    | {"imputer": record(Imputer, plain("mean", "covariance"))}
    | {"blocks": each(record(Block, plain("columns", "margins")))},
)
