"""Exhibits on how well the models predict in one cell."""

import pandas as pd

from landmarkflow.evaluation.metrics import METRICS
from landmarkflow.report.charts import (
    BY_ROW,
    FREE,
    UPPER,
    Spec,
    category,
    chart,
    colour,
    forest,
    guide,
    layer,
    number,
    over,
    points,
    same_extent,
)
from landmarkflow.report.exhibit import CELL, JUDGED, Exhibit, Value
from landmarkflow.report.results import Results, as_text, with_extent

METRIC_TITLES = {name: metric.title for name, metric in METRICS.items()}
METRIC_TITLES |= {"observed_expected": "Observed / expected", "slope": "Calibration slope", "ici": "ICI"}
_DIRECTIONS = {
    name: f"{m.title} ({'lower' if m.lower_is_better else 'higher'} is better)" for name, m in METRICS.items()
}
OF_OUTCOME = [*CELL, "evaluation", "outcome"]


def accuracy(results: Results) -> list[Exhibit]:
    return [_scores(results), *_calibration(results), _predictions(results), _differences(results)]


def _scores(results: Results) -> Exhibit:
    rows = results.in_order(results["scores"])
    rows = rows.assign(measure=rows["metric"].map(_DIRECTIONS), outcomes=rows["outcome"])
    return Exhibit(
        "scores",
        "How each model scores",
        f"{JUDGED}; outcomes: {{outcomes}}. Bars are 95% intervals. They may overlap even where a paired "
        "difference is clear.",
        "scores",
        rows.iloc[(rows["outcome"] != "all").to_numpy().argsort(kind="stable")],
        [*CELL, "evaluation", "outcomes"],
        {"Model": "model", "People": "subjects", "Estimate": Value("estimate")},
        forest("model", "estimate", None, FREE, color=colour("model", results.model_colours, legend=False)),
        "measure",
        across="measure",
    )


def _predictions(results: Results) -> Exhibit:
    model = {"y": category("model"), "color": colour("model", results.model_colours, legend=False)}

    def x(column: str) -> Spec:
        return number(column, "Probability", scale={"zero": True})

    return Exhibit(
        "predictions",
        "What each model predicts",
        f"{JUDGED}. Points are the mean prediction, and bars span the middle 80% of people. The dashed line is the "
        "observed share, weighted for censoring.",
        "prediction_summary",
        results.in_order(results["prediction_summary"]),
        [*CELL, "evaluation"],
        {
            "Outcome": "outcome",
            "Model": "model",
            "Observed": "observed",
            "Mean (middle 80%)": Value("mean", "p10", "p90"),
        },
        chart(
            layer("rule", style={"strokeWidth": 7, "opacity": 0.35}, x=x("p10"), x2={"field": "p90"}, **model),
            guide(x=x("observed")),
            *points(x=x("mean"), **model),
            height=BY_ROW,
        ),
        "outcome",
    )


def _differences(results: Results) -> Exhibit:
    rows = results["comparison"].query("outcome == 'all' and origin == 'all'").dropna(subset="horizon")
    selectors = ["target", "evaluation", "pair", "metric"]
    rows = with_extent(results.with_pair(results.in_order(rows)), selectors, "difference", "lower", "upper")
    rows = rows.assign(
        at=as_text(rows["horizon"]),
        place="Landmark " + as_text(rows["landmark"]),
        metric=rows["metric"].map(_DIRECTIONS),
    )
    return Exhibit(
        "differences",
        "Where one model gains on another",
        "Predicting {event}, over all origins and outcomes; judged on {judged}. The difference {pair} in {metric}, "
        "with 95% intervals. These are many separate looks, so a few will miss zero by chance: the verdicts in the "
        "overview are the tests.",
        "comparison",
        rows,
        selectors,
        {"Landmark": "landmark", "Horizon": "at", "Difference": Value("difference", decimals=4), "Origins": "covers"},
        chart(
            same_extent("Difference", FREE),
            guide(y={"datum": 0}),
            *over(category("at", f"Horizon ({results.unit})"), "difference", "Difference", FREE),
            height=160,
        ),
        "place",
    )


def _calibration(results: Results) -> list[Exhibit]:
    groups, curves = (
        results["calibration_groups"].assign(kind="risk group"),
        results["calibration_curves"].assign(kind="curve"),
    )
    rows = results.in_order(pd.concat([groups, curves], ignore_index=True))
    rows = with_extent(rows, OF_OUTCOME, "predicted", "observed", "lower", "upper")
    ink, group = colour("model", results.model_colours, legend=False), "datum.kind == 'risk group'"

    def at(x: str, y: str) -> Spec:
        return {"x": number(x, "Predicted", scale=FREE), "y": number(y, "Observed", scale=FREE)}

    measures = results.in_order(results["calibration"])
    return [
        Exhibit(
            "calibration",
            "Observed against predicted",
            f"{JUDGED}; outcome {{outcome}}. Points are risk groups with 95% intervals, and the curve is a weighted "
            "spline. A calibrated model follows the dashed diagonal.",
            "calibration_groups",
            rows,
            OF_OUTCOME,
            {
                "Model": "model",
                "Kind": "kind",
                "People": "subjects",
                "Predicted": "predicted",
                "Observed": Value("observed"),
            },
            chart(
                guide(**at("low", "low"), x2={"field": "high"}, y2={"field": "high"}),
                layer("line", f"!({group})", **at("predicted", "observed"), color=ink),
                layer("rule", group, {"opacity": 0.5}, **at("predicted", "lower"), y2=UPPER, color=ink),
                *points(group, **at("predicted", "observed"), color=ink),
                height=240,
            ),
            "model",
        ),
        Exhibit(
            "calibration_measures",
            "Calibration in numbers",
            f"{JUDGED}; outcome {{outcome}}, with 95% intervals. The ideal is 1 for the ratio and the slope, and 0 for "
            "the ICI, the mean distance of the curve from the diagonal.",
            "calibration",
            measures.assign(measure=measures["metric"].map(METRIC_TITLES)),
            OF_OUTCOME,
            {"Model": "model", "Estimate": Value("estimate", decimals=2)},
            across="measure",
        ),
    ]
