"""Hypothetical cohorts in which the targets disagree, run from their histories."""

import pandas as pd
import pytest

from tests.helpers import CLASSIC, events, probabilities, run

STATES = {"A": ["B", "C"], "B": ["A", "C"], "C": ["A", "B"]}
STUDY = {
    "states": STATES,
    "landmarks": 0,
    "horizons": 5,
    "predictors": "none",
    "targets": ["occupation", "first_exit", {"traversal": ["A", "B"]}],
    "data": {"histories": {"path": "events.csv", "layout": "events"}},
}


def cohort(**counts):
    """cohort(ABA=6) is six subjects who go from A to B and back, and are followed past the horizon."""
    steps = {
        path: ", ".join([*(f"{state} {time}" for time, state in enumerate(path)), f"{path[-1]} 9"]) for path in counts
    }
    return events(**{f"{path}{i}": steps[path] for path, count in counts.items() for i in range(count)})


@pytest.mark.parametrize(
    ("counts", "first_exit", "occupation", "kinds"),
    [
        ({"A": 50, "AB": 24, "ABA": 6, "AC": 16, "ACA": 4}, 0.3, 0.24, [6, 0, 24, 70]),
        ({"ABC": 4, "AB": 2, "ACB": 2, "A": 2}, 0.6, 0.4, [4, 2, 2, 2]),
    ],
)
def test_first_exit_is_not_occupation(tmp_path, counts, first_exit, occupation, kinds):
    results = run(tmp_path, {"events.csv": cohort(**counts)}, **STUDY, models=CLASSIC)
    for target, outcome, expected in (
        ("first_exit", "B", first_exit),
        ("occupation", "B", occupation),
        ("traversal A->B", "traversed", first_exit),
    ):
        found = probabilities(results, evaluation="apparent", target=target, outcome=outcome)
        means = found.groupby("model").mean()
        assert means.to_dict() == pytest.approx(dict.fromkeys(["direct", "transition", "blend", "reference"], expected))
    row = results["discordance"].query("destination == 'B'").iloc[0]
    assert row[["first_exit_only", "occupation_only", "both", "neither", "unresolved"]].tolist() == [*kinds, 0]
    assert (
        row["gap"]
        == pytest.approx(first_exit - occupation)
        == row["share_first_exit_only"] - row["share_occupation_only"]
    )


def test_a_traversal_need_not_be_the_first_exit(tmp_path):
    results = run(tmp_path, {"events.csv": cohort(ACAB=3, AB=2, A=5)}, **STUDY)
    found = probabilities(results, model=["direct", "reference"], evaluation="apparent", outcome=["B", "traversed"])
    assert found.groupby("target").mean().to_dict() == pytest.approx(
        {"first_exit": 0.2, "occupation": 0.5, "traversal A->B": 0.5}
    )


def test_each_prediction_is_calibrated_against_its_own_event(tmp_path):
    groups = [cohort(AB=12, ABA=8, A=30), cohort(AB=12, ACB=6, A=32).assign(id=lambda t: "x" + t["id"])]
    frames, models = {"events.csv": pd.concat(groups)}, {}
    for target, rest, values in (("first_exit", "no_exit", (0.5, 0.24)), ("occupation", "A", (0.3, 0.3))):
        rows = [
            (who, 0, 5, *pair)
            for g, p in zip(groups, values, strict=True)
            for who in g["id"].unique()
            for pair in (("B", p), (rest, 1 - p))
        ]
        frames[f"{target}.csv"] = pd.DataFrame(rows, columns=["id", "landmark", "horizon", "outcome", "probability"])
        models[target] = {
            "method": "imported",
            "path": f"{target}.csv",
            "estimand": {"target": target, "predictors": "group"},
        }
    results = run(tmp_path, frames, **STUDY | {"models": models})
    chosen = "origin == 'A' and outcome == 'B' and model != 'reference'"
    summary = results["prediction_summary"].query(chosen).set_index("target")
    assert summary.loc["first_exit", ["observed", "mean"]].tolist() == pytest.approx([0.32, 0.37])
    assert summary.loc["occupation", ["observed", "mean"]].tolist() == pytest.approx([0.3, 0.3])
    by_group = results["calibration_groups"].query(chosen + " and target == 'first_exit'")
    assert by_group[["predicted", "observed"]].to_numpy().ravel() == pytest.approx([0.24, 0.24, 0.5, 0.4])
