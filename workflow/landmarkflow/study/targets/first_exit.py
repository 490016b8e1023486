"""Where the first move leads. Only the origin's edges are kept, and their destinations absorb."""

from collections.abc import Sequence
from dataclasses import dataclass

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.base import Edge, Process, Target

NO_EXIT = "no_exit"


@dataclass(frozen=True)
class FirstExit(Target):
    keyword = "first_exit"

    @property
    def description(self) -> str:
        return "where the first move out of the current state leads, if one is made by the horizon"

    def process(self, graph: StateGraph, origin: int) -> Process:
        kept = tuple(graph.edges_from(origin))
        ends = [origin, *graph.destinations(origin)]
        derived = StateGraph(graph.states, tuple(graph.edges[edge] for edge in kept))
        outcomes = (NO_EXIT, *(graph.states[state] for state in ends[1:]))
        outcome_of = tuple(ends.index(state) if state in ends else -1 for state in range(len(graph.states)))
        return Process(self, derived, origin, kept, outcomes, outcome_of)

    def hidden_between_visits(self, graph: StateGraph, change: Edge, usable: Sequence[Edge]) -> bool:
        return sum(source == change[0] for source, _ in usable) > 1


FIRST_EXIT = FirstExit()
