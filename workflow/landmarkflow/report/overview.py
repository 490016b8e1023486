"""All models across all landmarks and horizons, with nothing to select; and the tests between them."""

import pandas as pd

from landmarkflow.evaluation.alignment import ALIGNED, DIFFERS, NOT_COMPARABLE
from landmarkflow.evaluation.predictions import APPARENT
from landmarkflow.evaluation.verdicts import PRIMARY
from landmarkflow.report.charts import FREE, category, chart, colour, guide, over, same_extent
from landmarkflow.report.context import JUDGED_ON
from landmarkflow.report.exhibit import Exhibit, Value
from landmarkflow.report.results import Results, as_text, with_extent
from landmarkflow.study.methods import REFERENCE

_MEASURES = {"scaled_brier": "Error removed", "auc": "AUC"}
_ESTIMANDS = {ALIGNED: "aligned", DIFFERS: "differ, so not due to the route alone", NOT_COMPARABLE: "not comparable"}


def overall_scores(results: Results) -> pd.DataFrame:
    """Over all origins and outcomes, on people whom the models had not seen."""
    rows = results["scores"]
    return results.in_order(
        rows[(rows["origin"] == "all") & (rows["outcome"] == "all") & (rows["evaluation"] != APPARENT)]
    )


def overview(results: Results) -> list[Exhibit]:
    rows = overall_scores(results)
    rows = rows[rows["metric"].isin(_MEASURES) & (rows["model"] != REFERENCE)]
    groups = rows.groupby(["target", "evaluation"], sort=False)
    charts = [_scores(results, part, f"overview{number or ''}") for number, (_, part) in enumerate(groups)]
    return [*charts, _verdicts(results)]


def _scores(results: Results, rows: pd.DataFrame, name: str) -> Exhibit:
    by, along = sorted(["horizon", "landmark"], key=lambda key: rows[key].nunique())
    rows = rows.sort_values(["metric", by, along], ascending=[False, True, True], kind="stable")
    measure = rows["metric"].map(_MEASURES)
    rows = with_extent(rows, ["metric"], "estimate", "lower", "upper").assign(
        measure=measure,
        place=measure + f" at {by} " + as_text(rows[by]),
        at=as_text(rows[along]),
        null=0.5 * (rows["metric"] == "auc"),
    )
    models = {"color": colour("model", results.model_colours), "xOffset": category("model")}
    x = category("at", f"{along.capitalize()} ({results.unit})", scale={"paddingInner": 0.45, "paddingOuter": 0.2})
    several = len(results.events) > 1
    return Exhibit(
        name,
        "Every model at every landmark and horizon" + (f": {rows['target'].iloc[0]}" if several else ""),
        "Predicting {event}, over all origins and outcomes; judged on {judged}, with 95% intervals. Higher is better, "
        "and the dashed line is what no predictors achieve. Error removed is the scaled Brier score.",
        "scores",
        rows,
        [],
        {"Measure": "measure", "Landmark": "landmark", "Horizon": "horizon", "Estimate": Value("estimate")},
        chart(
            same_extent(None, FREE),
            guide(y={"field": "null", "type": "quantitative", "title": None}),
            *over(x, "estimate", None, FREE, **models),
            height=170,
        ),
        "place",
        across="model",
        most_columns=rows[by].nunique() if rows[by].nunique() > 1 else 2,
    )


def _verdicts(results: Results) -> Exhibit:
    rows = results.with_pair(results["verdicts"])
    rows = rows.iloc[pd.factorize(rows["target"])[0].argsort(kind="stable")]
    rows = rows.assign(
        words=rows["verdict"].replace(NOT_COMPARABLE, "no verdict"),
        estimands=rows["alignment"].map(_ESTIMANDS),
        test=rows["family"].eq(PRIMARY).map({True: "primary", False: "adjusted"}),
        people=rows["evaluation"].map(JUDGED_ON),
    )
    varying = {
        heading: name for heading, name in (("Target", "target"), ("Judged on", "people")) if rows[name].nunique() > 1
    }
    about = ("" if "Target" in varying else " for {event}") + ("" if "Judged on" in varying else ", judged on {judged}")
    return Exhibit(
        "verdicts",
        "Each pair of models",
        f"The difference in Brier score over all landmarks and horizons{about}. Below zero favours the first model. "
        "Each target has one primary test. The others allow for their number (Holm), and their intervals do not.",
        "verdicts",
        rows,
        [],
        {
            "Pair": "pair",
            **varying,
            "Difference (95% interval)": Value("difference", decimals=4),
            "Verdict": "words",
            "Test": "test",
            "Estimands": "estimands",
            "People": "subjects",
        },
    )
