"""Whether one move is ever made. Its edge leads to a new absorbing state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.base import Edge, Process, Target


@dataclass(frozen=True)
class Traversal(Target):
    keyword = "traversal"
    usage = "{traversal: [From, To]}"

    source: str
    destination: str

    @classmethod
    def read(cls, arguments: Sequence[str]) -> Self | None:
        states = [state.strip() for argument in arguments for state in argument.split("->")]
        return cls(*states) if len(states) == 2 else None

    @property
    def name(self) -> str:
        return f"{self.keyword} {self.source}->{self.destination}"

    @property
    def description(self) -> str:
        return f"whether a move from {self.source} to {self.destination} is made by the horizon"

    def _edge(self, graph: StateGraph) -> int:
        return graph.edge_named(f"{self.source}->{self.destination}")

    def process(self, graph: StateGraph, origin: int) -> Process:
        chosen, traversed = self._edge(graph), len(graph.states)
        edges = tuple((a, traversed if edge == chosen else b) for edge, (a, b) in enumerate(graph.edges))
        derived = StateGraph((*graph.states, "traversed"), edges)
        outcome_of = (*(1 for _ in graph.states), 0)
        return Process(self, derived, origin, tuple(range(len(edges))), ("traversed", "not_traversed"), outcome_of)

    def hidden_between_visits(self, graph: StateGraph, change: Edge, usable: Sequence[Edge]) -> bool:
        edge = graph.edges[self._edge(graph)]
        without = StateGraph(graph.states, tuple(other for other in usable if other != edge))
        return edge in usable and change[1] in without.reachable(change[0])
