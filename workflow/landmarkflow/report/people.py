"""Exhibits about single people: profiles' trajectories and chosen subjects' updates."""

import pandas as pd

from landmarkflow.report.exhibit import Exhibit, Spec, as_text, category, chart, colour, layer, number
from landmarkflow.report.performance import widen, with_interval
from landmarkflow.report.results import Results, texts
from landmarkflow.study.targets.occupation import OCCUPATION

_SELECTORS = ["target", "landmark", "origin", "profile"]
_MARGINAL = "Intervals are 95% bootstrap intervals about the unshrunk fit, marginal for each outcome and horizon."
_UPPER = {"field": "upper"}


def _probability(column: str) -> Spec:
    return number(column, "Probability", scale={"domain": [0, 1]})


def _described(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Adds what the captions name: the event, and the profile's values."""
    keys, profiles = ["profile", "landmark", "origin"], results["profiles"]
    values = (profiles["variable"].astype("str") + " = " + profiles["value"].astype("str").fillna("missing")).groupby(
        [profiles[key] for key in keys]
    )
    if len(profiles) and len(table):
        table = table.merge((" and " + values.agg(", ".join)).rename("values").reset_index(), how="left", on=keys)
    else:
        table = table.assign(values="")
    return table.assign(event=table["target"].map(results.events))


def _time_axes(results: Results, landmarks: list[float]) -> dict[str, Spec]:
    window = results.study["window"]
    return {
        "elapsed": number(
            "elapsed", f"Time after the landmark ({results.unit})", scale={"domain": [0, window], "nice": False}
        ),
        "absolute": number(
            "time",
            f"Time ({results.unit})",
            scale={"domain": [min(0, *landmarks), max(landmarks) + window], "nice": False},
        ),
    }


def trajectories(results: Results) -> list[Exhibit]:
    rows = _described(results["trajectories"], results)
    dense = rows["model"].isin([name for name, method in results.methods.items() if method.continuous])
    rows = rows.assign(
        dense=dense.astype(int),
        elapsed=rows["horizon"],
        time=rows["landmark"] + rows["horizon"],
        start=rows["landmark"],
    )
    rows = rows[rows.groupby(["target", "origin", "outcome"])["probability"].transform("max") > 0]
    axes, ink = _time_axes(results, results.study["landmarks"]), colour("outcome", results.outcome_colours)

    def curves(name: str, x: Spec) -> Spec:
        mark = {"x": x | {"field": "start", "aggregate": "min"} if name == "absolute" else {"datum": 0}}
        label = {
            "text": "landmark",
            "align": "left",
            "dx": 3,
            "y": -6,
            "fontSize": 10,
            "color": "#555555",
            "tooltip": None,
        }
        return chart(
            layer(
                "area",
                "datum.dense",
                {"opacity": 0.18, "tooltip": None},
                x=x,
                y=_probability("lower"),
                y2=_UPPER,
                color=ink,
            ),
            layer("line", "datum.dense", x=x, y=_probability("probability"), color=ink),
            layer("rule", "!datum.dense", x=x, y=_probability("lower"), y2=_UPPER, color=ink),
            layer("point", "!datum.dense", x=x, y=_probability("probability"), color=ink),
            layer("rule", style={"strokeDash": [2, 2], "tooltip": None}, **mark) | _ONCE,
            layer("text", style=label, **mark) | _ONCE,
        )

    shown = ["model", "outcome", "elapsed", "probability", "lower", "upper"]
    caption = "Predicts {event}, given {origin} at landmark {landmark}{values}. "
    caption += f"Models fitted at single horizons or in discrete steps show points only. {_MARGINAL}"
    one = Exhibit(
        "trajectories",
        "Trajectories",
        caption,
        "trajectories",
        rows,
        _SELECTORS,
        shown,
        {name: curves(name, x) for name, x in axes.items()},
        "model",
        results.outcome_colours,
        "outcome",
    )
    declared = rows[rows["horizon"].isin(results.study["horizons"])]
    declared = declared.assign(text=with_interval(declared, "probability"), name=declared["model"] + " ")
    wide = widen(declared, [*_SELECTORS, "horizon", "outcome"], "name", "text").sort_values("horizon", kind="stable")
    failed = "" if not rows["failed"].any() else " Failed replicates are counted in the table's `failed` column."
    table = Exhibit(
        "trajectory_values",
        "At the declared horizons",
        f"Profile {{profile}}, from {{origin}} at landmark {{landmark}}. {_MARGINAL}{failed}",
        "trajectories",
        wide,
        _SELECTORS,
        ["horizon", "outcome", *declared["name"].unique()],
    )
    spent = results["expected_time"].dropna(subset="time")
    spent = spent.assign(
        text=with_interval(spent, "time", 1 if results.study["window"] > 50 else 2),
        name=spent["model"].astype("str") + " ",
    )
    time = Exhibit(
        "expected_time",
        "Expected time in each outcome",
        f"In {results.unit}, up to horizon {{horizon}}, for profile {{profile}} from {{origin}} at landmark "
        f"{{landmark}}.",
        "expected_time",
        widen(spent, [*_SELECTORS, "horizon", "outcome"], "name", "text"),
        [*_SELECTORS, "horizon"],
        ["outcome", *spent["name"].unique()],
    )
    return [
        one,
        table,
        time,
        *([_across_landmarks(results, rows, axes)] if len(results.study["landmarks"]) > 1 else []),
    ]


_ONCE = {"transform": [{"aggregate": [{"op": "min", "field": "start", "as": "start"}]}]}


def _by_landmark(results: Results) -> Spec:
    return category("from_landmark", scale={"domain": [f"from {text}" for text in texts(results.study["landmarks"])]})


def _across_landmarks(results: Results, rows: pd.DataFrame, axes: dict[str, Spec]) -> Exhibit:
    rows = rows.assign(from_landmark="from " + as_text(rows["landmark"]))
    style, ink = (
        _by_landmark(results) | {"legend": {"direction": "vertical", "symbolSize": 150}},
        colour("outcome", results.outcome_colours) | {"legend": None},
    )

    def curves(name: str, x: Spec) -> Spec:
        start = layer("rule", style={"color": "#cccccc", "tooltip": None}, x=x | {"field": "start"})
        return chart(
            *([start] if name == "absolute" else []),
            layer("line", "datum.dense", x=x, y=_probability("probability"), color=ink, strokeDash=style),
            layer("point", "!datum.dense", x=x, y=_probability("probability"), color=ink, shape=style),
            resolve={"legend": {"strokeDash": "independent", "shape": "independent"}},
        )

    caption = (
        "The probability of {outcome} ({target}) for profile {profile}, given {origin} at each landmark. Each "
        "landmark conditions on something else, so the curves are never joined."
    )
    columns = ["model", "from_landmark", "elapsed", "time", "probability"]
    specs = {name: curves(name, x) for name, x in axes.items()}
    return Exhibit(
        "landmarks",
        "From each landmark",
        caption,
        "trajectories",
        rows,
        ["target", "origin", "profile", "outcome"],
        columns,
        specs,
        "model",
    )


def updating(results: Results) -> list[Exhibit]:
    if "updating" not in results.tables or results["updating"].empty:
        return []
    rows = results["updating"].rename(columns={"id": "subject"})
    rows = rows.assign(from_landmark="from " + as_text(rows["landmark"]), start=rows["landmark"])
    rows = rows.iloc[rows["earlier_probability"].isna().groupby(rows["model"]).transform("all").argsort(kind="stable")]
    end = rows["time"].max()
    stays = results["observed_paths"].rename(
        columns={"id": "subject", "start": "entered", "stop": "left", "state": "outcome"}
    )
    absorbed = stays[stays["ends_in"].isin([results.graph.states[state] for state in results.graph.absorbing])]
    stays = pd.concat([stays, absorbed.assign(outcome=absorbed["ends_in"], entered=absorbed["left"], left=end)])
    stays = stays[stays["entered"] < end].assign(target=OCCUPATION.name, left=lambda rows: rows["left"].clip(upper=end))
    stays = stays.merge(rows[["subject", "target", "model"]].drop_duplicates())
    x = number(
        "time",
        f"Time ({results.unit})",
        scale={"domain": [min(0, rows["start"].min(), results["observed_paths"]["start"].min()), end], "nice": False},
    )
    ink = colour("outcome", results.outcome_colours) | {"legend": None}
    shape = _by_landmark(results) | {
        "legend": {"orient": "bottom", "title": None, "columns": 3, "symbolFillColor": "#555555"}
    }
    spec = chart(
        layer(
            "rect",
            "isValid(datum.entered)",
            {"opacity": 0.15},
            x=x | {"field": "entered"},
            x2={"field": "left"},
            color=ink,
        ),
        layer("rule", "isValid(datum.start)", {"color": "#bbbbbb", "tooltip": None}, x=x | {"field": "start"}),
        layer(
            "point",
            "isValid(datum.earlier_probability)",
            {"filled": False, "fillOpacity": 0, "size": 110},
            x=x,
            y=_probability("earlier_probability"),
            color=ink,
            shape=shape,
        ),
        layer("point", "isValid(datum.probability)", x=x, y=_probability("probability"), color=ink, shape=shape),
    )
    caption = (
        "Subject {subject}: {target} by {model}. Solid points are predictions from each landmark (grey lines), given "
        "the state and covariates "
        "known then. Hollow points are a Cox model's forecast for the same time from the landmark before. Shading is "
        "the state really occupied."
    )
    columns = ["from_landmark", "origin", "time", "outcome", "probability", "earlier_probability"]
    known = rows.drop_duplicates(["subject", "landmark"])
    return [
        Exhibit(
            "updating",
            "Predictions as the history unfolds",
            caption,
            "updating",
            pd.concat([rows, stays]),
            ["target", "subject", "model"],
            columns,
            spec,
            "outcome",
        ),
        Exhibit(
            "known",
            "What was known at each landmark",
            "Subject {subject}.",
            "updating",
            known,
            ["subject"],
            ["landmark", "origin", "sojourn", "known"],
        ),
    ]
