"""Exhibits on how performance carries over: to subgroups, to other sites, and to an external cohort."""

import pandas as pd

from landmarkflow.evaluation.predictions import APPARENT
from landmarkflow.report.accuracy import METRIC_TITLES, OF_OUTCOME
from landmarkflow.report.charts import FREE, forest
from landmarkflow.report.exhibit import CELL, JUDGED, Exhibit, Value
from landmarkflow.report.results import Results, by_level, joined


def subgroups(results: Results) -> list[Exhibit]:
    makers = {"subgroup_scores": _by_level, "heterogeneity": _spread, "recalibration": _recalibration}
    return [make(results) for table, make in makers.items() if table in results]


def _by_level(results: Results) -> Exhibit:
    rows = pd.concat([results["subgroup_scores"], results["subgroup_calibration"]], ignore_index=True)
    shown = rows["metric"].isin(["auc", "scaled_brier", "observed_expected", "slope"])
    rows = rows[shown & (rows["evaluation"] != APPARENT) & (rows["outcome"] != "all")]
    rows = results.in_order(by_level(rows, rows["variable"], rows["level"]))
    return Exhibit(
        "subgroups",
        "By subgroup",
        f"{JUDGED}; outcome {{outcome}}, by {{model}}, with 95% intervals.",
        "subgroup_scores",
        rows.assign(who=joined(rows, ": ", "variable", "level"), measure=rows["metric"].map(METRIC_TITLES)),
        [*OF_OUTCOME, "model"],
        {"Subgroup": "who", "Estimate": Value("estimate")},
        forest("who", "estimate", None, FREE),
        "measure",
        across="measure",
    )


def _spread(results: Results) -> Exhibit:
    rows = results.in_order(results["heterogeneity"])
    return Exhibit(
        "heterogeneity",
        "Spread between sites",
        f"{JUDGED}; outcome {{outcome}}, by {{model}}. Each value of {{variable}} was held out in turn, and "
        "the results pooled with random effects. The last interval is where a new one's would lie, 95 times in 100.",
        "heterogeneity",
        rows.assign(measure=rows["metric"].map(METRIC_TITLES)),
        [*CELL, "outcome", "model"],
        {
            "Measure": "measure",
            "Sites": "sites",
            "Pooled (95% interval)": Value("estimate"),
            "Lowest": "lowest",
            "Highest": "highest",
            "At a new site": Value("estimate", "new_site_lower", "new_site_upper"),
        },
    )


def _recalibration(results: Results) -> Exhibit:
    rows = results.in_order(results["recalibration"])
    return Exhibit(
        "recalibration",
        "Recalibration",
        f"{JUDGED}; outcome {{outcome}}, with 95% intervals. To suit that cohort, a prediction's log odds would become "
        "intercept + slope \u00d7 log odds. An intercept of 0 and a slope of 1 change nothing.",
        "recalibration",
        rows.assign(
            name=rows["parameter"]
            .str.capitalize()
            .where(rows["update"] != "intercept only", "Intercept, if the slope stays 1")
        ),
        [*CELL, "outcome"],
        {"Model": "model", "Estimate": Value("estimate", decimals=2)},
        across="name",
    )
