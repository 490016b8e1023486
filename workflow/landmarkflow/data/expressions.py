"""The value of a parsed expression for some people. True is 1, false 0, and unknown NaN."""

import ast
from collections.abc import Callable

import numpy as np

from landmarkflow.data.covariates import Column, People, recode
from landmarkflow.errors import UserError, first_few, suggestion
from landmarkflow.study.formula import parse_condition
from landmarkflow.study.names import FLAGS, find_level, number_text, value_key

_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor"]},
    "I": np.positive,
    "min": np.minimum,
    "max": np.maximum,
}
_OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def evaluate(node: ast.expr, people: People) -> Column:
    if isinstance(node, ast.Name):
        return people[node.id]
    if isinstance(node, ast.Constant) and not isinstance(node.value, str):
        return Column(np.full(len(people), float(str(node.value))))
    if isinstance(node, ast.UnaryOp):
        if isinstance(node.op, ast.Not):
            return Column(1 - _truth(node.operand, people))
        return Column(-numbers(node.operand, people))
    if isinstance(node, ast.BoolOp):
        parts = np.array([_truth(part, people) for part in node.values])
        decisive = float(isinstance(node.op, ast.Or))  # one such part settles it, whatever is unknown
        return Column(np.where((parts == decisive).any(0), decisive, parts.max(0)))
    if isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        parts = np.array([_compare(*pair, people) for pair in zip(sides, node.ops, sides[1:], strict=False)])
        return Column(parts.min(0))
    if isinstance(node, ast.BinOp):
        return _apply(_OPERATORS[type(node.op)], [node.left, node.right], node, people)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _apply(_FUNCTIONS[node.func.id], node.args, node, people)
    raise UserError(f"{ast.unparse(node)} can only be compared with a column, using ==, != or in.")


def numbers(node: ast.expr, people: People) -> np.ndarray:
    column = evaluate(node, people)
    if column.levels is None:
        return column.values
    if all(value_key(level) in FLAGS for level in column.levels):
        return recode(column, [FLAGS[value_key(level)] for level in column.levels])
    raise UserError(
        f"'{ast.unparse(node)}' holds categories ({first_few(column.levels)}), not numbers. "
        "Compare it using ==, != or in."
    )


def satisfies(condition: str, people: People) -> np.ndarray:
    """1, 0 or NaN for each person; an empty condition holds for everyone."""
    return _truth(parse_condition(condition).tree, people) if condition else np.ones(len(people))


def _truth(node: ast.expr, people: People) -> np.ndarray:
    values = numbers(node, people)
    if ((values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise UserError(f"'{ast.unparse(node)}' is not true or false. Compare it with something.")
    return values


def _apply(function: Callable[..., np.ndarray], nodes: list[ast.expr], whole: ast.expr, people: People) -> Column:
    arguments = [numbers(node, people) for node in nodes]
    with np.errstate(all="ignore"):
        values = function(*arguments)
    missing = np.isnan(arguments).any(0) | (people.lenient & ~np.isfinite(values))
    if (undefined := ~np.isfinite(values) & ~missing).any():
        raise UserError(
            f"{ast.unparse(whole)} is not a finite number for subject {first_few(people.ids[undefined])}. "
            "Correct their values or change the expression."
        )
    return Column(np.where(missing, np.nan, values))


def _compare(left: ast.expr, operator: ast.cmpop, right: ast.expr, people: People) -> np.ndarray:
    if type(operator) in _OPERATORS:
        return _apply(_OPERATORS[type(operator)], [left, right], left, people).values
    if isinstance(left, ast.Constant):
        left, right = right, left
    column = evaluate(left, people)
    options = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
    wanted = np.array([_comparable(option, column, left, people) for option in options]).reshape(-1, len(people))
    equal = (wanted == column.values).any(0) != isinstance(operator, ast.NotEq | ast.NotIn)
    return np.where(np.isnan(column.values) | np.isnan(wanted).any(0), np.nan, equal)


def _comparable(node: ast.expr, column: Column, column_node: ast.expr, people: People) -> np.ndarray:
    """The value of `node` in the coding of `column`."""
    name = ast.unparse(column_node)
    if not isinstance(node, ast.Constant):
        if column.levels is None:
            return numbers(node, people)
        other = evaluate(node, people)
        if other.levels is None:
            raise UserError(f"'{name}' holds categories and '{ast.unparse(node)}' numbers.")
        places = [find_level(level, column.levels) for level in other.levels]
        return recode(other, [-1 if level is None else level for level in places])
    text = node.value if isinstance(node.value, str) else number_text(float(str(node.value)))
    if column.levels is not None:
        if (level := find_level(text, column.levels)) is None and not people.newcomers:
            raise UserError(f"'{name}' has no level '{text}'. {suggestion(text, column.levels)}")
        return np.full(len(people), float(-1 if level is None else level))
    try:
        return np.full(len(people), float(FLAGS.get(value_key(text), text)))
    except ValueError:
        raise UserError(f"'{name}' holds numbers, so it is never '{text}'.") from None
