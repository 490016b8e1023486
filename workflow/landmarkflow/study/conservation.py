"""Checks that probabilities are probabilities. Nothing here repairs or rescales."""

import numpy as np

from landmarkflow.study.targets import Process

RANGE_TOLERANCE = 1e-12
SUM_TOLERANCE = 1e-9


class ConservationError(ArithmeticError):
    """Some numbers are not a probability distribution."""


def check_vectors(probability: np.ndarray, axis: int, slack: float | np.ndarray = 0.0) -> None:
    """Vectors lie along `axis`. A wholly missing one is a cell that is not estimable, and passes."""
    if not probability.size:
        return
    total = probability.sum(axis)
    if np.isnan(total).any() and (np.isnan(total) != np.isnan(probability).all(axis)).any():
        raise ConservationError("a probability vector is partly missing")
    for value in (np.fmin.reduce(probability, None), np.fmax.reduce(probability, None)):
        if value < -RANGE_TOLERANCE or value > 1 + RANGE_TOLERANCE:
            raise ConservationError(f"a probability of {value:.12g} lies outside [0, 1]")
    wrong = np.abs(total - 1) > SUM_TOLERANCE + slack
    if wrong.any():
        raise ConservationError(f"a probability vector sums to {total[wrong].flat[0]:.12g}, not 1")


def largest_fall(probability: np.ndarray, process: Process) -> float:
    """How far an absorbing outcome drops from one horizon to the next, in (horizon, outcome, subject)."""
    final = probability[:, process.final_outcomes]
    return float(np.fmax.reduce(final[:-1] - final[1:], None, initial=0.0))


def check_predictions(
    probability: np.ndarray, process: Process, one_curve: bool, slack: float | np.ndarray = 0.0
) -> None:
    """Check (horizon, outcome, subject). `one_curve` says that all horizons come from one process."""
    check_vectors(probability, 1, slack)
    for outcome, name in enumerate(process.outcomes):
        if outcome not in process.possible_outcomes and (np.abs(probability[:, outcome]) > 0).any():
            origin = process.graph.states[process.origin]
            raise ConservationError(f"'{name}' has a probability, but no route leads there from '{origin}'")
    if one_curve and (fall := largest_fall(probability, process)) > RANGE_TOLERANCE:
        raise ConservationError(f"the probability of an absorbing state falls by {fall:.3g}")
