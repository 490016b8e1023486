"""Standardising a design within one fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landmarkflow.data.design import Block
from landmarkflow.study.limits import SMALLEST_GROUP

_ALIASED = 1e-10  # share of a column's variance that the earlier columns must leave


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray  # (column,)
    rotation: np.ndarray  # (column, kept column); raw slopes are rotation @ standardised slopes
    kept: np.ndarray
    # Only when standardised jointly:
    aliased: tuple[int, ...] = ()  # kept columns whose slopes also stand for a dropped one's
    indicator: np.ndarray | None = None  # (column,) holds nothing but 0 and 1

    def to_standard(self, slopes: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.rotation[self.kept], slopes[self.kept])


def public_centre(centre: np.ndarray, x: np.ndarray, present: np.ndarray) -> np.ndarray:
    """0 for a column that only a few of the people `present` have, since its mean would give their values away."""
    return np.where(np.count_nonzero((x != 0) & present, axis=1) < SMALLEST_GROUP, 0.0, centre)


def centred(x: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A missing value counts as the centre. Only the designs of saved format 1 leave any."""
    deviation = x - centre[:, None]
    if np.isnan(deviation.sum()):
        deviation[np.isnan(deviation)] = 0
    return deviation


def standardise(
    x: np.ndarray, weights: np.ndarray, blocks: Sequence[Block], jointly: bool
) -> tuple[Scaling, np.ndarray]:
    """The scaling, and `x` (column, row) standardised below a first row of ones.

    Each term's columns become uncorrelated, of variance one, and uncorrelated with the terms within it.
    A ridge on those is blind to units, baseline levels and spline bases. `jointly` treats the whole design
    as one term, which drops every aliased column, as an unpenalised fit must.
    """
    share = weights / (weights.sum() or 1)
    centre = x @ share
    deviation = x - centre[:, None]
    variance = np.square(deviation) @ share
    varies = variance > np.square(1e-12 * centre)
    rotation = np.diag(np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0))
    for block in [Block(tuple(range(len(x))))] if jointly else blocks:
        columns = [*block.margins, *block.columns]
        if len(columns) > 1:
            covariance = (deviation[columns] * share) @ deviation[columns].T
            whitened = _whiten(covariance, varies[columns] & (rotation[columns, columns] != 0))
            rotation[np.ix_(columns, block.columns)] = whitened[:, len(block.margins) :]
    kept = np.flatnonzero(np.diagonal(rotation))
    standard = np.ones((1 + len(kept), x.shape[1]))
    np.matmul(rotation[:, kept].T, deviation, out=standard[1:])
    if not jointly:
        return Scaling(centre, rotation[:, kept], kept), standard
    dropped = np.flatnonzero(varies & (np.diagonal(rotation) == 0))
    made_of = rotation[:, kept] @ (standard[1:] @ (deviation[dropped] * share).T)  # (column, dropped column)
    aliased = np.flatnonzero((np.square(made_of) * variance[:, None] > _ALIASED * variance[dropped]).any(1))
    indicator = ((x == 0) | (x == 1)).all(1)
    return Scaling(centre, rotation[:, kept], kept, tuple(aliased.tolist()), indicator), standard


def _whiten(covariance: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in column order. A constant or aliased column gets zeros."""
    basis = np.zeros_like(covariance)
    for column in np.flatnonzero(usable):
        direction = -basis @ (basis.T @ covariance[column])
        direction[column] = 1
        variance = direction @ covariance @ direction
        if variance > _ALIASED * covariance[column, column]:
            basis[:, column] = direction / np.sqrt(variance)
    return basis
