import numpy as np
import pytest

from landmarkflow.evaluation.discordance import same_events
from landmarkflow.study.conservation import ConservationError, check_predictions, check_vectors
from landmarkflow.study.graph import StateGraph
from tests.helpers import derive

PROGRESSIVE = StateGraph.declare({"A": ["B", "D"], "B": ["D"], "D": []})


@pytest.mark.parametrize("vector", [(0.62, 0.23, 0.15), (0.54, 0.29, 0.17), (0.62, 0.28, 0.10), (0.55, 0.30, 0.15)])
def test_a_distribution_passes_until_it_is_off_by_a_hundred_millionth(vector):
    check_vectors(np.array(vector), 0)
    with pytest.raises(ConservationError):
        check_vectors(np.array(vector) + np.array([1e-8, 0, 0]), 0)


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ((0.58, 0.31, 0.19), "sums to 1.08"),
        ((0.45, 0.40, 0.30), "sums to 1.15"),
        ((1.1, -0.1, 0), "outside"),
        ((1, np.nan, 0), "partly missing"),
    ],
)
def test_what_is_no_distribution_fails_even_allowing_for_rounding(vector, message):
    with pytest.raises(ConservationError, match=message):
        check_vectors(np.array(vector), 0, slack=0.015)


def test_no_probability_where_no_route_leads():
    with pytest.raises(ConservationError, match="no route"):
        check_predictions(np.array([[[0.1], [0.6], [0.3]]]), derive(PROGRESSIVE, "occupation", 1), one_curve=False)


def test_an_absorbing_state_may_fall_only_between_separate_fits():
    curve = np.array([[1, 0, 0], [0.72, 0.24, 0.04], [0.56, 0.33, 0.11], [0.38, 0.37, 0.25]])[..., None]
    process = derive(PROGRESSIVE, "occupation", 0)
    check_predictions(curve, process, one_curve=True)
    check_predictions(curve[::-1], process, one_curve=False)
    with pytest.raises(ConservationError, match="falls"):
        check_predictions(curve[::-1], process, one_curve=True)


def test_absorption_alone_does_not_make_first_exit_and_occupation_one_event():
    detour = StateGraph.declare({"A": ["B", "D"], "D": ["A"], "B": []})
    competing = StateGraph.declare({"A": ["B", "D"], "D": [], "B": []})
    assert same_events(detour, 0) == []
    assert same_events(competing, 0) == ["occupation", "traversal A->B"]
    assert same_events(PROGRESSIVE, 0) == ["traversal A->B"]
