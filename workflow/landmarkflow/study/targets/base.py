"""What every target offers, and the process that it derives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, Self

from landmarkflow.errors import UserError, suggestion
from landmarkflow.storable import storable
from landmarkflow.study.graph import StateGraph

Edge = tuple[int, int]

_KINDS: dict[str, type["Target"]] = {}


@dataclass(frozen=True)
class Target:
    """A study file names one as `keyword`, or as `{keyword: [arguments]}`."""

    keyword: ClassVar[str]
    usage: ClassVar[str] = ""  # how it is written, if it takes arguments

    def __init_subclass__(cls) -> None:
        _KINDS[cls.keyword] = storable(cls)

    @classmethod
    def read(cls, arguments: Sequence[str]) -> Self | None:
        """None if they are not its arguments."""
        return None if arguments else cls()

    @property
    def name(self) -> str:
        """As tables and saved models have it: the keyword, then anything that `read` takes as one argument."""
        return self.keyword

    @property
    def description(self) -> str:
        raise NotImplementedError

    def process(self, graph: StateGraph, origin: int) -> "Process":
        """Raises `UserError` if the target makes no sense in this graph."""
        raise NotImplementedError

    def hidden_between_visits(self, graph: StateGraph, change: Edge, usable: Sequence[Edge]) -> bool:
        """Whether a change's unseen route, by some of the `usable` edges, could alter the outcome."""
        return list(usable) != [change]


def read_target(declared: object) -> Target:
    keyword, _, rest = str(declared).partition(" ")
    arguments = [rest] if rest else []
    if isinstance(declared, dict) and len(declared) == 1:
        ((keyword, given),) = declared.items()
        arguments = [str(item) for item in given] if isinstance(given, list | tuple) else [str(given)]
    if keyword in _KINDS and (target := _KINDS[keyword].read(arguments)):
        return target
    hint = suggestion(str(declared), [kind.usage or kind.keyword for kind in _KINDS.values()])
    raise UserError(f"'{declared}' is not a target. {hint}")


@dataclass(frozen=True)
class Process:
    """A target as seen from one origin. The study's states keep their indices in the derived graph."""

    target: Target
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
def derive(graph: StateGraph, target: Target, origin: int) -> Process:
    return target.process(graph, origin)
