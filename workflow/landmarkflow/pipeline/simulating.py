"""A simulation study: each simulated cohort goes through a study's own plan, in memory."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.base import Row
from landmarkflow.pipeline.data_files import DataFiles
from landmarkflow.pipeline.export import write_tables
from landmarkflow.pipeline.jobs import Key, Outputs, Plan, shards, stage
from landmarkflow.pipeline.memory import Memory
from landmarkflow.pipeline.stages.reporting import provenance_file, text_file
from landmarkflow.pipeline.study_plan import StudyPlanner
from landmarkflow.simulation import cohorts, experiment
from landmarkflow.simulation.scenario import Scenario, Simulation

_REPLICATES_PER_SHARD = 25
_MEGABYTES_PER_SUBJECT = 1e-4


def plan_replicate(simulation: Simulation, scenario: Scenario, replicate: int, validate: bool = False) -> StudyPlanner:
    frames = cohorts.simulate(simulation.graph, scenario, [simulation.seed, replicate, 1])
    study = cohorts.as_study(simulation, scenario, simulation.seed + replicate)
    return StudyPlanner(study, DataFiles(Path(), frames=frames), validate=validate)


def run_replicates(simulation: Simulation, scenario: Scenario, replicates: Iterable[int]) -> pd.DataFrame:
    rows: list[Row] = []
    for replicate in replicates:
        planner, memory = plan_replicate(simulation, scenario, replicate), Memory()
        model = memory.get(planner.model()["fitted"])
        for landmark in simulation.landmarks:
            cohort, profiles = memory.get(
                [planner.cohort(landmark)["cohort"], planner.description(landmark)["profiles"]]
            )
            for target in simulation.targets:
                curves = None
                if simulation.bootstrap.replicates:
                    curves = memory.get(planner.trajectories(landmark, target))["trajectories"]
                keys = {"replicate": replicate, "target": target.name, "landmark": landmark}
                rows += (keys | row for row in experiment.judge(scenario, model, cohort, target, profiles, curves))
    return pd.DataFrame(rows, columns=["replicate", *experiment.KEYS, "value"])


@stage("{model}", "results")
def simulate(simulation: Simulation, replicates: range) -> Outputs:
    (scenario,) = simulation.scenarios.values()
    return {"results": run_replicates(simulation, scenario, replicates)}


@stage("summary", "files/", "summary.txt", "provenance.json")
def summarise(results: Mapping[str, Sequence[pd.DataFrame]], provenance: Mapping[str, Any]) -> Outputs:
    rows = pd.concat([shard.assign(scenario=name) for name, by_shard in results.items() for shard in by_shard])
    summary = experiment.summarise(rows)
    overall = rows[rows["origin"] == ALL][["scenario", "replicate", "model", "target", "landmark", "metric", "value"]]
    shown = summary[summary["origin"] == ALL]
    shown = shown.assign(text=[f"{a:.4f} ({b:.4f})" for a, b in zip(shown["estimate"], shown["mc_error"], strict=True)])
    wide = shown.pivot_table("text", ["scenario", "target", "landmark", "model"], "metric", "first", sort=False)
    text = f"Means over origins and horizons, with Monte Carlo errors:\n{wide.rename_axis(columns=None).to_string()}"
    return {
        "files/": partial(write_tables, {"simulation": summary, "replicates": overall}),
        "summary.txt": text_file(text),
        "provenance.json": provenance_file(provenance),
    }


def plan_simulation(simulation: Simulation, plan: Plan, provenance: dict[str, Any]) -> Plan:
    results, fits = {}, (1 + simulation.bootstrap.replicates) * len(simulation.model_names)
    for name, scenario in simulation.scenarios.items():
        alone = simulation.model_copy(update={"title": "", "replicates": 0, "scenarios": {"": scenario}})
        results[name] = [
            plan.add(
                simulate,
                Key(model=name, replicates=shard),
                megabytes=scenario.subjects * _MEGABYTES_PER_SUBJECT,
                passes=len(shard) * fits,
                simulation=alone,
                replicates=shard,
            )["results"]
            for shard in shards(simulation.replicates, _REPLICATES_PER_SHARD)
        ]
    summary = plan.add(summarise, Key(), rows_for=("simulation", "replicates"), results=results, provenance=provenance)
    plan.published |= {"tables/": summary["files"], "provenance.json": summary["provenance"]}
    plan.summary = summary["summary"]
    return plan
