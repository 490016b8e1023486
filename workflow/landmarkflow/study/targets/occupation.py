"""The state occupied at the horizon."""

from dataclasses import dataclass

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.base import Process, Target


@dataclass(frozen=True)
class Occupation(Target):
    keyword = "occupation"

    @property
    def description(self) -> str:
        return "the state occupied at the horizon"

    def process(self, graph: StateGraph, origin: int) -> Process:
        every_edge, every_state = tuple(range(len(graph.edges))), tuple(range(len(graph.states)))
        return Process(self, graph, origin, every_edge, graph.states, every_state)


OCCUPATION = Occupation()
