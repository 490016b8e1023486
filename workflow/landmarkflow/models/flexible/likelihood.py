"""The piecewise-exponential likelihood of one edge: sum w (y eta - t exp(eta)) over cells (Friedman 1982).

A column is a function of the stay times one of the moment, so sums go through a sparse stay-by-moment matrix and no
matrix of cells by columns is ever formed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement

import numpy as np
from scipy import sparse

from landmarkflow.models.flexible.exposure import Exposure
from landmarkflow.models.flexible.parts import Evaluated, Part

LARGEST_LOG_RATE = 30.0  # above the edge's crude rate


class EdgeData:
    def __init__(
        self, exposure: Exposure, destination: int, of_stay: Evaluated, of_moment: Evaluated, design_effect: float = 1.0
    ) -> None:
        self.exposure, self.of_stay, self.of_moment = exposure, of_stay, of_moment
        moved = exposure.destination == destination
        sampling = exposure.sampling[exposure.stay[moved]]
        self.weight = exposure.weight / (sampling.mean() if len(sampling) else 1)  # so that a sampled move counts once
        self.weight, self.design_effect = self.weight / design_effect, design_effect
        self.events = self.weight * moved
        self.total = float(self.events.sum())
        time = float(self.weight @ exposure.time)
        self.log_rate = np.log(self.total / time) if self.total and time else -np.inf
        self.set_time(exposure.time)
        self._bounds = np.searchsorted(exposure.stay, np.arange(len(exposure.subject) + 1)).astype(np.int32)
        self._moment = exposure.moment.astype(np.int32)

    def set_time(self, time: np.ndarray) -> None:
        self.at_crude_rate = self.weight * time * np.exp(self.log_rate)

    def matrix(self, by_cell: np.ndarray) -> sparse.csr_array:
        shape = len(self.exposure.subject), self.exposure.moments.shape[1]
        return sparse.csr_array((by_cell, self._moment, self._bounds), shape)


@dataclass(frozen=True)
class _Group:
    """The columns that share one function of the moment."""

    columns: np.ndarray
    of_moment: np.ndarray  # (moment,)
    of_stay: np.ndarray  # (column, stay)


class Likelihood:
    def __init__(self, data: EdgeData, parts: Sequence[Part]) -> None:
        self.data, self.parts = data, list(parts)
        ends = list(accumulate(map(len, parts)))
        self.slices = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]
        self.size = ends[-1]
        shared: dict[object, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
        alone = []
        for part, place in zip(parts, self.slices, strict=True):
            columns = np.arange(place.start, place.stop).reshape(part.shape)
            of_moment = data.of_moment.product([part.moment] if part.moment else [])
            if not part.person:
                alone.append((columns.ravel(), of_moment))
            for number in range(len(of_moment)) if part.person else ():
                shared.setdefault((part.moment, number), []).append(
                    (columns[number], of_moment[number], data.of_stay.product(part.person))
                )
        self.groups = [
            _Group(np.concatenate([c for c, _, _ in same]), same[0][1], np.vstack([z for _, _, z in same]))
            for same in shared.values()
        ]
        self.moment_columns, self.of_moment = np.concatenate([c for c, _ in alone]), np.vstack([b for _, b in alone])
        # A marker's projection has its line's coefficient, and a part of its own.
        lines = {part.terms: place.start for part, place in zip(parts, self.slices, strict=True) if part.kind == "line"}
        self.ties = [
            (place.start, lines[part.terms])
            for part, place in zip(parts, self.slices, strict=True)
            if part.kind == "projection"
        ]

    def untied(self, coefficients: np.ndarray) -> np.ndarray:
        """Those of the columns themselves, along the first axis."""
        whole = coefficients.copy()
        for projection, line in self.ties:
            whole[projection] += coefficients[line]
        return whole

    def _tied(self, derivatives: np.ndarray) -> np.ndarray:
        for projection, line in self.ties:
            derivatives[line] += derivatives[projection]
        return derivatives

    def log_ratios(self, coefficients: np.ndarray) -> np.ndarray:
        """By cell, against the crude rate."""
        coefficients, exposure = self.untied(coefficients), self.data.exposure
        eta = (coefficients[self.moment_columns] @ self.of_moment)[exposure.moment]
        for group in self.groups:
            of_stay = (coefficients[group.columns] @ group.of_stay)[exposure.stay]
            eta += of_stay if (group.of_moment == 1).all() else of_stay * group.of_moment[exposure.moment]
        return np.minimum(eta, LARGEST_LOG_RATE)

    def evaluate(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood, and each cell's expected moves."""
        eta = self.log_ratios(coefficients)
        expected = self.data.at_crude_rate * np.exp(eta)
        return float(self.data.events @ eta - expected.sum()), expected

    def score(self, expected: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """(column, sample) with each stay counted as `counts` (stay, sample) say, by default once."""
        residuals = self.data.matrix(self.data.events - expected)
        counts = np.ones((residuals.shape[0], 1)) if counts is None else counts
        score = np.empty((self.size, counts.shape[1]))
        score[self.moment_columns] = self.of_moment @ (residuals.T @ counts)
        for group in self.groups:
            score[group.columns] = group.of_stay @ ((residuals @ group.of_moment)[:, None] * counts)
        return self._tied(score)

    def information(self, expected: np.ndarray) -> np.ndarray:
        matrix, alone = self.data.matrix(expected), self.moment_columns
        information = np.empty((self.size, self.size))

        def put(rows: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
            information[rows[:, None], columns], information[columns[:, None], rows] = block, block.T

        by_moment = np.bincount(self.data.exposure.moment, expected, self.of_moment.shape[1])
        put(alone, alone, (self.of_moment * by_moment) @ self.of_moment.T)
        for group in self.groups:
            both = self.of_moment * group.of_moment
            if len(group.columns) < len(alone):
                put(alone, group.columns, both @ (matrix.T @ group.of_stay.T))
            else:
                put(group.columns, alone, group.of_stay @ (matrix @ both.T))
        for a, b in combinations_with_replacement(self.groups, 2):
            by_stay = matrix @ (a.of_moment * b.of_moment)
            if a is b:
                rooted = np.multiply(a.of_stay, np.sqrt(by_stay), dtype=np.float32 if len(a.columns) > 50 else float)
                put(a.columns, a.columns, rooted @ rooted.T)
            else:
                put(a.columns, b.columns, a.of_stay @ (b.of_stay * by_stay).T)
        return self._tied(self._tied(information).T)
