"""Maximising the penalised likelihood, which is not concave and may be all but flat along some edges."""

from dataclasses import dataclass

import numpy as np

from landmarkflow.models.panel.likelihood import Evaluation, Likelihood
from landmarkflow.models.ridge import best_strength

_SCORING_STEPS = 12
_PATIENCE = 100  # steps; a slower climb is along a ridge, and ends once the ridge is level
_MOST_STEPS = 300
_LEAST_STRENGTH = 3.0  # on a sparse edge the scores overstate the evidence, which could end all shrinkage
_LEVEL = 1e-3  # a gain in log-likelihood
_LONGEST_STEP = 2.0  # in a log rate, or a standardised slope


@dataclass(frozen=True)
class Summit:
    params: np.ndarray
    strength: float
    curvature: np.ndarray  # about the information, with the penalty's
    moves: np.ndarray
    converged: bool


def climb(
    likelihood: Likelihood,
    params: np.ndarray,
    precision: np.ndarray,
    slopes: np.ndarray,
    strength: float | None,
    tolerance: float,
    curvature: np.ndarray | None = None,
    design_effect: float = 1.0,
) -> Summit:
    """Each parameter has a normal prior of this `precision`, and the `slopes` a ridge too; None chooses its strength.

    Far from the top the curvature is the outer product of the scores (Berndt and others 1974), and then it has BFGS
    updates. Neither can lead downhill. It stops when the next step would gain under half the `tolerance`.
    """
    scoring, choosing = curvature is None, strength is None and bool(slopes.any())
    here, ridge, converged = likelihood.at(params, scoring), strength or 0.0, False
    for count in range(_MOST_STEPS):
        if choosing:
            earlier, given = ridge, (here.gradient - precision * params, here.outer + np.diag(precision))
            ridge = max(best_strength(params, *given, np.diag(slopes * 1.0), design_effect), _LEAST_STRENGTH)
            choosing = abs(earlier / ridge - 1) > 0.05 and count < _SCORING_STEPS
        pull = precision + ridge * slopes
        if scoring or curvature is None:
            curvature = here.outer + np.diag(pull)
        gradient = here.gradient - pull * params
        curvature = curvature + 1e-14 * np.trace(curvature) * np.eye(len(params))  # outweighs rounding
        step = np.linalg.solve(curvature, gradient)
        gain = step @ gradient
        if converged := gain < max(tolerance, _LEVEL * (count > _PATIENCE)) and not choosing:
            break
        scoring = choosing or (scoring and gain > 3 and count < _SCORING_STEPS)
        damping = 1e-3
        while np.abs(step).max() > _LONGEST_STEP:  # Levenberg's, which holds back only the flat directions
            step = np.linalg.solve(curvature + damping * np.eye(len(step)), gradient)
            damping *= 4
        if (taken := _uphill(likelihood, here, params, step, pull, scoring)) is None:
            converged = gain < _LEVEL  # rounding hides any further gain
            break
        step, here = taken
        params = params + step
        bend, expected = gradient - (here.gradient - pull * params), curvature @ step
        if bend @ step < 0.1 * (expected @ step):  # Powell's damping keeps it positive definite
            share = 0.9 * (expected @ step) / ((expected - bend) @ step)
            bend = share * bend + (1 - share) * expected
        curvature = curvature + np.outer(bend, bend) / (bend @ step) - np.outer(expected, expected) / (expected @ step)
    assert curvature is not None
    return Summit(params, ridge, curvature, here.moves, bool(converged))


def _uphill(
    likelihood: Likelihood, here: Evaluation, params: np.ndarray, step: np.ndarray, pull: np.ndarray, scoring: bool
) -> tuple[np.ndarray, Evaluation] | None:
    floor = here.value - pull @ params**2 / 2 - 1e-13 * abs(here.value)
    for _ in range(25):
        there = likelihood.at(params + step, scoring)
        if there.value - pull @ (params + step) ** 2 / 2 >= floor and np.isfinite(there.gradient).all():
            return step, there
        step = step / 3
    return None
