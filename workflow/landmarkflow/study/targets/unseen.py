"""Following a target and the study's own state together, for when the states are seen only at visits."""

from dataclasses import dataclass
from functools import cache

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.targets.base import Edge, Process


@dataclass(frozen=True)
class Joint:
    """A graph whose states are pairs of a derived state and a study state. The first is the origin."""

    pairs: tuple[tuple[int, int], ...]
    edges: tuple[Edge, ...]
    study_edges: tuple[int, ...]


@cache
def joint(graph: StateGraph, process: Process) -> Joint:
    leads_to = {
        edge: destination for edge, (_, destination) in zip(process.study_edges, process.graph.edges, strict=True)
    }
    pairs, edges, study_edges = [(process.origin, process.origin)], [], []
    for place, (derived, state) in enumerate(pairs):
        for edge in graph.edges_from(state):
            following = leads_to[edge] if derived in process.graph.transient else derived, graph.edges[edge][1]
            if following not in pairs:
                pairs.append(following)
            edges.append((place, pairs.index(following)))
            study_edges.append(edge)
    return Joint(tuple(pairs), tuple(edges), tuple(study_edges))


def shown_by(graph: StateGraph, process: Process) -> dict[int, int] | None:
    """A derived state for each study state that can be reached; or None if the outcome depends on the route there."""
    pairs = joint(graph, process).pairs
    derived = {state: derived for derived, state in reversed(pairs)}
    return derived if all(process.outcome_of[a] == process.outcome_of[derived[b]] for a, b in pairs) else None
