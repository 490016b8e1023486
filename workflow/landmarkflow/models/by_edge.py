"""What the methods with a regression for each edge share."""

from pydantic import Field

from landmarkflow.errors import UserError
from landmarkflow.study.fields import FormulaText, Name, Penalty
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import TRANSITION, FittedMethod


class ByEdge(FittedMethod):
    route = TRANSITION
    per_target = per_horizon = False
    continuous = True

    penalty: Penalty = "auto"
    edges: dict[Name, FormulaText] = Field(default={}, description="Predictors of single edges, named From->To.")

    @property
    def formulas(self) -> list[str]:
        return [*super().formulas, *self.edges.values()]

    @property
    def edge_words(self) -> str:
        return "".join(f"; {edge} used {formula or 'no predictors'}" for edge, formula in self.edges.items())

    def formulas_in(self, graph: StateGraph) -> tuple[str, ...]:
        declared = {graph.edge_named(name): formula for name, formula in self.edges.items()}
        return tuple(declared.get(edge, self.predictors or "") for edge in range(len(graph.edges)))

    def check(self, graph: StateGraph, horizons: list[float], window: float) -> tuple[str, ...]:
        for edge in self.edges:
            try:
                graph.edge_named(edge)
            except UserError as error:
                return str(error), "edges", edge
        return ()
