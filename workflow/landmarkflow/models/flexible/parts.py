"""The parts that a log hazard may be made of. Each has one prior variance, which may be 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from landmarkflow.models.flexible.bases import Axis, Functions, levels, lines, proportional
from landmarkflow.models.flexible.predictors import Predictors
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

# The rows of a matrix of moments: study time, time since the landmark, the landmark, the sojourn's bin, and
# whether the sojourn is unknown.
TIME, LAG, LANDMARK, SOJOURN, UNKNOWN_SOJOURN = range(5)
_FEWEST_VALUES_OF_A_CURVE = 3


@storable
@dataclass(frozen=True, eq=False)
class Part:
    """Every product of one function from each factor. Its coefficients are shaped (of the moment, of the person)."""

    kind: str
    terms: tuple[int, ...] = ()  # places among the design's blocks
    person: tuple[Functions, ...] = ()
    moment: Functions | None = None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return 1 if self.moment is None else len(self.moment), prod(map(len, self.person))

    def __len__(self) -> int:
        return prod(self.shape)

    @property
    def of_sojourn(self) -> bool:
        return self.moment is not None and self.moment.rows[0] >= SOJOURN


class Evaluated(dict[Functions, np.ndarray]):
    """Functions' values on one matrix, each worked out once."""

    def __init__(self, x: np.ndarray) -> None:
        self.x = x

    def __missing__(self, functions: Functions) -> np.ndarray:
        return self.setdefault(functions, functions(self.x))

    def product(self, factors: Sequence[Functions]) -> np.ndarray:
        values = [self[functions] for functions in factors] or [np.ones((1, self.x.shape[1]))]
        return reduce(lambda a, b: (a[:, None] * b).reshape(-1, self.x.shape[1]), values)


def _is_a_flag(x: np.ndarray) -> bool:
    """One column of 0 and 1, but for imputed values."""
    zeros, ones = (x == 0).mean(), (x == 1).mean()
    return bool(len(x) == 1 and zeros and ones and zeros + ones > 0.4 and np.abs(x - 0.5).max() < 1.25)


class Catalogue:
    """The candidate parts, from the training people's predictors `x` (column, person) and the follow-up's axes."""

    def __init__(self, predictors: Predictors, x: np.ndarray, weights: np.ndarray, people: int, curves: bool) -> None:
        self.predictors, self.x, self.weights = predictors, x, weights
        blocks = predictors.design.blocks
        terms = enumerate(blocks) if people >= SMALLEST_GROUP else ()
        every = {term: lines(x, weights, block.columns, block.margins) for term, block in terms}
        self.lines = {term: functions for term, functions in every.items() if len(functions)}
        for term in self.lines:
            if predictors.name(term) in predictors.design.levels or _is_a_flag(x[list(self.lines[term].rows)]):
                self.lines[term] = levels(x, weights, blocks[term].columns)
        single = {term: blocks[term].columns[0] for term in self.lines if len(self.lines[term].rows) == 1}
        axes = {
            term: Axis.of(row, x[row], people) for term, row in single.items() if curves and len(self.lines[term]) == 1
        }
        self.axes = {term: axis for term, axis in axes.items() if len(axis.knots) >= _FEWEST_VALUES_OF_A_CURVE}
        # In products a skewed variable goes by its scores, or a few extreme people would decide them.
        self.tame = self.lines | {term: axis.score() for term, axis in self.axes.items() if axis.skewed}
        self.bends = {term: axis.smooth(4, 1.3, beyond_line=True) for term, axis in self.axes.items()}
        self.surfaces = self.lines | {term: axis.rough(7) for term, axis in self.axes.items()}

    def straight(self) -> list[Part]:
        return [Part("line", (term,), (functions,)) for term, functions in self.lines.items()]

    def curves(self, terms: Sequence[int]) -> Iterator[Part]:
        for term in (term for term in terms if term in self.axes):
            yield Part("curve", (term,), (self.bends[term],))
            if self.axes[term].skewed:
                yield Part("rank line", (term,), (self.axes[term].rank_line(),))

    def rough_curve(self, term: int) -> Part:
        return Part("rough curve", (term,), (self.axes[term].rough(14, beyond_line=True),))

    def changes(self, terms: Sequence[int], drift: Functions) -> list[Part]:
        return [Part("time", (term,), (self.tame[term],), drift) for term in terms]

    def fading(self, terms: Sequence[int], window: float) -> list[Part]:
        """A value that changes tells less the older it is."""
        lag = proportional(LAG, 0.3 * window, 0.3 * window)
        return [Part("lag", (term,), (self.tame[term],), lag) for term in terms]

    def lead_in(self, ends: float, tolerance: float) -> list[Part]:
        """Hazards and effects may be quite different before the first landmark, as when a value was recorded at it."""
        before = Functions((TIME,), np.zeros((1, 1)), np.array([ends, ends + tolerance]), np.array([[1.0, 0.0]]))
        effects = (Part("lead-in effect", (term,), (functions,), before) for term, functions in self.lines.items())
        return [Part("lead-in", moment=before), *effects]

    def histories(self) -> Iterator[Part]:
        lag = proportional(LAG, 0, 1)
        for term, (slope, surprise) in self.predictors.marker_rows.items():
            if term in self.lines:
                yield Part("projection", (term,), (proportional(slope, 0, 1 / self.lines[term].linear[0, 0]),), lag)
                yield Part("slope", (term,), (lines(self.x, self.weights, [slope], self.lines[term].rows),))
                yield Part("last value", (term,), (lines(self.x, self.weights, [surprise]),))

    def interaction(self, a: int, b: int) -> Iterator[Part]:
        yield Part("product", (a, b), (self.tame[a], self.tame[b]))
        if a in self.axes or b in self.axes:
            yield Part("surface", (a, b), (self.surfaces[a], self.surfaces[b]))


def baseline_parts(time: Axis) -> list[Part]:
    shapes = {"trend": time.score(), "baseline": time.smooth(6, 0.8), "rough baseline": time.rough(len(time.knots))}
    return [Part("level"), *(Part(kind, moment=functions) for kind, functions in shapes.items())]


def mass_parts(cuts: np.ndarray, masses: Sequence[int]) -> list[Part]:
    """A level of its own for each piece in which many move at once."""
    knots = (np.linspace(cuts[piece], cuts[piece + 1], 3) for piece in masses)
    return [Part("mass", moment=Functions((TIME,), np.zeros((1, 1)), each, np.array([[0.0, 1, 0]]))) for each in knots]


def landmark_parts(landmarks: Sequence[float], window: float) -> list[Part]:
    """A supermodel's terms in the landmark, and in the time since."""
    places = np.linspace(0, 1, 9)
    parts = [Part("landmark", moment=Axis.even(LAG, places * window, places).smooth(3, 2.0))]
    if len(landmarks) > 1:
        axis = Axis.even(LANDMARK, np.array(landmarks), np.linspace(0, 1, len(landmarks)))
        parts.append(Part("landmark", moment=axis.smooth(3, 2.0)))
    return parts


def sojourn_parts(bins: int, any_unknown: bool) -> list[Part]:
    axis = Axis.even(SOJOURN, np.arange(bins, dtype=float), (np.arange(bins) + 0.5) / bins)
    parts = [Part("sojourn", moment=axis.rough(bins))]
    return [*parts, Part("unknown sojourn", moment=proportional(UNKNOWN_SOJOURN, 0, 0.5))] if any_unknown else parts
