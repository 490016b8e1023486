"""Exhibits on the risks that the models give to example people."""

from itertools import cycle

from landmarkflow.report.charts import UPPER, Spec, category, chart, colour, guide, layer, number, points
from landmarkflow.report.exhibit import FITTED, FROM, IN_CELL, Exhibit, Value
from landmarkflow.report.results import Results, as_text, texts

_SELECTORS = ["target", "landmark", "origin"]
_RISK_COLOURS = {"low risk": "#0072B2", "middle risk": "#8a919a", "high risk": "#D55E00"}
_OTHER_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def probability(column: str, whole_range: bool = False) -> Spec:
    return number(column, "Probability", scale={"domain": [0, 1]} if whole_range else {"zero": True})


def landmark_ink(results: Results) -> Spec:
    """For the column `made`."""
    names = [f"from {text}" for text in texts(results.study["landmarks"])]
    if len(names) > len(_OTHER_COLOURS):
        return category("made", scale={"domain": names, "scheme": "viridis"}) | {"type": "ordinal"}
    return colour("made", dict(zip(names, _OTHER_COLOURS, strict=False)))


def _curves(results: Results, ink: Spec, whole_range: bool) -> dict[str, Spec]:
    """By time axis."""
    landmarks, window, unit = results.study["landmarks"], results.study["window"], results.unit
    axes = {
        "elapsed": number("elapsed", f"Time after the landmark ({unit})", scale={"domain": [0, window], "nice": False}),
        "absolute": number(
            "time", f"Time ({unit})", scale={"domain": [min(0, *landmarks), max(landmarks) + window], "nice": False}
        ),
    }
    risk, lower = (probability(column, whole_range) for column in ("probability", "lower"))
    bounded = "isValid(datum.lower) && "
    return {
        name: chart(
            *([guide(x=x | {"field": "made_at"})] if name == "absolute" else []),
            *([same_top()] if not whole_range else []),
            layer(
                "area", bounded + "datum.dense", {"opacity": 0.15, "tooltip": False}, x=x, y=lower, y2=UPPER, color=ink
            ),
            layer("line", "datum.dense", x=x, y=risk, color=ink),
            layer("rule", bounded + "!datum.dense", x=x, y=lower, y2=UPPER, color=ink),
            *points("!datum.dense || datum.weak", x=x, y=risk, color=ink),
            height=200,
        )
        for name, x in axes.items()
    }


def same_top() -> Spec:
    """Gives panels one scale of probability, up to their rows' `top`."""
    return guide(y=probability("top")) | {"mark": {"type": "rule", "opacity": 0, "tooltip": False}}


def risks(results: Results) -> list[Exhibit]:
    rows = results.in_order(results["trajectories"])
    rows = rows[rows.groupby(["target", "origin", "outcome"])["probability"].transform("max") > 0]
    dense = rows["model"].isin([name for name, method in results.methods.items() if method.continuous])
    highest = rows[["probability", "upper"]].astype(float).max(axis=1)
    rows = rows.assign(dense=dense.astype(int), elapsed=rows["horizon"], made_at=rows["landmark"])
    rows = rows.assign(
        time=rows["landmark"] + rows["horizon"],
        top=highest.groupby([rows[key] for key in (*_SELECTORS, "outcome")]).transform("max"),
    )
    names = list(rows["profile"].unique())
    inks = _RISK_COLOURS if set(names) <= set(_RISK_COLOURS) else dict(zip(names, cycle(_OTHER_COLOURS)))
    intervals = " Intervals are 95% bootstrap intervals, for each outcome and time alone." * results.has_intervals
    shapes = " Models that predict only at single horizons show points."
    value, spent = Value("probability"), results.in_order(results["expected_time"].dropna(subset="time"))
    return [
        Exhibit(
            "profiles_overlaid",
            "Risk for each profile",
            f"{FROM}: the chance of {{outcome}}, by models {FITTED}.{shapes}{intervals}",
            "trajectories",
            rows,
            [*_SELECTORS, "outcome"],
            {"Profile": "profile", "Horizon": "elapsed", "Probability": value},
            _curves(results, colour("profile", inks), whole_range=False),
            "model",
            across="model",
        ),
        Exhibit(
            "trajectories",
            "All outcomes for one profile",
            f"{FROM}, for the profile {{profile}}, by models {FITTED}.{shapes}{intervals}",
            "trajectories",
            rows,
            [*_SELECTORS, "profile"],
            {"Outcome": "outcome", "Horizon": "elapsed", "Probability": value},
            _curves(results, colour("outcome", results.outcome_colours), whole_range=True),
            "model",
            across="model",
        ),
        Exhibit(
            "trajectory_values",
            "At the declared horizons",
            f"{FROM}, for the profile {{profile}}, by models {FITTED}.{intervals}",
            "trajectories",
            rows[rows["horizon"].isin(results.study["horizons"])].sort_values("horizon", kind="stable"),
            [*_SELECTORS, "profile"],
            {"Outcome": "outcome", "Horizon": "elapsed", "Probability": value},
            across="model",
        ),
        _profiles(results),
        Exhibit(
            "expected_time",
            "Expected time in each outcome",
            f"{IN_CELL}: the {results.unit} spent until then by the profile {{profile}}, "
            f"by models {FITTED}.{intervals}",
            "expected_time",
            spent,
            [*_SELECTORS, "horizon", "profile"],
            {"Outcome": "outcome", "Time": Value("time", decimals=0 if results.study["window"] > 50 else 2)},
            across="model",
            half=spent["model"].nunique() <= 3,
        ),
        *([_across_landmarks(results)] if "profile_updates" in results else []),
    ]


def _profiles(results: Results) -> Exhibit:
    rows = results["profiles"]
    automatic = " Each is typical of a fifth of that landmark's cohort, ranked by risk, and is not a real person."
    return Exhibit(
        "profiles",
        "The profiles",
        "Their values from {origin} at landmark {landmark}." + ("" if results.study["profiles"] else automatic),
        "profiles",
        rows.assign(value=rows["value"].astype("str").replace("", "missing")),
        ["landmark", "origin"],
        {"Predictor": "variable", "Value": "value"},
        across="profile",
        half=rows["profile"].nunique() <= 3,
    )


def _across_landmarks(results: Results) -> Exhibit:
    rows = results.in_order(results["profile_updates"])
    top = rows.groupby(["target", "origin", "profile", "outcome"])["probability"].transform("max")
    rows = rows.assign(made="from " + as_text(rows["landmark"]), time=rows["landmark"] + rows["horizon"], top=top)
    drawn = {
        "x": number("time", f"Time ({results.unit})"),
        "y": probability("probability"),
        "color": landmark_ink(results),
    }
    return Exhibit(
        "landmarks",
        "One person, from each landmark",
        f"Predicting {{event}}: the chance of {{outcome}} for someone who is in {{origin}} at each landmark, by models "
        f"{FITTED}. They keep the values that the profile {{profile}} has at the first landmark, but for time in the "
        "state. Each landmark's horizons are joined.",
        "profile_updates",
        rows,
        ["target", "origin", "profile", "outcome"],
        {"Predicted": "made", "Time": "time", "Probability": Value("probability")},
        chart(same_top(), layer("line", **drawn), *points(**drawn), height=200),
        "model",
        across="model",
    )
