"""Decision curves: what acting on a prediction at or above each threshold would gain."""

from collections.abc import Sequence

import numpy as np

from landmarkflow.evaluation.cells import Binary
from landmarkflow.study.limits import SMALLEST_GROUP

MEASURES = ["threshold", "net_benefit", "treat_all", "treated", "sensitivity", "specificity", "ppv", "npv"]
_SLOTS = 1024


def _passed(cuts: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """How many cuts each reaches. A table answers for all but those near a cut, several times as fast as a search."""
    table, slot = np.searchsorted(cuts, np.arange(_SLOTS + 2) / _SLOTS, "right"), (probability * _SLOTS).astype(np.intp)
    passed, near = table.take(slot), np.flatnonzero((np.diff(table) > 0).take(slot))
    passed[near] = np.searchsorted(cuts, probability[near], "right")
    return passed


def decision_curve(cell: Binary, thresholds: Sequence[float]) -> np.ndarray:
    """(threshold, measure). Net benefit is TP - FP t/(1 - t) (Vickers and Elkin 2006), in weighted shares of people."""
    cuts = np.array(thresholds)
    passed = _passed(cuts, cell.probability)
    mass = np.bincount(2 * passed + cell.event, cell.weights, 2 * len(cuts) + 2).reshape(-1, 2) / cell.weights.sum()
    (others, cases), odds = mass.sum(0), cuts / (1 - cuts)
    true_negative, false_negative = np.cumsum(mass, axis=0)[:-1].T
    false_positive, true_positive = np.cumsum(mass[::-1], axis=0)[-2::-1].T
    spared = np.cumsum(np.bincount(passed, minlength=len(cuts) + 1))[:-1]
    treated = true_positive + false_positive

    def share(part: np.ndarray, whole: np.ndarray, people: np.ndarray | int) -> np.ndarray:
        return part / np.where(people >= SMALLEST_GROUP, whole, np.nan)

    return np.column_stack(
        [
            cuts,
            true_positive - false_positive * odds,
            cases - others * odds,
            treated,
            share(true_positive, cases, cell.event.sum()),
            share(true_negative, others, (~cell.event).sum()),
            share(true_positive, treated, len(passed) - spared),
            share(true_negative, true_negative + false_negative, spared),
        ]
    )
