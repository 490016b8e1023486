"""What every exhibit's rows are told of themselves: their event, whom they were judged on, and if support is weak."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from landmarkflow.evaluation.predictions import APPARENT, EXTERNAL, HELD_OUT
from landmarkflow.evaluation.scores import ALL
from landmarkflow.models.support import WEAK
from landmarkflow.report.exhibit import CELL, Exhibit
from landmarkflow.report.results import Results
from landmarkflow.study.schema import STUDY

JUDGED_ON = {
    HELD_OUT: "held-out people of the study cohort",
    EXTERNAL: "the external cohort",
    APPARENT: "the study cohort that it was fitted to, which flatters it",
}
_KEYS = ["model", "cohort", *CELL]


@dataclass(frozen=True)
class Context:
    results: Results

    @cached_property
    def _weak(self) -> pd.Series:
        """Why, by cell. All origins together are weak if those that are hold most of the people."""
        support = self.results["support"]
        weak = support[support["status"] == WEAK]
        pooled = [key for key in _KEYS if key != "origin"]
        share = weak.groupby(pooled)["subjects"].sum() / support.groupby(pooled)["subjects"].sum()
        mostly = share[share > 0.5].reset_index().assign(origin=ALL, reason="weak for most of its people")
        cells = pd.concat([weak[[*_KEYS, "reason"]], mostly[[*_KEYS, "reason"]]]).astype(
            {"model": "str", "reason": "str"}
        )
        return (cells["model"] + ": " + cells["reason"]).set_axis(pd.MultiIndex.from_frame(cells[_KEYS]))

    def weakness(self, rows: pd.DataFrame) -> np.ndarray:
        """By row: its cell's, for its model or either of its pair; or None."""
        found = np.full(len(rows), None)
        external = (rows.filter(["evaluation", "cohort"]) == EXTERNAL).any(axis=1)
        for column in rows.filter(["model", "model_b", "model_a"]) if len(self._weak) else ():
            keys = [rows[column], np.where(external, EXTERNAL, STUDY), *(rows[key] for key in CELL)]
            place = self._weak.index.get_indexer(pd.MultiIndex.from_arrays(keys))
            found = np.where(place < 0, found, self._weak.to_numpy()[place])
        return found

    def add_to(self, exhibit: Exhibit) -> Exhibit:
        rows, caption, added = exhibit.data, exhibit.caption, dict[str, object]()
        if "weak" not in rows and set(CELL) <= set(rows):
            added["weak"] = self.weakness(rows)
        if "{event}" in caption:
            added["event"] = rows["target"].map(self.results.events)
        if "{start}" in caption:
            added["start"] = rows["origin"].replace(ALL, "any state")
        if "{judged}" in caption:
            added["judged"] = rows["evaluation"].map(JUDGED_ON)
        return replace(exhibit, data=rows.assign(**added))
