"""Floating-point noise in times."""

import numpy as np

NOISE = 1e-10  # times closer than this share of the largest are one time


def window_tolerance(landmark: float, window: float) -> float:
    """Within a landmark's window, times closer than this are one time."""
    return NOISE * (abs(landmark) + window)


def merge_close(times: np.ndarray) -> np.ndarray:
    """Replace each run of nearly equal times by its smallest. NaN stays NaN."""
    distinct, position = np.unique(times, return_inverse=True)
    tolerance = NOISE * np.fmax.reduce(np.abs(distinct), initial=0.0)
    starts_run = ~(np.diff(distinct, prepend=-np.inf) <= tolerance)
    return distinct[starts_run][np.cumsum(starts_run) - 1][position].reshape(times.shape)


def nearest(values: np.ndarray, options: tuple[float, ...]) -> np.ndarray:
    """The option that each value equals but for floating-point noise, or NaN."""
    matched = np.full(len(values), np.nan)
    for option in options:
        matched[np.abs(values - option) <= 1e-9 * abs(option)] = option
    return matched
