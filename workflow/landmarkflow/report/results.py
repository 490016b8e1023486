"""A study's tables as the report sees them, with its fixed orders and colours."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from landmarkflow.evaluation.predictions import APPARENT, EXTERNAL, HELD_OUT
from landmarkflow.evaluation.scores import ALL
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.methods import FITTED_METHODS, REFERENCE, FittedMethod, reference_method
from landmarkflow.study.names import number_text
from landmarkflow.study.targets import derive, read_target
from landmarkflow.study.targets.first_exit import NO_EXIT

# Colour-blind-safe schemes: Okabe and Ito's for states, and Paul Tol's muted one for models.
_STATE_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#B8AC1F"]
_MODEL_COLOURS = ["#332288", "#CC6677", "#44AA99", "#B8860B", "#882255", "#88CCEE", "#117733", "#AA4499"]
GREY = "#777777"


@dataclass(frozen=True)
class Results:
    study: dict[str, Any]  # resolved
    tables: dict[str, pd.DataFrame]

    def __contains__(self, table: str) -> bool:
        return table in self.tables and not self.tables[table].empty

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

    @cached_property
    def events(self) -> dict[str, str]:
        """What each target predicts, in words."""
        return {name: read_target(name).description for name in self.study["targets"]}

    @property
    def model_colours(self) -> dict[str, str]:
        return dict(zip(self.study["models"], cycle(_MODEL_COLOURS))) | {REFERENCE: GREY}

    @property
    def outcome_colours(self) -> dict[str, str]:
        states = dict(zip(self.graph.states, cycle(_STATE_COLOURS + _MODEL_COLOURS)))
        others = [
            name for by_origin in self.outcomes.values() for name in by_origin[ALL] if name not in (*states, NO_EXIT)
        ]
        return {NO_EXIT: GREY} | states | dict(zip(others, cycle([_MODEL_COLOURS[4], GREY])))

    @cached_property
    def outcomes(self) -> dict[str, dict[str, list[str]]]:
        """By target and origin: those that can happen, the one of most interest first."""
        found: dict[str, dict[str, list[str]]] = {}
        final = [self.graph.states[state] for state in reversed(self.graph.absorbing)]
        for name in self.study["targets"]:
            found[name] = {}
            for origin in self.graph.transient:
                process = derive(self.graph, read_target(name), origin)
                possible = [process.outcomes[outcome] for outcome in process.possible_outcomes]
                dull = (NO_EXIT, self.graph.states[origin])
                first = [state for state in final if state in possible]
                found[name][self.graph.states[origin]] = [
                    *first,
                    *sorted((o for o in possible if o not in first), key=dull.__contains__),
                ]
            found[name][ALL] = list(dict.fromkeys(outcome for possible in found[name].values() for outcome in possible))
        return found

    @property
    def has_intervals(self) -> bool:
        """For risks."""
        return self.study["bootstrap"]["replicates"] > 1

    def in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Held-out rows first, which the page then opens with; and models as they were declared."""
        ranks = {"evaluation": [HELD_OUT, EXTERNAL, APPARENT], "model": list(self.model_colours)}
        keys = [pd.Index(order).get_indexer(pd.Index(table[name])) for name, order in ranks.items() if name in table]
        return table.iloc[np.lexsort(keys[::-1])]

    def with_pair(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pairs of routes first."""
        table = table.assign(pair=joined(table, " \u2212 ", "model_a", "model_b"))
        return table.iloc[np.argsort(~table["model_b"].isin(self.routes).to_numpy(), kind="stable")]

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


def as_text(numbers: pd.Series) -> pd.Series:
    distinct = numbers.dropna().unique()
    return numbers.map(dict(zip(distinct, texts(distinct), strict=True))).astype("str")


def joined(rows: pd.DataFrame, between: str, first: str, second: str) -> pd.Series:
    return rows[first].astype("str") + between + rows[second].astype("str")


def with_transition(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(transition=joined(rows, " \u2192 ", "from", "to"))


def with_extent(rows: pd.DataFrame, keys: list[str], *columns: str) -> pd.DataFrame:
    """Adds `low` and `high`, the range of these columns within each group."""
    values, groups = rows[list(columns)].astype(float), [rows[key] for key in keys]
    low, high = values.min(axis=1).groupby(groups).transform("min"), values.max(axis=1).groupby(groups).transform("max")
    return rows.assign(low=low, high=high)


def level_rank(level: object) -> float:
    """Ranges by their numbers, so that <=20 comes before 20-40 and >40. Other levels keep their order, after those."""
    if not (match := re.match(r"(<|\u2264|up to|under)?(>|\u2265|over)?[= (\[]*(-?\d+\.?\d*)", str(level))):
        return np.inf
    return float(np.nextafter(float(match[3]), -np.inf if match[1] else np.inf if match[2] else float(match[3])))


def by_level(rows: pd.DataFrame, variables: pd.Series, levels: pd.Series) -> pd.DataFrame:
    codes, distinct = pd.factorize(levels, use_na_sentinel=False)
    ranks = np.array([level_rank(level) for level in distinct])[codes]
    return rows.iloc[np.lexsort((ranks, pd.factorize(variables)[0]))]


def listing(words: Iterable[str], joiner: str = "and") -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} {joiner} {last}" if most else last
