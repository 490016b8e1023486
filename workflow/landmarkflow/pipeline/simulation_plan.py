"""The jobs of a simulation study."""

from landmarkflow.pipeline.cache import Job
from landmarkflow.pipeline.plan import Plan, shards
from landmarkflow.simulation.scenario import Simulation

REPLICATES_PER_SHARD = 25
_MEGABYTES_PER_SUBJECT = 1e-4


def plan_simulation(simulation: Simulation) -> Plan:
    plan, names = Plan(), []
    inputs: dict[str, Job] = {}
    whole = simulation.model_dump(mode="json", exclude={"title", "replicates"})
    for name, scenario in simulation.scenarios.items():
        alone = whole | {"scenarios": {"scenario": whole["scenarios"][name]}}
        for span, replicates in shards(simulation.replicates, REPLICATES_PER_SHARD).items():
            inputs[str(len(inputs))] = plan.add(
                "simulate",
                f"{name}: {span}",
                {},
                {"simulation": alone, "replicates": [replicates.start, replicates.stop]},
                megabytes=scenario.subjects * _MEGABYTES_PER_SUBJECT,
                passes=len(replicates) * (1 + simulation.bootstrap.replicates) * len(simulation.model_names),
            )
            names.append(name)
    summary = plan.add("summarise", "summary", inputs, {"names": names})
    plan.describe(simulation, {})
    plan.published["tables/"] = summary.address
    plan.summary = f"{summary.address}/summary.txt"
    return plan
