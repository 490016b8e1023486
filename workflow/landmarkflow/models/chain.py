"""Propagating transition matrices that the user supplies."""

import numpy as np
from numpy.typing import ArrayLike

from landmarkflow.errors import UserError
from landmarkflow.study.conservation import ConservationError, check_vectors


def propagate_matrices(initial: ArrayLike, matrices: ArrayLike, steps: int | None = None) -> np.ndarray:
    """The state distribution before and after each step, shaped (steps + 1, state).

    Rows of a matrix are the current state and columns the next. Give a sequence of matrices, or one matrix
    and the number of `steps` to apply it. Nothing is rescaled: anything but probabilities is a `UserError`.
    """
    try:
        vector, stack = np.array(initial, float), np.array(matrices, float)
    except (TypeError, ValueError):
        raise UserError("The initial distribution and the matrices must be numbers, in rows of one length.") from None
    if steps is not None and (stack.ndim != 2 or steps < 0):
        raise UserError("`steps` goes with a single matrix, and cannot be negative.")
    given = stack[None] if stack.ndim == 2 else stack
    if vector.ndim != 1 or given.ndim != 3 or given.shape[1:] != 2 * vector.shape or not len(vector):
        raise UserError(
            f"Give one probability for each state and square matrices of that size, not shapes "
            f"{vector.shape} and {stack.shape}."
        )
    if problem := _problem(vector):
        raise UserError(f"The initial distribution is not one: {problem}.")
    for number, matrix in enumerate(given, 1):
        if _problem(matrix) and not _problem(matrix.T):
            raise UserError(
                f"The columns of matrix {number} sum to one, not its rows. Transpose it: rows are the current "
                "state and columns the next."
            )
        for row, values in enumerate(matrix, 1):
            if problem := _problem(values):
                raise UserError(f"Row {row} of matrix {number}: {problem}. Is a state or a transition left out?")
    path = [vector]
    for matrix in given if steps is None else [stack] * steps:
        path.append(path[-1] @ matrix)
    return np.array(path)


def _problem(values: np.ndarray) -> str:
    if np.isnan(values).any():
        return "a probability is missing"
    try:
        check_vectors(values, -1)
    except ConservationError as error:
        return str(error)
    return ""
