"""From a YAML file to a validated study, with a line number on every problem."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from landmarkflow.errors import UserError, suggestion
from landmarkflow.study import limits

Declared = TypeVar("Declared", bound=BaseModel)
KeyPath = tuple[str | int, ...]

_PLAIN_MESSAGES = {
    "missing": "this key is required.",
    "model_type": "expected keys and values here, as in {key: value}.",
    "model_attributes_type": "expected keys and values here, as in {key: value}.",
    "dict_type": "expected keys and values here, as in {key: value}.",
    "string_type": "expected one name or value here.",
}


def load(path: Path, kind: type[Declared]) -> Declared:
    document = _Document(path)
    return validate(kind, document.content, document.locate)


def _by_name(where: KeyPath, message: str) -> str:
    return f"{'.'.join(map(str, where))}: {message}"


def validate(kind: type[Declared], content: Any, locate: Callable[[KeyPath, str], str] = _by_name) -> Declared:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = (locate(*problem) for detail in error.errors() for problem in _explain(detail))
        raise UserError(*dict.fromkeys(problems)) from None


def _explain(error: ErrorDetails) -> Iterator[tuple[KeyPath, str]]:
    where, context = error["loc"], error.get("ctx", {})
    if error["type"] == "extra_forbidden":
        yield where, f"unknown key. {error['input']}"
    elif error["type"] == "mistake":
        yield (*where, *context["path"]), context["message"]
    elif error["type"] == "union_tag_not_found":
        yield where, f"the key {context['discriminator']} is required."
    elif error["type"] == "union_tag_invalid":
        hint = suggestion(context["tag"], context["expected_tags"].replace("'", "").split(", "))
        key = context["discriminator"].strip("'")
        yield (*where, key), f"'{context['tag']}' is not a {key}. {hint}"
    elif error["type"] == "too_long":
        yield where, f"it has more entries than the limit of {context['max_length']:,}."
    else:
        given = f", not '{error['input'][:60]}'" if isinstance(error["input"], str) else ""
        yield where, _PLAIN_MESSAGES.get(error["type"], f"{error['msg']}{given}.")


class _Document:
    """YAML with every scalar kept as typed, so `No`, `1` and `007` stay names until the schema says."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[KeyPath, int] = {}
        try:
            with path.open("rb") as file:
                content = file.read(limits.YAML_BYTES + 1)
            if len(content) > limits.YAML_BYTES:
                raise UserError(f"{path} is larger than the limit of {limits.YAML_BYTES:,} bytes.")
            root = yaml.compose(content, Loader=yaml.BaseLoader)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        except RecursionError:
            raise UserError(f"{path} is nested deeper than the limit of {limits.YAML_DEPTH}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(
                f"{path}, line {line}: {error.problem}. Indent with spaces, not tabs, close every bracket, "
                "and quote text that holds ': ' or starts with a symbol."
            ) from None
        except yaml.YAMLError as error:
            raise UserError(f"{path} is not UTF-8 text; save it as UTF-8. ({error})") from None
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path} should hold keys and values; `landmarkflow init DIR` writes an example.")
        self.visited = 0
        self.content = self._convert(root, (), 0)

    def _convert(self, node: yaml.Node, where: KeyPath, depth: int) -> Any:
        self.lines.setdefault(where, node.start_mark.line + 1)
        self.visited += 1
        if depth > limits.YAML_DEPTH:
            raise UserError(f"{self.path} is nested deeper than the limit of {limits.YAML_DEPTH}.")
        if self.visited > limits.YAML_VALUES:
            raise UserError(f"{self.path} expands to more than the limit of {limits.YAML_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*where, i), depth + 1) for i, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key_node, item in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise UserError(f"{self.path}, line {line}: a key must be a plain name.")
            key = key_node.value.strip()
            if key in mapping:
                earlier = self.lines[(*where, key)]
                raise UserError(f"{self.path}, line {line}: '{key}' repeats line {earlier}. Keep one.")
            self.lines[(*where, key)] = line
            mapping[key] = self._convert(item, (*where, key), depth + 1)
        if isinstance(mapping.get("<<"), dict):
            return mapping.pop("<<") | mapping
        return mapping

    def locate(self, where: KeyPath, message: str) -> str:
        """Pydantic's paths also hold union tags, which the file does not; those are left out."""
        reached: KeyPath = ()
        for key in where:
            if (*reached, key) in self.lines:
                reached = (*reached, key)
        absent = where[-1:] if message == _PLAIN_MESSAGES["missing"] else ()
        name = ".".join(key for key in (*reached, *absent) if isinstance(key, str))
        return f"{self.path}, line {self.lines[reached]}: {name}: {message}"
