import numpy as np
import pytest

from landmarkflow.evaluation.blend import _minimise_brier


def learned(subjects, share, prior=0.5):
    """The truth is this share of the first member and the rest of the second."""
    random = np.random.default_rng(1)
    members = random.uniform(0.05, 0.95, (2, subjects))
    labels = (random.random(subjects) < [share, 1 - share] @ members)[None] * 1
    probability = np.stack([1 - members, members], axis=1)[:, None]
    return _minimise_brier({"a": prior, "b": 1 - prior}, [(probability, labels, np.ones((1, subjects)))])


@pytest.mark.parametrize("share", [0, 0.3, 0.8, 1])
def test_the_weights_find_the_true_mix(share):
    assert learned(100_000, share) == pytest.approx({"a": share, "b": 1 - share}, abs=0.015)


def test_a_few_subjects_leave_the_weights_near_equal():
    assert 0.3 < learned(4, 1)["a"] < 0.7


def test_a_favourite_keeps_its_share_until_the_evidence_is_against_it():
    assert learned(4, 0, prior=0.9)["a"] == pytest.approx(0.9, abs=0.08)
    assert learned(100_000, 0.2, prior=0.9)["a"] == pytest.approx(0.2, abs=0.015)
