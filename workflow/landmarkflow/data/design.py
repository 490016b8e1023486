"""Design matrices. A design is learned from covariates alone, never from outcomes, and can be stored."""

import ast
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from landmarkflow.data.covariates import Column, People, id_like, recode
from landmarkflow.data.expressions import evaluate, numbers
from landmarkflow.data.imputer import Imputer
from landmarkflow.data.pasts import Course
from landmarkflow.data.summaries import learn_courses, with_summaries
from landmarkflow.errors import UserError, first_few
from landmarkflow.storable import storable
from landmarkflow.study import limits
from landmarkflow.study.formula import BASIS_FUNCTIONS, FACTOR_FUNCTIONS, Expression, parse_formula
from landmarkflow.study.names import find_level, number_text

LARGEST_VALUE = 1e100  # squares must stay finite


@storable
@dataclass(frozen=True)
class Block:
    """The columns of one term, and those of the lower-order terms within it."""

    columns: tuple[int, ...]
    margins: tuple[int, ...] = ()


@storable
@dataclass(frozen=True)
class Design:
    formula: str
    levels: dict[str, tuple[str, ...]]  # by factor; the first level is the baseline
    knots: dict[str, tuple[float, ...]]  # by factor
    indicators: tuple[str, ...]  # variables that get a column for being missing
    names: tuple[str, ...]
    blocks: tuple[Block, ...]
    imputer: Imputer | None = None  # of the `features`, before any basis or interaction is formed
    courses: dict[str, Course] = field(default_factory=dict)  # by variable, for level() and slope()

    @property
    def variables(self) -> tuple[str, ...]:
        return parse_formula(self.formula).variables

    @property
    def against(self) -> list[str]:
        """For each column, the baseline levels that it is compared with. A number has none."""
        terms, against = parse_formula(self.formula).terms, []
        for term, block in zip(terms, self.blocks, strict=False):
            compared = [text for text in term if _first_column(text, term, terms, self.levels)]
            against += [":".join(self.levels[text][0] for text in compared if self.levels[text])] * len(block.columns)
        return against + ["recorded"] * len(self.indicators)

    def matrix(self, people: People) -> np.ndarray:
        """Shaped (column, person), with no intercept."""
        formula, coded = parse_formula(self.formula), self.features(people)
        if self.imputer and any(np.isnan(rows.sum()) for rows in coded.values()):
            filled = self.imputer.filled(np.vstack(list(coded.values())))
            coded = dict(zip(coded, np.split(filled, np.cumsum(list(map(len, coded.values())))), strict=False))
        if self._derived:
            plain = People(people.ids, {name: Column(coded[text][0]) for name, text in self._plain.items()})
            coded |= {text: self._code(formula.factors[text], plain) for text in self._derived}
        coded |= {text: self.basis(text, coded[text][0]) for text in self.knots}
        rows = []
        for term in formula.terms:
            parts = [coded[text][_first_column(text, term, formula.terms, self.levels) :] for text in term]
            rows += [prod(columns) for columns in product(*parts)]
        rows += [np.isnan(people[name].values) for name in self.indicators]
        return np.array(rows, float).reshape(len(rows), len(people))

    def relearned(self, people: People, counts: np.ndarray, weights: np.ndarray) -> "Design":
        """With a sample's own knots, courses and imputation. `weights` are its `counts` within a population."""
        if not (self.knots or self.indicators or self.courses):
            return self
        return self.with_courses_from(people, weights).with_knots_from(people, counts).imputing_from(people, weights)

    def with_knots_from(self, people: People, counts: np.ndarray) -> "Design":
        """Evenly spaced, should ties among these people give another number of knots than the design has."""
        factors, knots = parse_formula(self.formula).factors, {}
        people = with_summaries(people, self.courses, self.courses)
        for text, earlier in self.knots.items():
            values = numbers(_call(factors[text])[1][0], people)
            learned = _knots(factors[text], np.repeat(values, np.ceil(counts).astype(int)))
            if len(learned) != len(earlier):
                learned = tuple(np.linspace(learned[0], max(learned[-1], learned[0] + 1e-6), len(earlier)).tolist())
            knots[text] = learned
        return replace(self, knots=knots)

    def with_courses_from(self, people: People, weights: np.ndarray) -> "Design":
        return replace(self, courses=learn_courses(people, self.variables, weights))

    def imputing_from(self, people: People, weights: np.ndarray) -> "Design":
        features = np.vstack([np.empty((0, len(people))), *self.features(people).values()])
        return replace(self, imputer=Imputer.learn(features, weights, incomplete=bool(self.indicators)))

    def values(self, people: People) -> dict[str, np.ndarray]:
        """Each factor as one number or level per person, NaN where missing. A basis gives its argument."""
        values = {}
        for text, factor in parse_formula(self.formula).factors.items():
            function, arguments = _call(factor)
            node = arguments[0] if function in BASIS_FUNCTIONS else factor.tree
            values[text] = self._level(factor, people)[1] if text in self.levels else numbers(node, people)
        return values

    def features(self, people: People) -> dict[str, np.ndarray]:
        """Each factor as rows, NaN where missing: one for every level, or else a number. A basis gives its argument."""
        people = with_summaries(people, self.courses, self.courses)
        factors = parse_formula(self.formula).factors
        return {text: self._code(factor, people) for text, factor in factors.items() if text not in self._derived}

    @cached_property
    def _plain(self) -> dict[str, str]:
        """The factors that are just a number, by their variable."""
        factors = parse_formula(self.formula).factors.items()
        return {f.variables[0]: text for text, f in factors if isinstance(f.tree, ast.Name) and text not in self.levels}

    @cached_property
    def _derived(self) -> list[str]:
        """Polynomials in those are formed after imputation, as interactions are. So a shift changes nothing."""
        factors = parse_formula(self.formula).factors.items()
        return [text for text, f in factors if f.polynomial and set(f.variables) <= set(self._plain)]

    @property
    def feature_names(self) -> list[str]:
        factors = parse_formula(self.formula).factors
        return [
            name
            for text in factors
            if text not in self._derived
            for name in ([f"{text}[{level}]" for level in self.levels[text]] if text in self.levels else [text])
        ]

    def basis(self, text: str, values: np.ndarray) -> np.ndarray:
        """A spline's or a polynomial's columns."""
        factor, knots = parse_formula(self.formula).factors[text], np.array(self.knots[text])
        if _call(factor)[0] == "ns":
            return natural_spline(values, knots)
        return (values - knots[0]) ** np.arange(1, _basis_size(factor) + 1)[:, None]

    def argument(self, text: str) -> str:
        """Of a basis."""
        return ast.unparse(_call(parse_formula(self.formula).factors[text])[1][0])

    def knows(self, people: People) -> np.ndarray:
        factors = parse_formula(self.formula).factors
        return np.all(
            [np.ones(len(people), bool), *(self._level(factors[text], people)[1] != -1 for text in self.levels)], axis=0
        )

    def _level(self, factor: Expression, people: People) -> tuple[Column, np.ndarray]:
        """The factor, and its values among the design's levels: -1 for any other."""
        column = _as_factor(factor, people)
        places = [find_level(level, self.levels[factor.text]) for level in column.levels or ()]
        return column, recode(column, [-1 if level is None else level for level in places])

    def _code(self, factor: Expression, people: People) -> np.ndarray:
        if factor.text in self.levels:
            levels, (column, codes) = self.levels[factor.text], self._level(factor, people)
            if (unseen := codes == -1).any():
                raise UserError(
                    f"'{factor.text}' is '{column.label(column.values[unseen][0])}' for "
                    f"{first_few(people.ids[unseen])}, a level that the model never saw at this landmark. "
                    f"It knows {first_few(levels, 20)}."
                )
            return np.where(np.isnan(codes), np.nan, codes == np.arange(len(levels))[:, None])
        function, arguments = _call(factor)
        return numbers(arguments[0] if function in BASIS_FUNCTIONS else factor.tree, people)[None]


