"""A study's tables as the report sees them, with its fixed orders and colours."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import pandas as pd

from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import FITTED_METHODS, REFERENCE, FittedMethod, reference_method
from landmarkflow.study.names import number_text
from landmarkflow.study.targets import read_target
from landmarkflow.study.targets.first_exit import NO_EXIT

# Colour-blind-safe schemes: Okabe and Ito's for states, and Paul Tol's muted one for models.
_STATE_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#B8AC1F"]
_MODEL_COLOURS = ["#332288", "#CC6677", "#44AA99", "#999933", "#882255", "#88CCEE", "#117733", "#AA4499"]
GREY = "#777777"


@dataclass(frozen=True)
class Results:
    study: dict[str, Any]  # resolved
    tables: dict[str, pd.DataFrame]

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    @cached_property
    def graph(self) -> StateGraph:
        return StateGraph.declare(self.study["states"])

    @property
    def unit(self) -> str:
        return self.study["time_unit"]

    @cached_property
    def methods(self) -> dict[str, FittedMethod]:
        """Of the fitted models."""
        declared = self.study["models"]
        kinds = {name: FITTED_METHODS.get(model["method"]) for name, model in declared.items()}
        fitted = {name: kind.model_validate(declared[name]) for name, kind in kinds.items() if kind}
        return fitted | {REFERENCE: reference_method(self.at_visits)}

    @property
    def at_visits(self) -> bool:
        return self.study["data"]["histories"]["layout"] == "visits"

    @property
    def routes(self) -> list[str]:
        """The models in their own right."""
        return [name for name, model in self.study["models"].items() if model["method"] != "blend"]

    @property
    def events(self) -> dict[str, str]:
        """What each target predicts, in words."""
        return {name: read_target(name).description for name in self.study["targets"]}

    @property
    def model_colours(self) -> dict[str, str]:
        return dict(zip(self.study["models"], cycle(_MODEL_COLOURS))) | {REFERENCE: GREY}

    @property
    def outcome_colours(self) -> dict[str, str]:
        states = dict(zip(self.graph.states, cycle(_STATE_COLOURS + _MODEL_COLOURS)))
        others = [name for name in self["trajectories"]["outcome"].unique() if name not in (*states, NO_EXIT)]
        return {NO_EXIT: GREY} | states | dict(zip(others, cycle([_MODEL_COLOURS[4], GREY])))

    @cached_property
    def included(self) -> pd.DataFrame:
        return self["cohort"].query("status == 'included' and cohort == 'study'")

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """The page's main selectors. The first of each is the default: the largest origin, for one."""
        sizes = self.included.groupby("origin", sort=False)["subjects"].sum()
        filled = self.included.groupby("landmark")["subjects"].sum() > 0
        return {
            "target": list(self.study["targets"]),
            "landmark": texts(sorted(self.study["landmarks"], key=lambda landmark: not filled[landmark])),
            "origin": list(sizes[sizes > 0].sort_values(ascending=False, kind="stable").index),
            "horizon": texts(self.study["horizons"]),
        }


def texts(numbers: Iterable[float]) -> list[str]:
    return [number_text(number) for number in numbers]


def listing(words: Iterable[str]) -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last
