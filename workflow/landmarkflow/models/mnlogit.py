"""statsmodels' MNLogit with weights, a safe softmax and a fast Hessian."""

from functools import lru_cache
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import MNLogit, MultinomialModel

from landmarkflow.models.clusters import totals
from landmarkflow.models.together import Scores

_CHUNK_VALUES = 100_000  # keeps the Hessian's working arrays in the processor's cache


class WeightedMNLogit(MNLogit):
    """With unit weights this equals `MNLogit`. The first column of `exog` is the intercept.

    `ridge` is the quadratic form of the squared distance of every outcome's slopes from their mean over
    outcomes, for which it does not matter which outcome is the baseline.
    """

    def __init__(
        self,
        endog: np.ndarray,
        exog: np.ndarray,
        weights: np.ndarray | None = None,
        labelled: bool = True,
        **kwargs: Any,
    ) -> None:
        # MNLogit's own constructor only adds labels for summaries, which takes longer than a small fit.
        (MNLogit if labelled else MultinomialModel).__init__(self, endog, exog, **kwargs)
        self.weights = np.ones(len(self.exog)) if weights is None else weights
        self._init_keys.append("weights")  # so that the null model of a summary has them too
        self._latest: tuple[bytes, tuple[float, np.ndarray, np.ndarray]] | None = None
        self.ridge = _symmetric_ridge(self.J, self.K)
        self._columns = np.ascontiguousarray(self.exog.T)
        self._observed = (self.wendog.T[1:] * self.weights) @ self.exog

    def cdf(self, X: np.ndarray) -> np.ndarray:
        return _softmax(X.T)[0].T

    def derivatives(self, params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The weighted log-likelihood, gradient and information. statsmodels asks for them one by one."""
        if self._latest is None or self._latest[0] != params.tobytes():
            self._latest = params.tobytes(), self._in_one_pass(params)
        return self._latest[1]

    def _in_one_pass(self, params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        others, width = self.J - 1, self.K
        coefficients = params.reshape(others, width)
        value = float((coefficients * self._observed).sum())
        diagonal, outer = np.zeros((others * width, width)), np.zeros((others * width,) * 2)
        for rows in self._chunks():
            x, weights = self._columns[:, rows], self.weights[rows]
            probability, log_total = _softmax(coefficients @ x)
            value -= weights @ log_total
            rooted = x * np.sqrt(weights)
            products = (probability[1:, None] * rooted).reshape(others * width, -1)
            diagonal += products @ rooted.T
            outer -= products @ products.T
        blocks = outer.reshape(others, width, others, width)
        blocks[range(others), :, range(others)] += diagonal.reshape(others, width, width)
        return value, self._observed.ravel() - diagonal[:, 0], outer

    def score_products(self, params: np.ndarray, cluster: np.ndarray | None = None) -> np.ndarray:
        """The middle of the sandwich covariance (White 1982), with the weights taken as known."""
        spread = np.zeros_like(self.ridge)
        for rows in self._chunks() if cluster is None else [slice(None)]:
            x = self._columns[:, rows]
            residuals = self.wendog[rows].T - _softmax(params.reshape(self.J - 1, self.K) @ x)[0]
            scores = totals(((residuals[1:] * self.weights[rows])[:, None] * x).reshape(len(spread), -1), cluster)
            spread += scores @ scores.T
        return spread

    def replicate_scores(self, weights: np.ndarray, present: np.ndarray) -> Scores:
        """For other `weights` (row, replicate). An outcome that is not `present` (outcome, replicate) has no chance."""
        x, by_row = self._columns.astype(np.float32), weights.T.astype(np.float32)
        observed = np.array([(self._columns * seen) @ weights for seen in self.wendog.T[1:]])
        absent = np.where(present, 0, -1e4).astype(np.float32)[..., None]

        def scores(params: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            coefficients = params.reshape(self.J - 1, self.K, -1).swapaxes(1, 2).astype(np.float32)
            linear = np.zeros((self.J, len(chosen), x.shape[1]), np.float32)
            np.matmul(coefficients, x, out=linear[1:])
            linear += absent[:, chosen]
            linear -= linear.max(0)
            odds = np.exp(linear, out=linear)
            expected = (odds[1:] * (by_row[chosen] / odds.sum(0))) @ x.T
            return (observed[..., chosen] - expected.swapaxes(1, 2)).reshape(params.shape)

        return scores

    def _chunks(self) -> list[slice]:
        size = max(_CHUNK_VALUES // len(self.ridge), 500)
        return [slice(start, start + size) for start in range(0, len(self.weights), size)]

    def loglike(self, params: np.ndarray) -> float:
        return self.derivatives(params.ravel(order="F"))[0]

    def score(self, params: np.ndarray) -> np.ndarray:
        return self.derivatives(params.ravel(order="F"))[1]

    def loglike_and_score(self, params: np.ndarray) -> tuple[float, np.ndarray]:
        return self.loglike(params), self.score(params)

    def hessian(self, params: np.ndarray) -> np.ndarray:
        return -self.derivatives(params.ravel(order="F"))[2]

    def loglikeobs(self, params: np.ndarray) -> np.ndarray:
        return self.weights[:, None] * super().loglikeobs(params)

    def score_obs(self, params: np.ndarray) -> np.ndarray:
        return self.weights[:, None] * super().score_obs(params)


@lru_cache(maxsize=8)
def _symmetric_ridge(outcomes: int, width: int) -> np.ndarray:
    return np.kron(np.eye(outcomes - 1) - 1 / outcomes, np.diag(np.arange(width) > 0))


def _softmax(linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (outcome, row) with the baseline first, and the log of their normalising sum."""
    top = np.maximum(linear.max(0), 0) if linear.max(initial=0) > 500 else 0.0
    odds = np.empty((len(linear) + 1, linear.shape[1]))
    odds[0] = np.exp(-top)
    np.exp(linear - top, out=odds[1:])
    total = odds.sum(0)
    odds /= total
    return odds, np.log(total) + top
