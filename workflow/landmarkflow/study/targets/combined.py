"""Outcomes that combine states: being in any of them, or entering any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from landmarkflow.errors import UserError, suggestion
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.base import Edge, Process, Target


@dataclass(frozen=True)
class _Listed:
    keyword: ClassVar[str]

    states: str  # joined by commas

    @classmethod
    def read(cls, arguments: Sequence[str]) -> Self | None:
        return cls(", ".join(arguments)) if arguments else None

    @property
    def name(self) -> str:
        return f"{self.keyword} {self.states}"

    def among(self, graph: StateGraph) -> set[int]:
        """A state's own name may hold a comma, so the longest match is taken."""
        words, found = self.states.split(", "), set()
        while words:
            size = max((n for n in range(1, len(words) + 1) if ", ".join(words[:n]) in graph.states), default=0)
            if not size:
                raise UserError(f"'{words[0]}' is not a declared state. {suggestion(words[0], graph.states)}")
            found.add(graph.states.index(", ".join(words[:size])))
            words = words[size:]
        return found

    @property
    def words(self) -> str:
        return " or ".join(self.states.rsplit(", ", 1))


@dataclass(frozen=True)
class In(_Listed, Target):
    keyword = "in"
    usage = "{in: [State, ...]}"

    @property
    def description(self) -> str:
        return f"whether the state at the horizon is {self.words}"

    def process(self, graph: StateGraph, origin: int) -> Process:
        inside = self.among(graph)
        if len(inside) == len(graph.states):
            raise UserError("it lists every state, so the outcome is certain.")
        outcome_of = tuple(int(state not in inside) for state in range(len(graph.states)))
        return Process(self, graph, origin, tuple(range(len(graph.edges))), ("inside", "outside"), outcome_of)

    def hidden_between_visits(self, graph: StateGraph, change: Edge, usable: Sequence[Edge]) -> bool:
        return False


@dataclass(frozen=True)
class Reached(_Listed, Target):
    """Edges into those states lead to absorbing copies of them. So being there at the landmark does not count."""

    keyword = "reached"
    usage = "{reached: [State, ...]}"

    @property
    def description(self) -> str:
        return f"whether {self.words} is entered between the landmark and the horizon"

    def process(self, graph: StateGraph, origin: int) -> Process:
        copies = {state: place for place, state in enumerate(sorted(self.among(graph)), len(graph.states))}
        edges = tuple((a, copies.get(b, b)) for a, b in graph.edges)
        if edges == graph.edges:
            raise UserError(f"no transition leads to {self.words}.")
        derived = StateGraph((*graph.states, *(f"reached {graph.states[state]}" for state in copies)), edges)
        outcome_of = (1,) * len(graph.states) + (0,) * len(copies)
        return Process(self, derived, origin, tuple(range(len(edges))), ("reached", "not_reached"), outcome_of)

    def hidden_between_visits(self, graph: StateGraph, change: Edge, usable: Sequence[Edge]) -> bool:
        listed = self.among(graph)
        avoiding = tuple(edge for edge in usable if edge[1] not in listed)
        return len(avoiding) < len(usable) and change[1] in StateGraph(graph.states, avoiding).reachable(change[0])
