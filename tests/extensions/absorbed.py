"""A target: whether any absorbing state is reached."""

from dataclasses import dataclass

from landmarkflow.study.targets.base import Process, Target


@dataclass(frozen=True)
class Absorbed(Target):
    keyword = "absorbed"
    description = "whether follow-up has ended for good"

    def process(self, graph, origin):
        outcome_of = tuple(int(state in graph.absorbing) for state in range(len(graph.states)))
        return Process(self, graph, origin, tuple(range(len(graph.edges))), ("going", "gone"), outcome_of)
