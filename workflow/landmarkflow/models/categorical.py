"""One weighted multinomial regression, as the direct route and the interval steps both use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmarkflow.data.design import Block, Design
from landmarkflow.models.clusters import INDEPENDENT, Clustering
from landmarkflow.models.equations import Equation
from landmarkflow.models.forms import PLAIN, REGRESSION, record
from landmarkflow.models.pooling import pool
from landmarkflow.models.ridge import Penalty, Regression, estimate, unpenalised
from landmarkflow.models.scaling import Scaling, public_centre, standardise
from landmarkflow.models.support import Support, never_seen
from landmarkflow.models.together import maximise_together
from landmarkflow.storable import storable
from landmarkflow.study.limits import SMALLEST_GROUP

_NEVER = -1e4  # the log odds of a category that a replicate lacks
NO_FIT = "the unpenalised fit does not exist (the predictors separate the outcomes); use `penalty: auto`"
NO_OUTCOME = "no outcome is known among those with an adequate chance of being followed"


@storable
@dataclass(frozen=True)
class Categorical:
    counts: np.ndarray  # (category,) subjects seen in each
    regression: Regression | None  # an equation for each category seen; None when there is no fit

    @property
    def seen(self) -> np.ndarray:
        return np.flatnonzero(self.counts)

    def probabilities(self, x: np.ndarray, replicates: int = 1) -> np.ndarray:
        """Shaped (category, replicate and person). A category never seen gets 0."""
        if self.regression is None:
            return np.full((len(self.counts), replicates * x.shape[1]), np.nan)
        linear = self.regression.linear(x).reshape(len(self.seen), -1)
        odds = np.exp(linear - linear.max(0))
        total = odds.sum(0)
        probability = np.zeros((len(self.counts), 1)) * total  # NaN throughout for a replicate without a fit
        probability[self.seen] = odds / total
        return probability

    def support(self, names: Sequence[str], possible: Sequence[int]) -> Support:
        if self.regression is None:
            return Support(obstacles=(NO_FIT if self.counts.any() else NO_OUTCOME,))
        slopes = len(self.regression.kept) * (len(self.seen) - 1)
        events = float(self.counts.sum() - self.counts.max())
        unseen = never_seen([names[category] for category in possible if not self.counts[category]])
        return unseen + Support(events_per_parameter=events / slopes if slopes else np.inf)

    def equations(self, design: Design, names: Sequence[str], **keys: object) -> Iterator[Equation]:
        """Log odds against the first category seen."""
        if self.regression is not None and self.counts.sum() >= SMALLEST_GROUP:
            for number in range(1, len(self.seen)) or [0]:  # a lone outcome is its own baseline
                outcomes = {"outcome": names[self.seen[number]], "baseline": names[self.seen[0]]}
                yield Equation(keys | outcomes, design, self.regression, number)

    @classmethod
    def pooled(cls, fits: Sequence["Categorical"]) -> "Categorical":
        return cls(fits[0].counts, pool([fit.regression for fit in fits]))


CATEGORICAL = record(Categorical, {"counts": PLAIN, "regression": REGRESSION})


def effective_weights(copies: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to Kish's effective sample size, so that a penalty meets the information held."""
    mass = copies * weights
    return mass * (mass.sum(0) / ((mass * weights).sum(0) + 1e-300))


def _standardise(
    x: np.ndarray, frequency: np.ndarray, rows: np.ndarray, blocks: Sequence[Block], penalty: Penalty
) -> tuple[Scaling, np.ndarray]:
    """The rows with a known outcome, standardised.

    A penalised fit takes its scale from everyone, censored or not. Otherwise a large group with few known
    outcomes would look rare, and its slope would hardly be shrunk.
    """
    known = x.take(rows, axis=1)
    if len(rows) < SMALLEST_GROUP:  # slopes would describe individuals
        return standardise(0 * known, frequency[rows], blocks, jointly=True)
    if unpenalised(penalty):
        return standardise(known, frequency[rows], blocks, jointly=True)
    varies, present = np.fmax.reduce(known, 1) > np.fmin.reduce(known, 1), np.flatnonzero(frequency)
    scaling, standard = standardise(x.take(present, axis=1) * varies[:, None], frequency[present], blocks, False)
    return scaling, standard.take(np.searchsorted(present, rows), axis=1)


