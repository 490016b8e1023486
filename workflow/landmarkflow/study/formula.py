"""Formulas and conditions. Python's parser reads them; only listed syntax passes, and none is executed."""

import ast
import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

from landmarkflow.errors import UserError, suggestion
from landmarkflow.study import limits
from landmarkflow.study.names import fold

# name: number of arguments
FUNCTIONS = {
    **dict.fromkeys(["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "I"], 1),
    **dict.fromkeys(["min", "max"], 2),
}
FACTOR_FUNCTIONS = {"C": 1, "factor": 1}
BASIS_FUNCTIONS = {"ns": 2, "poly": 2}
SUMMARIES = ("level", "slope", "mean", "first", "highest", "lowest", "count")  # of one column's measurements
HISTORY_VARIABLES = ("sojourn", "previous_state")
SINCE_VISIT = "since_visit"  # with visit data: how long ago the state was last seen

_TOKEN = re.compile(
    r"""(?P<literal>"[^"\\]*"|'[^'\\]*'|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)
    |`(?P<quoted>[^`]+)`|(?P<word>[^\W\d][\w.]*)|(?P<symbol>%in%|&&?|\|\|?|!=|[!^:#])""",
    re.VERBOSE,
)
# ':' becomes '** +', which binds tighter than '*' and is allowed nowhere but between terms.
_SYMBOLS = {"%in%": " in ", "&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not "}
_SYMBOLS |= {"!=": "!=", "^": "**", ":": "**+", "#": "?"}
_CONSTANTS = {"true": "1", "false": "0"}
_NODES = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub, ast.Not),
    *(ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.Eq, ast.NotEq, ast.In, ast.NotIn),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_MAX_NESTING = 30


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Folded column names."""
        called = {node.func for node in ast.walk(self.tree) if isinstance(node, ast.Call)}
        names = (n.id for n in ast.walk(self.tree) if isinstance(n, ast.Name) and n not in called)
        return tuple(sorted({fold(name) for name in names}))

    @cached_property
    def tests(self) -> bool:
        """Whether a condition is part of it."""
        return any(isinstance(node, ast.Compare | ast.BoolOp | ast.Not) for node in ast.walk(self.tree))

    @cached_property
    def polynomial(self) -> bool:
        """Sums, products and whole powers within I(), which any numbers give a value."""
        return isinstance(self.tree, ast.Call) and all(map(_is_polynomial, ast.walk(self.tree)))


def _is_polynomial(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", "") == "I"
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.Div):
        return isinstance(node.right, ast.Constant) and float(str(node.right.value)).is_integer()
    return not isinstance(node, ast.Compare | ast.BoolOp | ast.Not)


@dataclass(frozen=True)
class Formula:
    factors: dict[str, Expression]  # by their text
    terms: tuple[tuple[str, ...], ...]  # each a product of factors; main effects come first

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(sorted({name for factor in self.factors.values() for name in factor.variables}))


@dataclass(frozen=True)
class Summary:
    """A call such as slope(log(bili), 365). Formulas treat it as a variable, whose name is that text."""

    function: str
    measured: Expression
    look_back: float

    @property
    def smoothed(self) -> bool:
        """Whether it needs a model of the measurements' noise."""
        return self.function in ("level", "slope")


@cache
def summary_named(name: str) -> Summary | None:
    try:
        call = _read(name) if name.startswith(tuple(f"{function}(" for function in SUMMARIES)) else None
        _as_variable(call)
    except UserError:  # a column's own name, in backticks
        return None
    if not isinstance(call, ast.Call):
        return None
    look_back = ast.literal_eval(call.args[1]) if len(call.args) > 1 else float("inf")
    return Summary(name.partition("(")[0], Expression(_text(call.args[0]), call.args[0]), look_back)


def column_behind(variable: str) -> str:
    summary = summary_named(variable)
    return summary.measured.variables[0] if summary else variable


def _text(node: ast.expr) -> str:
    """That reads back as the same expression."""
    quoted = deepcopy(node)
    for name in ast.walk(quoted):
        if isinstance(name, ast.Name) and not re.fullmatch(r"[^\W\d][\w.]*", name.id):
            name.id = f"`{name.id}`"
    return ast.unparse(quoted)


def _as_variable(node: object) -> object:
    if not isinstance(node, ast.Call) or (function := getattr(node.func, "id", "")) not in SUMMARIES:
        return node
    look_back = getattr(node.args[-1], "value", None) if len(node.args) == 2 else 1
    sound = len(node.args) in (1, 2) and not node.keywords and isinstance(look_back, int | float) and look_back > 0
    if not sound or len(Expression("", node.args[0]).variables) != 1:
        raise UserError(f"'{function}' takes one column, and optionally how far to look back: {function}(bili, 365).")
    _check(node.args[0], FUNCTIONS)
    return ast.Name(_text(node), ast.Load())


@cache
def parse_condition(text: str) -> Expression:
    tree = _parse(text)
    _check(tree, FUNCTIONS)
    condition = Expression(text, tree)
    if any((summary := summary_named(name)) and summary.smoothed for name in condition.variables):
        raise UserError("level() and slope() are learned from a population, so they cannot define one. Use mean().")
    return condition


@cache
def parse_formula(text: str) -> Formula:
    """Read R-style predictors: `+`, `a:b`, `a*b`, `(a + b)^2` and the listed functions."""
    if not text:
        return Formula({}, ())
    factors: dict[str, Expression] = {}
    terms = sorted(_expand(_parse(text), factors), key=len)
    return Formula({name: factors[name] for term in terms for name in term}, tuple(terms))


def _parse(text: str) -> ast.expr:
    tree = ast.Expression(_read(text))
    for parent in ast.walk(tree):  # not recursive, since a long sum is deep
        for field, child in ast.iter_fields(parent):
            setattr(parent, field, list(map(_as_variable, child)) if isinstance(child, list) else _as_variable(child))
    return tree.body


def _read(text: str) -> ast.expr:
    if len(text) > limits.FORMULA_LENGTH:
        raise UserError(f"it is longer than the limit of {limits.FORMULA_LENGTH:,} characters.")
    names: list[str] = []

    def translate(token: re.Match[str]) -> str:
        if token["literal"] or token["word"] in ("and", "or", "not", "in"):
            return f" {token[0]} "
        if token["symbol"]:
            return _SYMBOLS[token[0]]
        if token[0].lower() in _CONSTANTS:
            return _CONSTANTS[token[0].lower()]
        names.append(token["quoted"] or token["word"])
        return f" v{len(names) - 1} "

    try:
        tree = ast.parse(_TOKEN.sub(translate, " ".join(text.split())).strip(), mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = names[int(node.id[1:])]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = names[int(node.arg[1:])]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UserError(
            f"cannot read '{text[:200]}'. Join predictors with +, compare with ==, quote text values, "
            "put `backticks` round names with spaces, and give no outcome before a ~."
        ) from None
    return tree


def _check(node: ast.AST, functions: dict[str, int], depth: int = 0) -> None:
    if depth > _MAX_NESTING:
        raise UserError(f"it is nested more than {_MAX_NESTING} deep.")
    if not isinstance(node, _NODES) or (
        isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float)
    ):
        raise UserError("only columns, numbers, quoted text, operators and the listed functions are allowed.")
    if isinstance(node, ast.Call):
        name = node.func.id if isinstance(node.func, ast.Name) else "?"
        if name not in functions:
            raise UserError(f"the function '{name}' is not allowed here. {suggestion(name, [*functions, *SUMMARIES])}")
        if name in BASIS_FUNCTIONS and [word.arg for word in node.keywords] in (["df"], ["degree"]):
            node.args.append(node.keywords.pop().value)
        if len(node.args) != functions[name] or node.keywords:
            raise UserError(f"'{name}' takes {functions[name]} argument(s).")
        size = node.args[-1]
        if name in BASIS_FUNCTIONS and not (isinstance(size, ast.Constant) and size.value in range(1, 11)):
            raise UserError(f"the second argument of '{name}' is a whole number from 1 to 10.")
    for child in ast.iter_child_nodes(node):
        _check(child, FUNCTIONS, depth + 1)


Terms = list[tuple[str, ...]]


def _distinct(terms: Terms) -> Terms:
    kept: dict[frozenset[str], tuple[str, ...]] = {}
    for term in terms:
        kept.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    if len(kept) > limits.DESIGN_COLUMNS:
        raise UserError(f"it expands to more than the limit of {limits.DESIGN_COLUMNS} terms.")
    return list(kept.values())


def _expand(node: ast.expr, factors: dict[str, Expression], depth: int = 0) -> Terms:
    if depth > _MAX_NESTING:
        raise UserError(f"it is nested more than {_MAX_NESTING} deep.")
    summands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        summands.append(node.right)
        node = node.left
    if summands:
        parts = [node, *reversed(summands)]
        return _distinct([term for part in parts for term in _expand(part, factors, depth + 1)])
    if isinstance(node, ast.Constant) and node.value == 1:
        return []
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow):
        left = _expand(node.left, factors, depth + 1)
        if isinstance(node.op, ast.Pow) and len(left) > 1 and getattr(node.right, "value", None) == 2:
            return _distinct(left + [a + b for a, b in combinations(left, 2)])
        crossed = node.right
        if isinstance(node.op, ast.Pow):
            if not (isinstance(crossed, ast.UnaryOp) and isinstance(crossed.op, ast.UAdd)):
                raise UserError("arithmetic on a predictor goes inside I(), as in I(age^2).")
            crossed = crossed.operand
        right = _expand(crossed, factors, depth + 1)
        products = [a + b for a in left for b in right]
        return _distinct(left + right + products if isinstance(node.op, ast.Mult) else products)
    if not isinstance(node, ast.Name | ast.Call | ast.Compare):
        raise UserError(
            "terms are joined by +, * or :. Put arithmetic inside I(), and `backticks` round names with "
            "other characters. The intercept is always included."
        )
    _check(node, FUNCTIONS | FACTOR_FUNCTIONS | BASIS_FUNCTIONS)
    text = ast.unparse(node)
    factors[text] = Expression(text, node)
    return [(text,)]
