"""95% intervals from the normal distribution."""

import numpy as np

Z95 = 1.959963984540054


def wilson(share: np.ndarray | float, size: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's (1927) interval for a share of `size` people."""
    pull = Z95**2 / size
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.maximum((middle - reach) / (1 + pull), 0), np.minimum((middle + reach) / (1 + pull), 1)


def student_ratio(freedom: np.ndarray | float) -> np.ndarray:
    """How much wider a 95% interval is by Student's t."""
    from scipy.special import stdtrit  # slow to import

    return stdtrit(freedom, 0.975) / Z95
