"""Newton's method for a log-likelihood with a ridge penalty, and the choice of its strength."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from landmarkflow.models.scaling import Scaling, centred
from landmarkflow.storable import storable

# log-likelihood, gradient and information, all without the penalty
Derivatives = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
Penalty = float | str  # a strength, "auto", "none" or UNSHRUNK
UNSHRUNK = "unshrunk"  # none, or a bias-reducing penalty where no finite fit exists

_LAST_STEP = 2e-5  # convergence is quadratic, so about the square of this is left
_LAST_STEP_OF_A_REPLICATE = 5e-3  # leaves far less than the bootstrap's own Monte Carlo error
_NO_INFORMATION = 1e-7  # in standardised units; an estimate on its way to infinity passes below it
_MAX_ITERATIONS = 60
_WIDE = 200  # parameters; choosing the strength then costs several steps, so it is done less often
_LOG_STRENGTHS = np.linspace(np.log(1e-2), np.log(1e6), 75)
# A wide log-normal prior on the strength. Without it a handful of events sends the choice to an extreme.
_PRIOR_CENTRE, _PRIOR_SPREAD = np.log(15.0), 1.5


@storable
@dataclass(frozen=True)
class Regression:
    """Linear predictors on the scale of the design's columns, one for each equation."""

    centre: np.ndarray  # (column,)
    intercepts: np.ndarray  # (equation,) at the centre
    slopes: np.ndarray  # (column, equation)
    kept: np.ndarray  # the columns that were neither constant nor aliased
    strength: float
    # Only for a fit that is not shrunk:
    covariance: np.ndarray | None = None  # (equation, column, column) of the slopes
    reduced: bool = False  # whether it needed the bias-reducing penalty
    aliased: tuple[int, ...] = ()  # kept columns whose slopes also stand for a dropped one's

    @property
    def errors(self) -> np.ndarray | None:
        """Like `slopes`."""
        return None if self.covariance is None else np.sqrt(np.maximum(self.covariance.diagonal(0, 1, 2), 0)).T

    def linear(self, x: np.ndarray) -> np.ndarray:
        """Shaped (equation, person)."""
        return self.slopes.T @ centred(x, self.centre) + self.intercepts[:, None]


@dataclass(frozen=True)
class Estimate:
    params: np.ndarray
    strength: float
    reduced: bool = False
    prior_information: np.ndarray | float = 0.0  # the bias-reducing penalty's curvature


def unpenalised(penalty: Penalty) -> bool:
    return penalty in ("none", UNSHRUNK)


