"""The jobs of a simulation study."""

from landmarkflow.pipeline.plan import Plan
from landmarkflow.simulation.scenario import Simulation

REPLICATES_PER_SHARD = 25
_MEGABYTES_PER_SUBJECT = 1e-4


def plan_simulation(simulation: Simulation) -> Plan:
    plan, shards, names = Plan(), {}, []
    whole = simulation.model_dump(mode="json", exclude={"title", "replicates"})
    for name, scenario in simulation.scenarios.items():
        alone = whole | {"scenarios": {"scenario": whole["scenarios"][name]}}
        for first in range(0, simulation.replicates, REPLICATES_PER_SHARD):
            stop = min(first + REPLICATES_PER_SHARD, simulation.replicates)
            shards[str(len(shards))] = plan.add(
                "simulate",
                f"{name}: replicates {first + 1}-{stop}",
                {},
                {"simulation": alone, "replicates": [first, stop]},
                megabytes=scenario.subjects * _MEGABYTES_PER_SUBJECT,
                passes=(stop - first) * (1 + simulation.bootstrap.replicates) * len(simulation.model_names),
            )
            names.append(name)
    summary = plan.add("summarise", "summary", shards, {"names": names})
    plan.describe(simulation, {})
    plan.published["tables/"] = summary.address
    plan.summary = f"{summary.address}/summary.txt"
    return plan
