"""Exhibits on chosen subjects' predictions as their history unfolds."""

import pandas as pd

from landmarkflow.report.charts import FAINT, category, chart, layer, number, points
from landmarkflow.report.exhibit import FITTED, Exhibit, Value
from landmarkflow.report.results import Results, as_text
from landmarkflow.report.risks import landmark_ink, probability


def _forecasts(results: Results) -> pd.DataFrame:
    """A Cox model's forecast for a later landmark's horizon belongs to the landmark that made it."""
    rows = results["updating"].rename(columns={"id": "subject"}).assign(kind="declared horizon")
    earlier = rows.dropna(subset="earlier_probability")
    earlier = earlier.assign(landmark=earlier["earlier_landmark"], probability=earlier["earlier_probability"])
    rows = pd.concat([rows, earlier.assign(kind="a later landmark's horizon", origin=None, horizon=None)])
    rows = rows.drop_duplicates(["subject", "model", "target", "landmark", "time", "outcome"])
    return rows.assign(made="from " + as_text(rows["landmark"].astype(float)), horizon=rows["horizon"].astype(float))


def _occupied(results: Results, end: float) -> pd.DataFrame:
    stays = results["observed_paths"].rename(
        columns={"id": "subject", "start": "entered", "stop": "left", "state": "outcome"}
    )
    absorbed = stays[stays["ends_in"].isin([results.graph.states[state] for state in results.graph.absorbing])]
    stays = pd.concat([stays, absorbed.assign(outcome=absorbed["ends_in"], entered=absorbed["left"], left=end)])
    return stays[stays["entered"] < end].assign(target="occupation", left=lambda rows: rows["left"].clip(upper=end))


def updating(results: Results) -> list[Exhibit]:
    if "updating" not in results:
        return []
    rows = results.in_order(_forecasts(results).sort_values(["landmark", "time"], kind="stable"))
    end = rows["time"].max()
    stays = _occupied(results, end).merge(rows[["subject", "target", "model"]].drop_duplicates())
    begin = min(0, rows["landmark"].min(), results["observed_paths"]["start"].min())
    x = number("time", f"Time ({results.unit})", scale={"domain": [begin, end], "nice": False})
    drawn = {"x": x, "y": probability("probability", whole_range=True), "color": landmark_ink(results)}
    shapes = category("made", legend=None, scale={"range": ["circle", "square", "triangle-up", "diamond", "cross"]})
    shade = {"opacity": 0.18, "color": FAINT, "tooltip": False}
    spec = chart(
        layer("rect", "isValid(datum.entered)", shade, x=x | {"field": "entered"}, x2={"field": "left"}),
        layer("line", "datum.made", **drawn),
        *points("datum.made", **drawn, shape=shapes),
    )
    return [
        Exhibit(
            "updating",
            "Predictions as the history unfolds",
            f"Predicting {{event}} for subject {{subject}}, by {{model}} {FITTED}. Each line is the forecast from one "
            "landmark, given what was known then. Shading shows when that state was really occupied.",
            "updating",
            pd.concat([rows, stays]),
            ["target", "subject", "model"],
            {"Predicted": "made", "Time": "time", "Outcome": "outcome", "Probability": Value("probability")},
            spec,
            "outcome",
        ),
        Exhibit(
            "known",
            "What was known at each landmark",
            "Subject {subject} of the study cohort.",
            "updating",
            rows.dropna(subset="origin")
            .drop_duplicates(["subject", "landmark"])
            .assign(weak=None, known=lambda rows: rows["known"].str.replace(r"(\.0*[1-9]\d\d)\d+", r"\1", regex=True)),
            ["subject"],
            {"Landmark": "landmark", "State": "origin", "Time in it": "sojourn", "Predictors": "known"},
        ),
    ]
