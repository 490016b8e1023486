"""Weighted Brier score and AUC. Each comes with every subject's influence, from which intervals follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc, sqrt

import numpy as np

LEVEL = 0.05
Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """One value for each outcome, then one for all outcomes. NaN where undefined."""

    value: np.ndarray  # (outcome + 1,)
    influence: np.ndarray  # (outcome + 1, subject); its sum of squares is the variance

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(np.einsum("on,on->o", self.influence, self.influence))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)


def squared_errors(probability: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(outcome, subject) from (repeat, outcome, subject), averaged within subject over repeats."""
    return np.square(probability - (labels == np.arange(probability.shape[1])[:, None])).mean(0)


def brier(probability: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Estimate:
    """`probability` is (repeat, outcome, subject). The score for all outcomes is their sum."""
    loss = squared_errors(probability, labels)
    loss, share = np.vstack([loss, loss.sum(0)]), weights / weights.sum()
    value = loss @ share
    return Estimate(value, (loss - value[:, None]) * share)


def scaled_brier(model: Estimate, reference: Estimate) -> Estimate:
    """The share of the reference's Brier score that the model removes."""
    base = np.where(reference.value > 1e-20, reference.value, np.nan)
    ratio = model.value / base
    return Estimate(1 - ratio, (ratio[:, None] * reference.influence - model.influence) / base[:, None])


def auc(probability: np.ndarray, labels: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> Estimate:
    """Each outcome against the rest, within folds (repeat, subject). All outcomes: their mean by frequency."""
    outcomes = probability.shape[1]
    value, influence = np.full(outcomes + 1, np.nan), np.zeros((outcomes + 1, len(labels)))
    for outcome in range(outcomes):
        case = labels == outcome
        if case.any() and not case.all():
            repeats = [_auc(p[outcome], case, weights, f) for p, f in zip(probability, fold, strict=True)]
            if defined := [found for found in repeats if found]:
                value[outcome] = sum(estimate for estimate, _ in defined) / len(defined)
                influence[outcome] = sum(own for _, own in defined) / len(defined)
    frequency = np.bincount(labels, weights, outcomes) * ~np.isnan(value[:-1])
    if frequency.any():
        share = frequency / frequency.sum()
        value[-1], influence[-1] = share @ np.nan_to_num(value[:-1]), share @ influence[:-1]
    return Estimate(value, influence)


def _auc(
    probability: np.ndarray, case: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> tuple[float, np.ndarray] | None:
    # Probabilities equal to 12 places are tied, and a tie counts half.
    key = (fold.astype(np.int64) << 41) + np.rint(np.abs(probability) * 1e12).astype(np.int64)
    order = np.argsort(key)
    key = key[order]
    new = np.concatenate([[True], key[1:] != key[:-1]])
    level = np.empty(len(key), np.intp)
    level[order] = np.cumsum(new) - 1
    level_fold = key[new] >> 41
    mass = np.bincount(level + len(level_fold) * case, weights, 2 * len(level_fold)).reshape(2, -1)  # controls, cases
    totals = np.array([np.bincount(level_fold, side) for side in mass])
    fold_share = totals.sum(0) * totals.all(0)
    if not fold_share.any():
        return None
    totals[totals == 0] = 1
    mass = mass / totals[:, level_fold]
    # Within its fold, the share of each side that lies below each level.
    running = np.cumsum(mass, axis=1)
    below = (
        running - mass / 2 - (running - mass)[:, np.searchsorted(level_fold, np.arange(totals.shape[1]))][:, level_fold]
    )
    fold_share /= fold_share.sum()
    value = float((mass[1] * below[0]) @ fold_share[level_fold])
    # Centred on the overall value: a fold's own would leave a lone case with no variance at all.
    placement = np.concatenate([1 - below[1], below[0]]) - value
    scale = (fold_share / totals)[:, level_fold].ravel()
    return value, weights * (placement * scale)[level + len(level_fold) * case]


def pool(parts: Sequence[tuple[Estimate, np.ndarray, Sequence[int]]], size: int, absent: float) -> Estimate:
    """Average origins by their sums of weights.

    Each part is an origin's estimate, its subjects' weights, and where its outcomes go among `size` places.
    An outcome that an origin lacks has the value `absent`; NaN leaves the origin out for that outcome.
    """
    values = np.full((len(parts), size), absent)
    for row, (estimate, _, places) in zip(values, parts, strict=True):
        row[list(places)] = estimate.value
    mass = np.array([weights.sum() for _, weights, _ in parts])[:, None] * ~np.isnan(values)
    total = np.where(mass.any(0), mass.sum(0), np.nan)
    value = (np.nan_to_num(values) * mass).sum(0) / total
    blocks = []
    for own, share, (estimate, weights, places) in zip(values, mass / total, parts, strict=True):
        block = np.nan_to_num((own - value) / total)[:, None] * weights
        block[list(places)] += np.nan_to_num(share)[list(places), None] * estimate.influence
        blocks.append(block)
    return Estimate(value, np.hstack(blocks))


def informative(error: float) -> float:
    """A standard error of 0 says only that a few subjects happened to agree, so it gives no interval."""
    return error if error > 1e-12 else np.nan


def p_value(difference: float, error: float) -> float:
    """Two-sided. A difference within rounding error of zero is none, however small its standard error."""
    return erfc(abs(difference) / error / sqrt(2)) if abs(difference) > 1e-10 and error > 0 else 1.0


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted for the tests that were made; NaN stays NaN."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested], kind="stable")]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