def fit_categorical(
    x: np.ndarray,
    blocks: Sequence[Block],
    labels: np.ndarray,
    categories: int,
    frequency: np.ndarray,
    censoring_weights: np.ndarray,
    penalty: Penalty,
    like: Categorical | None = None,
    clusters: Clustering = INDEPENDENT,
) -> Categorical:
    """`x` is (column, row). Rows without weight are left out, whatever their label."""
    rows = np.flatnonzero(frequency * censoring_weights)
    labels, copies, weights = labels[rows], frequency[rows], censoring_weights[rows]
    counts = np.bincount(labels, copies, categories)
    seen = np.flatnonzero(counts)
    if not len(seen):
        return Categorical(counts, None)
    weights = effective_weights(copies, weights)
    scaling, standard = _standardise(x, frequency, rows, blocks, penalty)
    totals = np.bincount(labels, weights, categories)[seen]
    params = np.zeros((len(seen), len(standard)))  # the first equation stays at 0
    params[:, 0] = np.log(totals / totals[0])
    centre = public_centre(scaling.centre, x.take(rows, axis=1), np.ones(len(rows), bool))
    if len(seen) < 2 or not len(scaling.kept):
        return Categorical(counts, _regression(params, scaling, centre, 0.0))

    from landmarkflow.models.mnlogit import WeightedMNLogit  # statsmodels takes a second to import

    earlier = like.regression if like else None
    if like and earlier and np.array_equal(like.seen, seen):
        params[:, 0] = earlier.linear(scaling.centre[:, None])[:, 0]
        params[:, 1:] = scaling.to_standard(earlier.slopes).T
    dummies = (labels == seen[:, None]).astype(float)
    model = WeightedMNLogit(dummies.T, standard.T, weights, labelled=False, check_rank=False, hasconst=False)
    optimum = estimate(
        model.derivatives, params[1:].ravel(), model.ridge, penalty, scaling, earlier, clusters.design_effect
    )
    if optimum is None:
        return Categorical(counts, None)
    if unpenalised(penalty) and not optimum.reduced and not like:
        # The damped steps have shown that a maximum exists, which statsmodels' undamped ones cannot tell.
        optimum = replace(optimum, params=model.fit(optimum.params, disp=False, skip_hessian=True).params.ravel("F"))
    params[1:] = optimum.params.reshape(params[1:].shape)
    regression = _regression(params, scaling, centre, optimum.strength)
    if unpenalised(penalty) and not like:
        bread = np.linalg.inv(model.derivatives(optimum.params)[2] + optimum.prior_information)
        # Separated outcomes leave no residuals, so the sandwich would claim certainty.
        covariance = bread * clusters.design_effect
        if not optimum.reduced:
            covariance = bread @ model.score_products(optimum.params, clusters.take(rows).cluster) @ bread
        by_equation = np.einsum("jajb->jab", covariance.reshape(2 * params[1:].shape)[:, 1:, :, 1:])
        of_slopes = np.pad(scaling.rotation @ by_equation @ scaling.rotation.T, [(1, 0), (0, 0), (0, 0)])
        regression = replace(regression, covariance=of_slopes, reduced=optimum.reduced, aliased=scaling.aliased)
    return Categorical(counts, regression)


def refit_categorical(
    whole: Categorical,
    x: np.ndarray,
    blocks: Sequence[Block],
    labels: np.ndarray,
    frequency: np.ndarray,
    censoring_weights: np.ndarray,
    counts: np.ndarray,
    followed: np.ndarray,
) -> Categorical:
    """A penalised fit again for many replicates, with an equation for each category and replicate.

    `counts` and the chances of being `followed` are (row, replicate); the others are as the whole sample was fitted.
    """
    from landmarkflow.models.mnlogit import WeightedMNLogit  # statsmodels takes a second to import

    if (fit := whole.regression) is None:
        return whole
    rows = np.flatnonzero(frequency * censoring_weights)
    scaling, standard = _standardise(x, frequency, rows, blocks, fit.strength)
    dummies = (labels[rows] == whole.seen[:, None]) * 1.0
    weights = effective_weights(counts[rows], 1 / np.maximum(followed[rows], 1e-100))
    totals = dummies @ weights  # (category, replicate)
    params = np.zeros((len(dummies), len(standard), counts.shape[1]))
    if len(dummies) > 1 and len(scaling.kept):
        own = effective_weights(frequency[rows], censoring_weights[rows])
        model = WeightedMNLogit(dummies.T, standard.T, own, labelled=False, check_rank=False, hasconst=False)
        start = np.column_stack([fit.linear(scaling.centre[:, None]), scaling.to_standard(fit.slopes).T])[1:].ravel()
        scores, information = model.replicate_scores(weights, totals > 0), model.derivatives(start)[2]
        found = maximise_together(scores, start, information, fit.strength * model.ridge, counts.shape[1])
        params[1:] = found.reshape(params[1:].shape)
    else:
        params[:, 0] = np.log(totals + 1e-300)
    params[:, 0] = np.where(totals > 0, params[:, 0], np.where(totals.any(0), _NEVER, np.nan))
    by_equation = params.transpose(0, 2, 1).reshape(-1, len(standard))
    return Categorical(whole.counts, _regression(by_equation, scaling, fit.centre, fit.strength))


def fit_probabilities(x: np.ndarray, labels: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(label, wanted person), by a regression with a faint ridge."""
    fit = fit_categorical(x, (), labels, labels.max() + 1, weights, np.ones(len(labels)), 1.0)
    return fit.probabilities(wanted)


def _regression(params: np.ndarray, scaling: Scaling, centre: np.ndarray, strength: float) -> Regression:
    """From (equation, 1 + standardised column)."""
    slopes = scaling.rotation @ params[:, 1:].T
    return Regression(centre, params[:, 0] + (centre - scaling.centre) @ slopes, slopes, scaling.kept, strength)
