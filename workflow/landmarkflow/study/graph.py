"""States and the edges between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from landmarkflow.errors import UserError, suggestion
from landmarkflow.storable import storable


@storable
@dataclass(frozen=True)
class StateGraph:
    """Everywhere else a state is its index in `states`, and an edge its index in `edges`."""

    states: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]  # (source, destination)

    @classmethod
    def declare(cls, destinations: Mapping[str, Sequence[str]]) -> "StateGraph":
        states = tuple(destinations)
        edges = [(states.index(a), states.index(b)) for a in states for b in destinations[a]]
        return cls(states, tuple(edges))

    @cached_property
    def transient(self) -> tuple[int, ...]:
        return tuple(sorted({source for source, _ in self.edges}))

    @cached_property
    def absorbing(self) -> tuple[int, ...]:
        return tuple(state for state in range(len(self.states)) if state not in self.transient)

    def edges_from(self, state: int) -> list[int]:
        return [edge for edge, (source, _) in enumerate(self.edges) if source == state]

    def destinations(self, state: int) -> list[int]:
        return [destination for source, destination in self.edges if source == state]

    def reachable(self, state: int) -> list[int]:
        """The states that some route leads to, `state` included, in declared order."""
        seen = [state]
        for current in seen:
            seen.extend(other for other in self.destinations(current) if other not in seen)
        return sorted(seen)

    def shortest_routes(self, source: int, destination: int) -> list[tuple[int, ...]]:
        """Up to two shortest routes, each as the states entered: enough to tell none, one and several."""
        frontier: dict[int, list[tuple[int, ...]]] = {source: [()]}
        seen = {source}
        while frontier and destination not in frontier:
            following: dict[int, list[tuple[int, ...]]] = {}
            for state, routes in frontier.items():
                for step in sorted(set(self.destinations(state)) - seen):
                    following.setdefault(step, []).extend((*route, step) for route in routes)
            frontier = {state: routes[:2] for state, routes in following.items()}
            seen |= set(frontier)
        return frontier.get(destination, [])

    def edge_name(self, edge: int) -> str:
        return "->".join(self.states[state] for state in self.edges[edge])

    def edge_named(self, name: str) -> int:
        names = [self.edge_name(edge) for edge in range(len(self.edges))]
        wanted = "->".join(part.strip() for part in name.split("->"))
        if wanted not in names:
            raise UserError(f"'{name}' is not a declared transition. {suggestion(wanted, names)}")
        return names.index(wanted)
