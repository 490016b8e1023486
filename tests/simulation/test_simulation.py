import numpy as np
import pytest
import yaml

from landmarkflow.pipeline.simulating import run_replicates
from landmarkflow.simulation.cohorts import true_probabilities
from landmarkflow.simulation.experiment import summarise
from landmarkflow.simulation.scenario import Simulation
from scripts.interval_coverage import design, risk_coverage
from tests.helpers import (
    EDGES,
    GRAPH,
    ROOT,
    WEIBULL_EDGES,
    cli,
    cohort_of,
    computed,
    derive,
    run_file,
    scenario,
    tables,
)


def shipped(name, **changes):
    return yaml.safe_load((ROOT / "config" / "simulations" / f"{name}.yaml").read_text()) | changes


def test_a_seed_fixes_the_cohort():
    assert tables(50, 1)["events.csv"].equals(tables(50, 1)["events.csv"])
    assert not tables(50, 1)["events.csv"].equals(tables(50, 2)["events.csv"])


@pytest.mark.parametrize("edges", [EDGES, WEIBULL_EDGES], ids=["markov", "weibull"])
def test_the_true_probabilities_are_the_simulated_frequencies(edges):
    cohort = cohort_of(tables(12_000, edges=edges, dropout={}))
    for target in ("occupation", "traversal Ill->Well"):
        for origin, members in cohort.members.items():
            process = derive(GRAPH, target, origin)
            truth = true_probabilities(GRAPH, scenario(1, edges=edges), cohort.people.take(members), process, [3.0])[0]
            seen = np.array(process.outcome_of)[cohort.state_at(process, 3.0)] == np.arange(len(truth))[:, None]
            assert (np.abs((seen - truth).sum(1)) < 3.5 * np.sqrt((truth * (1 - truth)).sum(1))).all()


@pytest.mark.slow
def test_the_default_blend_beats_both_unpenalised_routes():
    declared = shipped("routes")
    del declared["models"]["semi_markov"]
    simulation, error = Simulation.model_validate(declared), 0
    for name in ("markov", "sojourn"):
        rows = run_replicates(simulation, simulation.scenarios[name], range(12))
        error += rows.query("origin == 'all' and metric == 'squared_error'").groupby("model")["value"].mean()
    assert error["blend"] <= min(error["direct_unpenalised"] / 2, error["cox_unpenalised"])


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    simulation = Simulation.model_validate(
        shipped("coverage", bootstrap={"replicates": 39}, models={"m": {"method": "cox"}})
    )
    found = summarise(run_replicates(simulation, simulation.scenarios["markov"], range(15)).assign(scenario=""))
    row = found.query("model == 'm' and origin == 'all' and metric == 'coverage'").iloc[0]
    assert abs(row["estimate"] - 0.95) < 3 * row["mc_error"] < 0.1


def test_intervals_cover_with_one_strong_predictor_among_many():
    simulation = Simulation.model_validate(design(30, 19).model_dump() | {"models": {"cox": {"method": "cox"}}})
    assert risk_coverage(simulation, 30)["value"].mean() > 0.85  # 0.95, with a standard error of 0.03


def test_the_command_reports_errors_and_more_replicates_reuse_the_earlier(tmp_path):
    file = tmp_path / "s.yaml"
    declared = shipped("coverage", bootstrap={"replicates": 0}, replicates=25, models={"m": {"method": "cox"}})
    file.write_text(yaml.safe_dump(declared, sort_keys=False))
    assert "squared_error" in cli("simulate", file, "--results", tmp_path / "r", "--cores", 1).stdout
    file.write_text(yaml.safe_dump(declared | {"replicates": 28}, sort_keys=False))
    table = run_file(file, tmp_path / "r", simulation=True)["simulation"].query("metric == 'bias'")
    assert computed(tmp_path / "r") == ["markov, replicates 26-28", "summary"]
    assert (table["estimate"].abs() < 4 * table["mc_error"]).all()
    assert set(table["replicates"]) == {28}
