"""Exhibits on states that are seen only at visits."""

from functools import partial

from landmarkflow.report.charts import INK, UPPER, chart, layer, number, points
from landmarkflow.report.exhibit import FITTED, Columns, Exhibit, Value
from landmarkflow.report.results import Results, with_transition
from landmarkflow.study.formula import SINCE_VISIT


def visits(results: Results) -> list[Exhibit]:
    if not results.at_visits:
        return []
    baseline = results["baseline"]
    staleness = Exhibit(
        "staleness",
        "How old the last visits are",
        f"Time from the last visit to the landmark ({results.unit}) in the study cohort, by the state seen then.",
        "baseline",
        baseline[baseline["variable"] == SINCE_VISIT],
        [],
        {
            "Origin": "origin",
            "Landmark": "landmark",
            "People": "subjects",
            "Median (quartiles)": Value("median", "q1", "q3", 2),
        },
        half=True,
    )
    return [*_of_panel_models(results), staleness] if "prevalence" in results.tables else [staleness]


def _of_panel_models(results: Results) -> list[Exhibit]:
    time = number("horizon", f"Time since the landmark ({results.unit})")
    share = partial(number, title="Share in the state", axis={"format": "%"})
    seen, rates = "isValid(datum.observed)", with_transition(results["intensities"])
    periods: Columns = {"From time": "start", "Until": "stop"}
    about = f"By {{model}} {FITTED}, unshrunk and at the predictors' means, with 95% intervals"
    return [
        Exhibit(
            "prevalence",
            "Observed and expected prevalence",
            "The true states of those last seen in {origin} at landmark {landmark}: the mean prediction of {model} "
            f"{FITTED} (line), and the weighted share seen at visits near each time (points, with 95% intervals).",
            "prevalence",
            results["prevalence"],
            ["landmark", "origin", "model"],
            {"State": "state", "Time": "horizon", "Expected": "expected", "Observed": Value("observed")},
            chart(
                layer("line", style={"color": "#0072B2"}, x=time, y=share("expected")),
                layer("rule", seen, {"color": INK}, x=time, y=share("lower"), y2=UPPER),
                *points(seen, x=time, y=share("observed")),
            ),
            "state",
        ),
        Exhibit(
            "intensities",
            "Rates of transition",
            f"{about}, and the moves that it infers.",
            "intensities",
            rates.assign(
                weak=(rates["transition"] + ": the visits cannot identify it").mask(rates["identified"].astype(bool)),
                moves=rates["moves"].astype(float).round(),
            ),
            ["model"],
            {"Transition": "transition", **periods, "Moves": "moves", "Rate": Value("rate")},
            half=True,
        ),
        Exhibit(
            "sojourn_times",
            "Mean stay in each state",
            f"{about}; in {results.unit}.",
            "sojourn_times",
            results["sojourn_times"],
            ["model"],
            {"State": "state", **periods, "Mean stay": Value("mean", decimals=1)},
            half=True,
        ),
    ]
