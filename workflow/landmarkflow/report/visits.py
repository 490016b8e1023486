"""Exhibits on states that are seen only at visits."""

from functools import partial

from landmarkflow.report.exhibit import Exhibit, chart, layer, number
from landmarkflow.report.results import Results
from landmarkflow.study.formula import SINCE_VISIT


def visits(results: Results) -> list[Exhibit]:
    if not results.at_visits:
        return []
    baseline = results["baseline"]
    staleness = Exhibit(
        "staleness",
        "How old the last visits are",
        f"Time from the last visit to the landmark ({results.unit}), by the state seen at that visit.",
        "baseline",
        baseline[baseline["variable"] == SINCE_VISIT],
        [],
        ["landmark", "origin", "subjects", "median", "q1", "q3"],
    )
    return [*_of_panel_models(results), staleness] if "prevalence" in results.tables else [staleness]


def _of_panel_models(results: Results) -> list[Exhibit]:
    time = number("horizon", f"Time since the landmark ({results.unit})")
    share = partial(number, title="Share in the state", axis={"format": "%"})
    seen = "isValid(datum.observed)"
    rates = results["intensities"]
    rates = rates.assign(transition=rates["from"].astype("str") + "\u2192" + rates["to"].astype("str"))
    periods = ["start", "stop"] if rates["start"].notna().any() else []
    return [
        Exhibit(
            "prevalence",
            "Observed and expected prevalence",
            "Of those last seen in {origin} at landmark {landmark}: the mean prediction of {model} (line), and the "
            "weighted share seen at visits near each time (points, with 95% intervals).",
            "prevalence",
            results["prevalence"],
            ["landmark", "origin", "model"],
            ["state", "horizon", "expected", "observed", "lower", "upper"],
            chart(
                layer("rule", seen, x=time, y=share("lower"), y2={"field": "upper"}),
                layer("point", seen, x=time, y=share("observed")),
                layer("line", x=time, y=share("expected")),
            ),
            "state",
        ),
        Exhibit(
            "sojourn_times",
            "Mean stay in each state",
            f"In {results.unit}, by {{model}} unshrunk and at the predictors' means, with 95% intervals.",
            "sojourn_times",
            results["sojourn_times"],
            ["model"],
            ["state", *periods, "mean", "lower", "upper"],
        ),
        Exhibit(
            "intensities",
            "Rates of transition",
            "By {model} unshrunk and at the predictors' means, with 95% intervals, and the moves that it infers.",
            "intensities",
            rates,
            ["model"],
            ["transition", *periods, "moves", "rate", "lower", "upper", "identified"],
        ),
    ]