def natural_spline(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A basis, shaped (column, value), for cubic splines that are linear beyond the outer knots."""
    if len(knots) < 3:
        return values[None]
    cubes = np.maximum(values - knots[:, None], 0) ** 3
    scaled = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return np.vstack([values, (scaled[:-1] - scaled[-1]) / (knots[-1] - knots[0])])


def learn_design(text: str, people: People) -> Design:
    formula = parse_formula(text)
    levels: dict[str, tuple[str, ...]] = {}
    knots: dict[str, tuple[float, ...]] = {}
    labels: dict[str, list[str]] = {}
    for name, factor in formula.factors.items():
        function, arguments = _call(factor)
        column = Column(numbers(arguments[0], people)) if function in BASIS_FUNCTIONS else None
        column = column or (_as_factor(factor, people) if function in FACTOR_FUNCTIONS else None)
        column = column or evaluate(factor.tree, people)
        known = column.values[~np.isnan(column.values)]
        if (huge := np.abs(column.values) > LARGEST_VALUE ** (1 / 10 if function == "poly" else 1)).any():
            raise UserError(f"'{name}' is too large to compute with for subject {first_few(people.ids[huge])}.")
        if column.levels is not None:
            levels[name] = tuple(column.levels[i] for i in np.flatnonzero(np.bincount(known.astype(int))))
            if len(levels[name]) > min(limits.FACTOR_LEVELS, max(20, len(known) / 2)):
                raise UserError(id_like(name, len(levels[name])))
            if baseline := _baseline(factor, levels[name], people):
                levels[name] = (baseline, *(level for level in levels[name] if level != baseline))
            labels[name] = [f"{name}[{level}]" for level in levels[name]]
        elif function in BASIS_FUNCTIONS:
            knots[name] = _knots(factor, known)
            size = max(len(knots[name]) - 1, 1) if function == "ns" else _basis_size(factor)
            labels[name] = [f"{name}[{i + 1}]" for i in range(size)]
        else:
            labels[name] = [name]

    names: list[str] = []
    spans: dict[tuple[str, ...], tuple[int, ...]] = {}
    for term in formula.terms:
        parts = [labels[name][_first_column(name, term, formula.terms, levels) :] for name in term]
        if len(names) + prod(map(len, parts)) > limits.DESIGN_COLUMNS:
            raise UserError(f"the predictors need more than the limit of {limits.DESIGN_COLUMNS} columns.")
        added = [":".join(columns) for columns in product(*parts)]
        spans[term] = tuple(range(len(names), len(names) + len(added)))
        names += added
    blocks = [
        Block(span, tuple(i for other in spans if set(other) < set(term) for i in spans[other]))
        for term, span in spans.items()
    ]
    indicators = tuple(name for name in formula.variables if np.isnan(people[name].values).any())
    blocks += [Block((len(names) + i,)) for i in range(len(indicators))]
    names += [f"missing({name})" for name in indicators]
    design = Design(text, levels, knots, indicators, tuple(names), tuple(blocks))
    everyone = np.ones(len(people))
    return design.with_courses_from(people, everyone).imputing_from(people, everyone)


def _knots(factor: Expression, values: np.ndarray) -> tuple[float, ...]:
    """A spline's are at quantiles. A polynomial has one, its centre."""
    known = values[~np.isnan(values)]
    shares = np.linspace(0, 1, _basis_size(factor) + 1) if _call(factor)[0] == "ns" else [0.5]
    return tuple(np.unique(np.quantile(known if len(known) >= limits.SMALLEST_GROUP else [0], shares)).tolist())


def _baseline(factor: Expression, levels: tuple[str, ...], people: People) -> str | None:
    """The level that the study declares for the factor's variable, if these people have it."""
    declared = people.baselines.get(factor.variables[0]) if len(factor.variables) == 1 and not factor.tests else None
    place = None if declared is None else find_level(declared, levels)
    return None if place is None else levels[place]


def _first_column(
    factor: str, term: tuple[str, ...], terms: tuple[tuple[str, ...], ...], levels: dict[str, tuple[str, ...]]
) -> int:
    """As in R, a factor drops its baseline only where the rest of the term is in the model too."""
    rest = set(term) - {factor}
    return int(factor in levels and (not rest or any(rest == set(other) for other in terms)))


def _call(factor: Expression) -> tuple[str, list[ast.expr]]:
    node = factor.tree
    return (node.func.id, node.args) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ("", [])


def _basis_size(factor: Expression) -> int:
    return int(ast.literal_eval(_call(factor)[1][1]))


def _as_factor(factor: Expression, people: People) -> Column:
    function, arguments = _call(factor)
    column = evaluate(arguments[0] if function in FACTOR_FUNCTIONS else factor.tree, people)
    if column.levels is not None:
        return column
    distinct = np.unique(column.values[~np.isnan(column.values)])
    if len(distinct) > limits.FACTOR_LEVELS:
        raise UserError(id_like(factor.text, len(distinct)))
    codes = np.where(np.isnan(column.values), np.nan, np.searchsorted(distinct, column.values))
    return Column(codes, tuple(map(number_text, distinct)))
