import numpy as np
import pytest

from landmarkflow.evaluation import inference
from landmarkflow.evaluation.calibration import calibrate
from landmarkflow.evaluation.cells import Binary
from landmarkflow.evaluation.metrics import METRICS
from landmarkflow.evaluation.metrics.auc import auc
from landmarkflow.evaluation.metrics.brier import brier
from landmarkflow.evaluation.outcomes import observe
from landmarkflow.evaluation.predictions import Predictions
from landmarkflow.evaluation.scores import score_landmark
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.study.targets.occupation import OCCUPATION
from tests.helpers import GRAPH, WELL, censoring_of, cohort_of, derive, fit, folds_of, scenario, tables


def two_outcomes(p):
    return np.array([[1 - np.array(p), p]])


def test_brier_and_auc_worked_by_hand():
    p, labels, weights = two_outcomes([0.2, 0.6, 0.6, 0.9]), np.array([0, 0, 1, 1]), np.array([1.0, 2, 1, 4])
    np.testing.assert_allclose(brier(p, labels, weights).value, np.array([1, 1, 2]) * (0.04 + 0.72 + 0.16 + 0.04) / 8)
    np.testing.assert_allclose(auc(p, labels, weights, np.zeros((1, 4), int)).value, (1 + 1 + 12) / 15)


def test_auc_never_compares_across_folds():
    fold, labels = np.array([[0, 0, 0, 1, 1, 1]]), np.array([1, 1, 0, 1, 0, 0])
    np.testing.assert_allclose(auc(two_outcomes(1 / 3 + fold[0] / 3), labels, np.ones(6), fold).value, 0.5)


def test_standard_errors_match_the_spread_over_samples():
    random, found = np.random.default_rng(1), []
    for _ in range(400):
        p, weights, fold = random.uniform(0.05, 0.6, 400), random.uniform(1, 3, 400), random.integers(5, size=(1, 400))
        labels = (random.random(400) < p).astype(int)
        own, flat = (brier(two_outcomes(q), labels, weights) for q in (p, np.full(400, 0.325)))
        estimates = [
            own,
            own - flat,
            METRICS["scaled_brier"].against_reference(own, flat),
            auc(two_outcomes(p), labels, weights, fold),
        ]
        found.append([(estimate.value[1], estimate.error[1]) for estimate in estimates])
    values, errors = np.array(found).T
    np.testing.assert_allclose(errors.mean(1), values.std(1), rtol=0.11)  # 3 SE of a spread from 400 samples


def test_calibrations_standard_errors_match_the_spread_over_samples():
    random, found = np.random.default_rng(1), []
    for _ in range(400):
        p = random.uniform(0.05, 0.7, 600)
        rows = calibrate(Binary(p, random.random(600) < p, random.uniform(1, 3, 600)))
        ratio, slope = [row for _, row in rows if row.get("metric") in ("observed_expected", "slope")]
        found.append([(row["estimate"], (row["upper"] - row["lower"]) / 3.92) for row in (ratio, slope)])
    values, errors = np.array(found).T
    np.testing.assert_allclose(errors.mean(1), values.std(1), rtol=0.11)


def test_pooling_origins_equals_scoring_everyone_together():
    random = np.random.default_rng(1)
    p, labels, weights = two_outcomes(random.random(50)), random.integers(2, size=50), random.uniform(1, 3, 50)
    parts = [(brier(p[..., s], labels[s], weights[s]), weights[s], range(3)) for s in (slice(20), slice(20, 50))]
    pooled, together = inference.pool(parts, 3, 0.0), brier(p, labels, weights)
    np.testing.assert_allclose([pooled.value, pooled.error], [together.value, together.error])


def test_holm():
    np.testing.assert_allclose(inference.holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_a_fold_depends_on_the_seed_and_the_id_alone():
    frames = tables(500)
    early, late = (cohort_of(frames, landmark) for landmark in (0, 2))

    def folds(cohort, seed):
        return dict(zip(cohort.people.ids, folds_of(cohort, seed).fold[0], strict=True))

    assert folds(late, 1).items() <= folds(early, 1).items()
    assert folds(early, 1) != folds(early, 2)
    assert np.bincount(list(folds(early, 1).values())).min() > 70


def test_scoring_refuses_another_targets_labels():
    cohort = cohort_of(tables(100))
    model = fit(cohort, "multinomial", target="first_exit")
    predictions = Predictions(model.estimand(OCCUPATION, (1.0, 3.0)), {"apparent": {}}, {})
    outcomes = observe(cohort, censoring_of(cohort, ""), OCCUPATION, (1.0, 3.0))
    with pytest.raises(ValueError, match=r"predicts first_exit .* cannot be scored against labels of occupation"):
        score_landmark(cohort, {"m": predictions}, outcomes, folds_of(cohort, 1), {})


@pytest.fixture(scope="module")
def truth():
    """True probabilities with labels and weights, under heavy informative censoring and under none."""
    found = []
    for dropout in ({"rate": 0.1, "by_state": {"Ill": 3}, "effects": {"x": 0.4}}, {}):
        cohort = cohort_of(tables(40_000, dropout=dropout), landmark=0)
        seen = observe(cohort, censoring_of(cohort, "x + z"), OCCUPATION, [3.0])
        p = true_probabilities(GRAPH, scenario(1), cohort.people, derive(GRAPH, "occupation", WELL), [3.0])
        known = seen.weights[WELL][0] > 0
        found.append((p[..., known], seen.labels[WELL][0, known], seen.weights[WELL][0, known]))
    return found


def test_true_probabilities_score_best(truth):
    p, labels, weights = truth[0]
    for wrong in (p**1.3, p**0.7, p * np.array([1.3, 1, 1])[:, None]):
        excess = brier(wrong / wrong.sum(1), labels, weights) - brier(p, labels, weights)
        assert excess.value[-1] > 2 * excess.error[-1]


def test_weighted_scores_match_the_uncensored_ones(truth):
    for metric in (brier, lambda p, y, w: auc(p, y, w, np.zeros((1, len(y)), int))):
        censored, whole = (metric(*parts) for parts in truth)
        assert (np.abs(censored.value - whole.value) < 3 * censored.error).all()
    p, labels, weights = truth[0]
    assert np.abs(brier(p, labels, weights * 0 + 1).value - brier(*truth[1]).value).max() > 0.02


@pytest.mark.parametrize("spread", [1, 2])
def test_calibration_finds_the_true_slope(truth, spread):
    p, labels, weights = truth[0]
    for outcome in range(3):
        odds = (p[0, outcome] / (1 - p[0, outcome])) ** spread
        rows = {
            row["metric"]: row
            for table, row in calibrate(Binary(odds / (1 + odds), labels == outcome, weights))
            if table == "calibration"
        }
        assert (
            abs(rows["slope"]["estimate"] - 1 / spread) < 0.8 * (rows["slope"]["upper"] - rows["slope"]["lower"]) < 0.4
        )
        assert (
            (rows["ici"]["estimate"] < 0.015)
            == (abs(rows["observed_expected"]["estimate"] - 1) < 0.03)
            == (spread == 1)
        )
