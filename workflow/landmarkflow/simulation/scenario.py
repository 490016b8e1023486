"""The file that declares a simulation study."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from landmarkflow.errors import suggestion
from landmarkflow.study import limits
from landmarkflow.study.analysis import Analysis
from landmarkflow.study.fields import Name, Positive, Section, Whole, checked, mistake
from landmarkflow.study.formula import HISTORY_VARIABLES
from landmarkflow.study.methods import Imported
from landmarkflow.study.names import fold
from landmarkflow.study.settings import Bootstrap

Rate = Annotated[float, Field(ge=0, le=1e6)]
Effects = dict[Name, Annotated[float, Field(ge=-20, le=20)]]  # log hazard ratios


class EdgeLaw(Section):
    """The cumulative hazard after a time t in the state is (rate * t)^shape * exp(effects)."""

    rate: Rate
    shape: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    effects: Effects = {}


class Dropout(Section):
    rate: Rate = 0.0
    by_state: dict[Name, Rate] = Field(default={}, description="Multiplies the rate in these states.")
    effects: Effects = {}


class Scenario(Section):
    subjects: Annotated[Whole, Field(ge=1, le=limits.SIMULATED_SUBJECTS)]
    follow_up: Positive = Field(description="When follow-up ends for everyone.")
    covariates: Annotated[dict[Name, Literal["normal", "binary"]], Field(max_length=limits.DESIGN_COLUMNS)] = {}
    correlation: Annotated[float, Field(ge=0, lt=1)] = 0.0
    initial: dict[Name, Positive] = Field(
        default={}, description="Shares at time 0; by default all in the first state."
    )
    edges: dict[Name, EdgeLaw]
    dropout: Dropout = Dropout()


class Simulation(Analysis):
    """A landmarkflow simulation study."""

    replicates: Annotated[Whole, Field(ge=2, le=limits.REPLICATES)] = 100
    bootstrap: Bootstrap = Bootstrap(replicates=0)
    scenarios: Annotated[dict[Name, Scenario], Field(min_length=1, max_length=limits.PROFILES)]

    @model_validator(mode="after")
    def _valid_scenarios(self) -> Self:
        for name, model in self.models.items():
            if isinstance(model, Imported):
                raise mistake("a simulation cannot use imported predictions.", "models", name)
        for name, scenario in self.scenarios.items():
            for edge in scenario.edges:
                checked(self.graph.edge_named, edge, "scenarios", name, "edges", edge)
            laws: list[EdgeLaw | Dropout] = [*scenario.edges.values(), scenario.dropout]
            predictors = [*map(fold, scenario.covariates), *HISTORY_VARIABLES]
            for used, known, kind in (
                ([*scenario.initial, *scenario.dropout.by_state], list(self.states), "state"),
                ([key for law in laws for key in law.effects], list(scenario.covariates), "covariate"),
                (self.variables, predictors, "covariate, but is a predictor"),
            ):
                if unknown := [key for key in used if key not in known]:
                    raise mistake(f"'{unknown[0]}' is not a {kind}. {suggestion(unknown[0], known)}", "scenarios", name)
        return self
