"""The events that can be predicted. Each is state occupation in a graph derived from the study's."""

from dataclasses import dataclass
from functools import cache, cached_property

from landmarkflow.study.graph import StateGraph

OCCUPATION = "occupation"
FIRST_EXIT = "first_exit"
TRAVERSAL = "traversal "  # followed by the edge, as in "traversal Well->Ill"
NO_EXIT = "no_exit"


@dataclass(frozen=True)
class Process:
    """A target as seen from one origin. The study's states keep their indices in the derived graph."""

    target: str
    graph: StateGraph
    origin: int
    study_edges: tuple[int, ...]  # for each derived edge, the study's edge behind it
    outcomes: tuple[str, ...]
    outcome_of: tuple[int, ...]  # for each derived state; -1 where it cannot be reached and has no row

    @cached_property
    def reachable(self) -> list[int]:
        return self.graph.reachable(self.origin)

    @cached_property
    def live_edges(self) -> list[int]:
        """The derived edges that someone starting at the origin can take."""
        return [edge for edge, (source, _) in enumerate(self.graph.edges) if source in self.reachable]

    @cached_property
    def possible_outcomes(self) -> list[int]:
        return sorted({self.outcome_of[state] for state in self.reachable})

    @cached_property
    def final_outcomes(self) -> list[int]:
        """The outcomes that nobody leaves, whose probability cannot fall with the horizon."""
        left = {self.outcome_of[a] for a, b in self.graph.edges if self.outcome_of[a] != self.outcome_of[b]}
        return [outcome for outcome in self.possible_outcomes if outcome not in left]


@cache
def derive(graph: StateGraph, target: str, origin: int) -> Process:
    states = range(len(graph.states))
    every_edge = tuple(range(len(graph.edges)))
    if target == OCCUPATION:
        return Process(target, graph, origin, every_edge, graph.states, tuple(states))
    if target == FIRST_EXIT:
        kept = tuple(graph.edges_from(origin))
        ends = [origin, *graph.destinations(origin)]
        return Process(
            target,
            StateGraph(graph.states, tuple(graph.edges[edge] for edge in kept)),
            origin,
            kept,
            (NO_EXIT, *(graph.states[state] for state in ends[1:])),
            tuple(ends.index(state) if state in ends else -1 for state in states),
        )
    chosen = graph.edge_named(target.removeprefix(TRAVERSAL))
    edges = tuple((a, len(states) if edge == chosen else b) for edge, (a, b) in enumerate(graph.edges))
    derived = StateGraph((*graph.states, "traversed"), edges)
    outcome_of = (*(1 for _ in states), 0)
    return Process(target, derived, origin, every_edge, ("traversed", "not_traversed"), outcome_of)


def describe(target: str) -> str:
    if target == OCCUPATION:
        return "the state occupied at the horizon"
    if target == FIRST_EXIT:
        return "where the first move out of the current state leads, if one is made by the horizon"
    source, destination = target.removeprefix(TRAVERSAL).split("->")
    return f"whether a move from {source} to {destination} is made by the horizon"


def same_events(graph: StateGraph, edge: int) -> list[str]:
    """The targets whose event for this edge the graph makes identical to first exit along it."""
    source, destination = graph.edges[edge]
    others = [state for state in graph.destinations(source) if state != destination]
    after_other_exit = {state for other in others for state in graph.reachable(other)}
    same = []
    if destination in graph.absorbing and destination not in after_other_exit:
        same.append(OCCUPATION)
    if source not in after_other_exit:
        same.append(TRAVERSAL + graph.edge_name(edge))
    return same
