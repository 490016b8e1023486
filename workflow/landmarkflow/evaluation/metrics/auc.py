"""The weighted AUC: the chance that a case has a higher prediction than a control (Blanche and others 2013)."""

import numpy as np

from landmarkflow.evaluation.inference import Estimate
from landmarkflow.evaluation.metrics.base import Metric


class Auc(Metric):
    name = "auc"
    title = "AUC"
    bounds = (0, 1)
    when_absent = np.nan

    def estimate(self, probability: np.ndarray, labels: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> Estimate:
        return auc(probability, labels, weights, fold)


def auc(probability: np.ndarray, labels: np.ndarray, weights: np.ndarray, fold: np.ndarray) -> Estimate:
    """Each outcome against the rest, within folds (repeat, subject). All outcomes: their mean by frequency."""
    outcomes = probability.shape[1]
    value, influence = np.full(outcomes + 1, np.nan), np.zeros((outcomes + 1, len(labels)))
    for outcome in range(outcomes):
        case = labels == outcome
        if case.any() and not case.all():
            repeats = [_auc(p[outcome], case, weights, f) for p, f in zip(probability, fold, strict=True)]
            if defined := [repeat for repeat in repeats if repeat]:
                value[outcome] = sum(estimate for estimate, _ in defined) / len(defined)
                influence[outcome] = sum(part for _, part in defined) / len(defined)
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
