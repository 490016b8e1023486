"""Refitting one regression to many bootstrap replicates at once. The replicate is always the last axis."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from landmarkflow.data.sample import AtLandmark, Sample

_SETTLED = 1e-3  # twice the gain left in log-likelihood: about a thirtieth of a standard error, before the last step
_MOST_STEPS = 60
_VALUES_PER_BATCH = 120_000  # members x replicates; keeps a batch near the processor's cache

# The log-likelihood's gradient (parameter, replicate) at some parameters, for the replicates in these places.
Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]


def batches(sample: Sample, view: AtLandmark, seed: int, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """How often each member counts (member, replicate), whether in the population or not."""
    members = view.cohort.subject
    for some in np.array_split(numbers, min(len(members) * len(numbers) // _VALUES_PER_BATCH + 1, len(numbers) or 1)):
        if len(some):
            yield np.column_stack([sample.replicate(seed, number).counts[members] for number in some.tolist()])


def maximise_together(
    scores: Scores, start: np.ndarray, information: np.ndarray, pull: np.ndarray, count: int
) -> np.ndarray:
    """Each replicate's maximum under the penalty params' pull params / 2, or NaN if it is out of reach.

    BFGS, from the whole sample's maximum and curvature, which every replicate's are close to.
    """
    params, active = np.repeat(start[None], count, axis=0), np.arange(count)
    if not len(start):
        return params.T
    inverse = np.linalg.inv(information + pull)
    earlier: list[tuple[np.ndarray, np.ndarray]] = []  # each step, and the fall in the gradient over it
    gradient = scores(params.T, active).T - params @ pull
    for _ in range(_MOST_STEPS):
        step = _direction(gradient, inverse, earlier)
        step /= np.maximum(np.abs(step).max(1, keepdims=True), 1)
        params[active] += step
        going = np.einsum("rp,rp->r", step, gradient) > _SETTLED
        if not len(active := active[going]):
            break
        previous, gradient = gradient[going], scores(params[active].T, active).T - params[active] @ pull
        earlier = [*((move[going], fall[going]) for move, fall in earlier), (step[going], previous - gradient)]
    params[active] = np.nan
    return params.T


def _direction(
    gradient: np.ndarray, inverse: np.ndarray, earlier: Sequence[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Nocedal's (1980) two loops, by (replicate, parameter)."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("rp,rp->r", a, b)[:, None]

    bends, shares = [np.maximum(dot(move, fall), 1e-12) for move, fall in earlier], []
    for (move, fall), bend in zip(reversed(earlier), reversed(bends), strict=True):
        shares.append(dot(move, gradient) / bend)
        gradient = gradient - shares[-1] * fall
    step = gradient @ inverse
    for (move, fall), bend, share in zip(earlier, bends, reversed(shares), strict=True):
        step += (share - dot(fall, step) / bend) * move
    return step
