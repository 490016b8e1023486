"""The study file as a whole."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from landmarkflow.errors import first_few, suggestion
from landmarkflow.study import limits
from landmarkflow.study.analysis import Analysis, need_state
from landmarkflow.study.fields import (
    Name,
    Names,
    mistake,
)
from landmarkflow.study.formula import HISTORY_VARIABLES
from landmarkflow.study.methods import (
    DEFAULT_MODELS_FOR_VISITS,
    Imported,
)
from landmarkflow.study.names import fold, number_text
from landmarkflow.study.settings import Contrast, Report, Updating
from landmarkflow.study.sources import Data, Visits, Wide
from landmarkflow.study.targets import Target

STUDY, EXTERNAL = "study", "external"  # the two roles of a cohort
# The automatic profiles, by their place in the cohort's order of risk; and the only one if there are no predictors.
RISK_BANDS, EVERYONE = {"low risk": 0.0, "middle risk": 0.5, "high risk": 1.0}, "everyone"
DAYS_PER_UNIT = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}


def days_per(time_unit: str) -> float | None:
    return DAYS_PER_UNIT.get(fold(time_unit).removesuffix("s"))


class Study(Analysis):
    """A landmarkflow study."""

    data: Data
    cluster: Name | None = Field(default=None, description="The column of families, matched sets or centres.")
    baselines: dict[Name, Name] = Field(default={}, description="For a factor, the level that ratios are against.")
    known_in_advance: Names = Field(default=[], description="Predictors that rightly foretell a transition.")
    profiles: Annotated[dict[Name, dict[Name, str | None]], Field(max_length=limits.PROFILES)] = {}
    contrasts: Annotated[dict[Name, Contrast], Field(max_length=limits.CONTRASTS)] = Field(
        default={}, description="By name: two values of a predictor, whose mean risks are compared."
    )
    updating: Updating = Updating()
    report: Report = Report()

    @model_validator(mode="before")
    @classmethod
    def _models_for_visits(cls, value: Any) -> Any:
        with suppress(TypeError, KeyError):
            if value["data"]["histories"]["layout"] == "visits" and value.get("models") is None:
                return value | {"models": DEFAULT_MODELS_FOR_VISITS}
        return value

    @property
    def at_visits(self) -> bool:
        return isinstance(self.data.histories, Visits)

    @property
    def cohorts(self) -> dict[str, Data]:
        return {STUDY: self.data} | ({EXTERNAL: self.validation.external} if self.validation.external else {})

    def models_at(self, role: str, target: Target) -> list[str]:
        """Those with predictions there. An imported target that the study lacks meets the first, as a mismatch."""
        names = []
        for name in self.model_names:
            if isinstance(model := self.models.get(name), Imported):
                declared = model.estimand.target if model.estimand.target in self.targets else self.targets[0]
                if declared != target or (model.evaluation == EXTERNAL) != (role == EXTERNAL):
                    continue
            names.append(name)
        return names

    @model_validator(mode="after")
    def _valid_data(self) -> Self:
        self._check_data(self.data, "data")
        if self.validation.external:
            self._check_data(self.validation.external, "validation", "external")
        needed = {name for model in self.fitted_models.values() for name in model.variables}
        for name, values in self.profiles.items():
            given = {fold(key) for key, value in values.items() if value is not None}
            absent = sorted(needed - given - set(HISTORY_VARIABLES))
            if absent and self.missing == "exclude":
                raise mistake(f"give a value for {first_few(absent)}.", "profiles", name)
        for name, contrast in self.contrasts.items():
            for variable in (variable for variable in contrast if fold(variable) not in needed):
                hint = suggestion(variable, needed)
                raise mistake(f"no model has the predictor '{variable}'. {hint}", "contrasts", name, variable)
        return self

    @model_validator(mode="after")
    def _valid_figures(self) -> Self:
        figures, graph = self.report.figures, self.graph
        outcomes = [
            name
            for target in self.targets
            for origin in graph.transient
            for name in target.process(graph, origin).outcomes
        ]
        for key, asked, known in (
            ("origins", figures.origins, [*(graph.states[state] for state in graph.transient), "all"]),
            ("profiles", figures.profiles, list(self.profiles or [*RISK_BANDS, EVERYONE])),
            ("outcomes", figures.outcomes, list(dict.fromkeys(outcomes))),
            ("horizons", list(map(number_text, figures.horizons)), list(map(number_text, self.horizons))),
        ):
            for name in (name for name in asked if name not in known):
                raise mistake(
                    f"'{name}' is not among the study's {key}. {suggestion(name, known)}", "report", "figures", key
                )
        return self

    def _check_data(self, data: Data, *path: str) -> None:
        histories = data.histories
        for state in histories.codes.values():
            need_state(state, self.states, *path, "histories", "codes")
        if initial := getattr(histories, "initial", None):
            need_state(initial, self.states, *path, "histories", "initial")
        if isinstance(histories, Wide):
            for state in histories.entered:
                need_state(state, self.states, *path, "histories", "entered", state)
        if isinstance(histories, Visits):
            for state in histories.exact or ():
                need_state(state, self.states, *path, "histories", "exact")
                if self.states[state]:
                    raise mistake(
                        f"'{state}' is not absorbing, and only those can be exact.", *path, "histories", "exact"
                    )
        if data.time_origin and days_per(self.time_unit) is None:
            raise mistake("dates need a time unit of hours, days, weeks, months or years.", "time_unit")
        if data.time_of_day and not data.time_origin:
            raise mistake("it applies to dates, so it needs `time_origin`.", *path, "time_of_day")
        if any(table.max_age and not table.time for table in data.covariates):
            raise mistake("`max_age` needs `time`, the column of measurement times.", *path, "covariates")
