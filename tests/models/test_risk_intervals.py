import numpy as np
import pytest

from landmarkflow.models.normal import wilson
from landmarkflow.models.risk_intervals import Spread


def spread(estimate, centre, draws, informants=1000):
    return Spread.of(np.array([estimate, centre, *draws]), informants)


def test_wilsons_interval_for_81_of_263_and_for_none_of_20():
    np.testing.assert_allclose(
        wilson(np.array([81 / 263, 0]), np.array([263, 20])), [[0.2553, 0], [0.3662, 0.1611]], atol=5e-5
    )


def test_the_interval_is_about_the_unshrunk_fit_and_reaches_the_estimate():
    draws = np.random.default_rng(1).normal(0.5, 0.01, 100_000)
    np.testing.assert_allclose(spread(0.4, 0.4, draws).bounds, [0.3804, 0.4196], atol=3e-4)
    np.testing.assert_allclose(spread(0.3, 0.4, draws).bounds, [0.3, 0.4196], atol=3e-4)


@pytest.mark.parametrize("risk", [0.0, 1.0, 0.5])
def test_replicates_that_all_agree_give_the_interval_of_the_people_behind_them(risk):
    np.testing.assert_allclose(spread(risk, risk, [risk] * 50, 8).bounds, wilson(risk, 8), atol=1e-9)


def test_failures_are_counted_and_there_is_no_interval_when_most_fail():
    for failed in (40, 60):
        found = spread(0.5, 0.5, [np.nan] * failed + list(np.linspace(0.4, 0.6, 100 - failed)))
        assert found.failed == failed
        assert np.isnan(found.bounds).tolist() == [failed > 50] * 2
    assert np.isnan(Spread.of(np.array([0.5]), 100).bounds).all()


def test_a_difference_allows_for_what_the_two_models_share():
    shared, own = np.random.default_rng(1).normal(0, [[0.008], [0.006]], (2, 100_000))
    difference = spread(0.5, 0.5, 0.5 + shared + own) - spread(0.48, 0.48, 0.48 + shared)
    np.testing.assert_allclose(difference.bounds, 0.02 + 1.96 * np.array([-0.006, 0.006]), atol=2e-4)
    nothing = spread(0, 0, [0] * 50, 20)
    np.testing.assert_allclose((nothing - nothing).bounds, [-0.1611, 0.1611], atol=5e-5)