def estimate(
    derivatives: Derivatives,
    start: np.ndarray,
    ridge: np.ndarray,
    penalty: Penalty,
    scaling: Scaling,
    like: Regression | None = None,
    design_effect: float = 1.0,
) -> Estimate | None:
    """`maximise` for any penalty. The penalised `params` are standardised slopes, one equation after another."""
    if optimum := maximise(derivatives, start, ridge, "none" if penalty == UNSHRUNK else penalty, like, design_effect):
        return Estimate(*optimum)
    if penalty != UNSHRUNK:
        return None
    # The log-F(1, 1) penalty of Greenland and Mansournia (2015): b/2 - log(1 + exp(b)) for each log ratio b.
    # An indicator's ratio is its own. Any other's is per two standard deviations, given the other columns.
    assert scaling.indicator is not None
    rotation = scaling.rotation[scaling.kept]
    unit = np.where(scaling.indicator[scaling.kept], 1, 2 / np.linalg.norm(rotation, axis=1))
    slopes = np.eye(len(start))[np.diagonal(ridge) > 0]
    to_ratios = np.kron(np.eye(len(slopes) // len(unit)), rotation * unit[:, None]) @ slopes

    def prior(params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        ratios = to_ratios @ params
        log_total = np.logaddexp(0, ratios)
        chance = np.exp(ratios - log_total)
        information = (to_ratios.T * (chance * (1 - chance))) @ to_ratios
        return (ratios / 2 - log_total).sum(), (0.5 - chance) @ to_ratios, information

    def penalised(params: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        plain, added = derivatives(params), prior(params)
        return plain[0] + added[0], plain[1] + added[1], plain[2] + added[2]

    optimum = maximise(penalised, start, ridge, _NO_INFORMATION)
    return Estimate(optimum[0], 0.0, True, prior(optimum[0])[2]) if optimum else None


def maximise(
    derivatives: Derivatives,
    start: np.ndarray,
    ridge: np.ndarray,
    penalty: Penalty,
    like: Regression | None = None,
    design_effect: float = 1.0,
) -> tuple[np.ndarray, float] | None:
    """The maximum of log-likelihood - strength/2 * params' ridge params, and the strength.

    None when there is no maximum, or none within reach. A bootstrap replicate gives the full
    data's fit as `like`, and keeps the strength that it chose.
    """
    params, last_step = start, _LAST_STEP_OF_A_REPLICATE if like else _LAST_STEP
    if penalty == "auto" and like and like.strength:
        penalty = like.strength
    choosing = penalty == "auto" and bool(ridge.any())
    strength = 0.0 if isinstance(penalty, str) else penalty
    if not len(params):
        return params, strength
    wide = len(params) > _WIDE
    value, gradient, information = derivatives(params)
    for iteration in range(_MAX_ITERATIONS):
        if choosing and not (wide and iteration % 2):
            previous, strength = strength, best_strength(params, gradient, information, ridge, design_effect)
            choosing = abs(previous / strength - 1) > (0.3 if wide else 0.02) and iteration < 15
        if penalty == "none" and np.linalg.eigvalsh(information)[0] < _NO_INFORMATION:
            return None
        pull = strength * ridge
        step = np.linalg.solve(information + pull, gradient - pull @ params)
        size = np.abs(step).max()
        if size < last_step and not choosing:
            return params + step, strength
        floor = value - params @ pull @ params / 2 - 1e-11 * abs(value)
        step *= min(1, 5 / max(size, 1))
        for _ in range(20):
            trial = params + step
            value, gradient, information = derivatives(trial)
            if value - trial @ pull @ trial / 2 >= floor:
                break
            step /= 2
        else:
            return None
        params = trial
    return None


@lru_cache(maxsize=2)
def _unmixing(ridge: bytes, size: int) -> np.ndarray:
    """To coordinates in which the ridge is a plain sum of squares."""
    return np.linalg.inv(np.linalg.cholesky(np.frombuffer(ridge).reshape(size, size)))


def best_strength(
    params: np.ndarray, gradient: np.ndarray, information: np.ndarray, ridge: np.ndarray, design_effect: float = 1.0
) -> float:
    """Maximise the marginal likelihood, taking the log-likelihood over `design_effect` as quadratic about `params`."""
    gradient, information = gradient / design_effect, information / design_effect
    slopes = np.diagonal(ridge) > 0
    system = np.column_stack([information, information @ params + gradient])
    if not slopes.all():  # integrate out the intercepts
        free = ~slopes
        system = system - information[:, free] @ np.linalg.solve(information[np.ix_(free, free)], system[free])
    information, pull = system[slopes, :-1][:, slopes], system[slopes, -1]
    if np.count_nonzero(penalised := ridge[np.ix_(slopes, slopes)]) > len(pull) or (penalised.diagonal() != 1).any():
        unmix = _unmixing(penalised.tobytes(), len(pull))
        information, pull = unmix @ information @ unmix.T, unmix @ pull
    curvature, axes = np.linalg.eigh(information)
    signal = np.square(axes.T @ pull)
    strengths = np.exp(_LOG_STRENGTHS)[:, None]
    total = strengths + np.maximum(curvature, 0)
    evidence = (np.log(strengths / total) + signal / total).sum(1)
    evidence -= np.square((_LOG_STRENGTHS - _PRIOR_CENTRE) / _PRIOR_SPREAD)
    best = int(evidence.argmax())
    shift = 0.0
    if 0 < best < len(evidence) - 1:  # the top of a parabola through its neighbours
        left, top, right = evidence[best - 1 : best + 2]
        shift = (left - right) / (2 * (left - 2 * top + right))
    return design_effect * float(np.exp(_LOG_STRENGTHS[best] + shift * (_LOG_STRENGTHS[1] - _LOG_STRENGTHS[0])))
