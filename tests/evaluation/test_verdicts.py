from itertools import combinations, permutations

import numpy as np
import pytest

from landmarkflow.evaluation.headlines import Headline, judge
from landmarkflow.evaluation.metrics import METRICS
from landmarkflow.evaluation.verdicts import pool, recommend, verdict_table
from landmarkflow.study.targets.occupation import OCCUPATION


def headline(difference, influence=(0.003, 0.004), keys=(1, 2), outcomes=100, landmark=1.0):
    return Headline(landmark, (1.0, 3.0), difference, 0.5, outcomes, np.array(keys, np.uint64), np.array(influence))


@pytest.mark.parametrize(("metric", "winner"), [("brier", "b"), ("auc", "a"), ("scaled_brier", "a")])
def test_the_higher_score_wins_unless_it_is_a_loss(metric, winner):
    row = judge("a", "b", METRICS[metric], 0.02, 0.01)
    assert row["verdict"] == f"{winner} is better"
    assert [row["lower"], row["upper"], row["p_value"]] == pytest.approx([0.0004, 0.0396, 0.0455], abs=1e-6)
    assert judge("a", "b", METRICS[metric], 0.019, 0.01)["verdict"] == "the data cannot tell"


def test_a_subjects_influence_is_summed_over_landmarks_before_it_is_squared():
    early, late = headline(0.04, (0.04, 0.04), (1, 2), 300), headline(0.08, (0.04,), (2,), 100, 2.0)
    row = pool("a", "b", [early, late])  # the influences are 0.03 and 0.03 + 0.01
    assert [row["difference"], row["upper"]] == pytest.approx([0.05, 0.05 + 1.959964 * 0.05])
    assert [row["lower_share"], row["upper_share"]] == pytest.approx([2 * row["lower"], 2 * row["upper"]])
    assert (row["subjects"], row["scored"]) == (2, "1 + 1, 3; 2 + 1, 3")


METHODS = {"cox": "transition", "reset": "transition", "blend": "blend", "direct": "direct", "reference": "reference"}


def table(scores, order=METHODS, outcomes=None):
    evidence = {
        ("held_out", a, b): (
            "aligned",
            headline(scores[a] - scores[b], outcomes=outcomes if "cox" in (a, b) and outcomes else 100),
        )
        for a, b in combinations(order, 2)
    }
    return verdict_table(OCCUPATION, [evidence], METHODS)


def test_the_two_routes_are_tested_alone_and_other_pairs_in_families():
    found = table({"cox": 0, "reset": 0.011, "blend": 0.002, "direct": 0.011, "reference": 0.1})
    found = found.set_index(["model_a", "model_b"])
    assert found["family"].value_counts().to_dict() == {"reference": 4, "blends": 3, "routes": 2, "primary": 1}
    primary, other = found.loc["cox", "direct"], found.loc["cox", "reset"]
    assert (primary["family"], primary["verdict"], primary["p_holm"]) == ("primary", "cox is better", other["p_value"])
    assert (other["verdict"], other["p_holm"]) == ("the data cannot tell", 2 * other["p_value"])


EVERYONE = dict.fromkeys(METHODS, 100)


def test_the_recommendation_ignores_the_order_of_declaration():
    scores = {"cox": 0.001, "reset": 0, "blend": 0, "direct": 0.05, "reference": 0.1}
    (found,) = {recommend(table(scores, [*order, "reference"]), EVERYONE) for order in permutations(list(METHODS)[:4])}
    assert found[0] == "blend"
    assert "clearly better than direct, reference. The data cannot tell it from cox, reset." in found[1]


def test_neither_a_model_that_answers_for_few_nor_one_worse_than_nothing_is_recommended():
    scores = {"cox": 0, "reset": 0.02, "blend": 0.02, "direct": 0.02, "reference": 0.01}
    model, reason = recommend(table(scores, outcomes=50), EVERYONE)
    assert model == "reference"
    assert reason.endswith("fewer outcomes: cox.")
    assert recommend(verdict_table(OCCUPATION, [{}], METHODS), {"cox": 9, "reference": 9})[0] == "cox"


def test_neither_an_imported_model_nor_one_that_predicts_few_cells_is_recommended():
    scores = {"cox": 0, "reset": 0.02, "blend": 0.01, "direct": 0.03, "reference": 0.1}
    assert recommend(table(scores), EVERYONE | {"cox": 0})[0] == "blend"
    assert recommend(table(scores), dict.fromkeys(METHODS, 50) | {"reset": 100})[0] == "reset"
