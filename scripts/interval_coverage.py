"""Measure how often 95% intervals cover the truth, with one strong predictor among useless ones.

python scripts/interval_coverage.py [COHORTS FOR RISKS] [COHORTS FOR RATIOS]
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from landmarkflow.models.base import Row
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.simulating import plan_replicate, run_replicates
from landmarkflow.simulation.scenario import Simulation
from landmarkflow.study.targets.occupation import OCCUPATION

RATE, RATIO, HORIZON = 0.04, 3.0, 5.0
# With one binary predictor that matters, both routes are correctly specified.
TRUE_RATIOS = {"transition": RATIO, "direct": np.expm1(RATE * RATIO * HORIZON) / np.expm1(RATE * HORIZON)}


def design(useless: int, replicates: int = 200) -> Simulation:
    covariates = {"z": "binary"} | {f"x{index}": "normal" for index in range(useless)}
    cohort = {"subjects": 600, "follow_up": 15, "covariates": covariates, "dropout": {"rate": 0.04}}
    cohort["edges"] = {"Alive->Dead": {"rate": RATE, "effects": {"z": np.log(RATIO)}}}
    study = {"time_unit": "years", "states": {"Alive": ["Dead"], "Dead": []}, "landmarks": 0, "horizons": HORIZON}
    study |= {"predictors": " + ".join(covariates), "bootstrap": {"replicates": replicates}, "seed": 31}
    return Simulation.model_validate(study | {"scenarios": {"only": cohort}})


def risk_coverage(simulation: Simulation, cohorts: int) -> pd.DataFrame:
    """For the automatic profiles."""
    rows = run_replicates(simulation, simulation.scenarios["only"], range(cohorts))
    return rows.query("metric == 'coverage' and origin == 'all' and model != 'reference'").assign(what="risk")


def ratio_coverage(simulation: Simulation, cohorts: int) -> Iterator[Row]:
    for replicate in range(cohorts):
        planner, memory = plan_replicate(simulation, simulation.scenarios["only"], replicate), Memory()
        for model, ratio in TRUE_RATIOS.items():
            effects = memory.get(planner.inspection(model, 0, OCCUPATION)["tables"])["effects"]
            truth = np.where(effects["term"] == "z", ratio, 1)
            covered = ((effects["lower"] <= truth) & (truth <= effects["upper"])).to_numpy()
            yield {"what": "ratio of the strong predictor", "model": model, "value": covered[0]}
            if len(covered) > 1:
                yield {"what": "ratios of the useless ones", "model": model, "value": covered[1:].mean()}


def main(for_risks: int = 300, for_ratios: int = 1000) -> None:
    for useless in (0, 8, 30):
        simulation = design(useless)
        rows = pd.concat([risk_coverage(simulation, for_risks), pd.DataFrame(ratio_coverage(simulation, for_ratios))])
        summary = rows.astype({"value": float}).groupby(["what", "model"])["value"].agg(["mean", "sem"])
        print(f"{useless} useless predictors\n{(100 * summary).round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
