"""Exhibits on how well the models predict."""

import pandas as pd

from landmarkflow.evaluation.agreement import GRID_STEP
from landmarkflow.evaluation.discordance import KINDS
from landmarkflow.evaluation.metrics import METRICS
from landmarkflow.report.exhibit import Exhibit, Spec, as_text, category, chart, colour, guide, layer, number
from landmarkflow.report.results import GREY, Results

CELL = ["target", "landmark", "origin", "horizon"]
IN_CELL = "From {origin} at landmark {landmark}, horizon {horizon} ({target})"
_METRICS = {
    name: f"{metric.title} ({'lower' if metric.lower_is_better else 'higher'} is better)"
    for name, metric in METRICS.items()
}
_UPPER = {"field": "upper"}
_FREE = {"zero": False, "padding": 6}
_DIAGONAL = {"color": "#aaaaaa", "tooltip": None}


def _judged(table: pd.DataFrame) -> pd.DataFrame:
    """Held-out rows first, so that they are what the page opens with."""
    return table.sort_values(
        "evaluation", key=lambda e: e.map({"held_out": 0, "external": 1, "apparent": 2}), kind="stable"
    )


def _with_pair(table: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Pairs of routes first."""
    table = table.assign(pair=table["model_a"].astype("str") + " \u2212 " + table["model_b"].astype("str"))
    return table.iloc[(~table["model_b"].isin(results.routes)).argsort(kind="stable")]


def side_by_side(results: Results) -> list[Exhibit]:
    colours = results.model_colours
    model = {"y": category("model"), "color": colour("model", colours)}
    summary = _judged(results["prediction_summary"])
    summary = summary.iloc[summary["model"].map(list(colours).index).argsort(kind="stable")]
    probability: Spec = {"title": "Probability", "scale": {"zero": True, "padding": 8}}
    predicted = Exhibit(
        "predictions",
        "What each model predicts",
        f"{IN_CELL}. Points are the mean prediction, and bars span the middle 80% of people. The dashed line is the "
        "observed share, weighted for censoring.",
        "prediction_summary",
        summary,
        [*CELL, "evaluation"],
        ["outcome", "model", "mean", "p10", "p90", "observed"],
        chart(
            layer(
                "rule",
                style={"strokeWidth": 5, "opacity": 0.45},
                x=number("p10", **probability),
                x2={"field": "p90"},
                **model,
            ),
            layer("rule", style={"strokeDash": [4, 3]}, x=number("observed", **probability)),
            layer("point", x=number("mean", **probability), **model),
            height={"step": 20},
        ),
        panel="outcome",
    )
    scores = _judged(results["scores"])
    scores = scores.iloc[(scores["outcome"] != "all").argsort(kind="stable")]
    scored = Exhibit(
        "scores",
        "How each model scores",
        f"{IN_CELL}; outcome {{outcome}}. Bars are 95% intervals; they overlap even where the paired difference is "
        "clear.",
        "scores",
        scores.assign(metric=scores["metric"].map(_METRICS)),
        [*CELL, "evaluation", "outcome"],
        ["metric", "model", "estimate", "lower", "upper", "subjects"],
        chart(
            layer("rule", x=number("lower", scale=_FREE), x2=_UPPER, **model),
            layer("point", x=number("estimate", scale=_FREE), **model),
            height={"step": 20},
        ),
        panel="metric",
    )
    return [predicted, scored]


def score_differences(results: Results) -> list[Exhibit]:
    rows = _with_pair(
        _judged(results["comparison"].query("outcome == 'all' and origin == 'all'").dropna(subset="horizon")), results
    )
    selectors = ["target", "evaluation", "metric", "pair"]
    extent = rows.groupby(selectors)
    rows = rows.assign(
        low=extent["lower"].transform("min"), high=extent["upper"].transform("max"), at=as_text(rows["horizon"])
    )
    horizon, title = (
        category("at", f"Horizon ({results.unit})", axis={"labelAngle": 0, "labelOverlap": True}),
        "Difference",
    )
    return [
        Exhibit(
            "differences",
            "Score differences at every landmark and horizon",
            "The difference {pair} in {metric} for {target}, over all origins and outcomes, with pointwise 95% "
            "intervals. Below zero favours the first model if lower scores are better, and otherwise the second.",
            "comparison",
            rows.assign(place="Landmark " + as_text(rows["landmark"])),
            selectors,
            ["place", "at", "difference", "lower", "upper", "verdict", "covers"],
            chart(
                layer(
                    "rule", style={"opacity": 0, "tooltip": None}, y=number("low", title), y2={"field": "high"}
                ),  # one scale for all panels
                guide(y={"datum": 0}),
                layer("rule", x=horizon, y=number("lower", title), y2=_UPPER),
                layer("point", style={"color": "#222222"}, x=horizon, y=number("difference", title)),
                height=160,
            ),
            panel="place",
        )
    ]


def calibration(results: Results) -> list[Exhibit]:
    colours, selectors = results.model_colours, [*CELL, "evaluation", "outcome"]
    rows = _judged(
        pd.concat(
            [
                results["calibration_groups"].assign(kind="risk group"),
                results["calibration_curves"].assign(kind="curve"),
            ]
        )
    )
    rows = rows.astype(dict.fromkeys(["predicted", "observed", "lower", "upper"], float))
    rows["low"] = (
        rows.assign(v=rows[["predicted", "observed", "lower"]].min(axis=1)).groupby(selectors)["v"].transform("min")
    )
    rows["high"] = (
        rows.assign(v=rows[["predicted", "observed", "upper"]].max(axis=1)).groupby(selectors)["v"].transform("max")
    )
    ink, group = colour("model", colours) | {"legend": None}, "datum.kind == 'risk group'"

    def at(x: str, y: str) -> dict:
        return {"x": number(x, "Predicted", scale=_FREE), "y": number(y, "Observed", scale=_FREE)}

    plot = Exhibit(
        "calibration",
        "Observed against predicted",
        f"{IN_CELL}; outcome {{outcome}}. Points are risk groups with 95% intervals, and the curve is a weighted "
        "spline. A calibrated model follows the grey diagonal.",
        "calibration_groups",
        rows,
        selectors,
        ["model", "kind", "subjects", "predicted", "observed", "lower", "upper"],
        chart(
            layer("rule", group, _DIAGONAL, **at("low", "low"), x2={"field": "high"}, y2={"field": "high"}),
            layer("line", "datum.kind == 'curve'", **at("predicted", "observed"), color=ink),
            layer("rule", group, {"opacity": 0.6}, **at("predicted", "lower"), y2=_UPPER, color=ink),
            layer("point", group, **at("predicted", "observed"), color=ink),
            height=220,
        ),
        panel="model",
    )
    measures = _judged(results["calibration"])
    shown = measures.assign(value=with_interval(measures, "estimate"))
    shown = widen(shown, [*selectors, "model"], "metric", "value").rename(
        columns={"observed_expected": "observed / expected", "ici": "ICI"}
    )
    caption = (
        f"{IN_CELL}; outcome {{outcome}}, with 95% intervals. Ideal: a ratio of 1, a slope of 1, and an integrated "
        "calibration index (ICI) of 0."
    )
    columns = [name for name in ("model", "observed / expected", "slope", "ICI") if name in shown]
    return [
        plot,
        Exhibit("calibration_measures", "Calibration in numbers", caption, "calibration", shown, selectors, columns),
    ]


def with_interval(rows: pd.DataFrame, column: str, decimals: int = 3) -> list[str]:
    parts = ([f"{value:.{decimals}f}" for value in rows[name]] for name in (column, "lower", "upper"))
    return [
        value if lower == "nan" else f"{value} ({lower} to {upper})" for value, lower, upper in zip(*parts, strict=True)
    ]


def widen(rows: pd.DataFrame, keys: list[str], names: str, values: str) -> pd.DataFrame:
    """One column for each value of `names`, keeping the order of the rows."""
    wide = rows[keys].drop_duplicates()
    for name, part in rows.groupby(names, sort=False):
        wide = wide.merge(part[keys].assign(**{str(name): part[values]}), how="left", on=keys)
    return wide


def agreement(results: Results) -> list[Exhibit]:
    grid = _with_pair(results["agreement_grid"], results)
    selectors = [*CELL, "pair", "cohort"]
    grid = grid.assign(a_end=grid["probability_a"] + GRID_STEP, b_end=grid["probability_b"] + GRID_STEP)
    reach = (
        grid[["a_end", "b_end"]].max(axis=1).groupby([grid[key] for key in (*selectors, "outcome")]).transform("max")
    )
    squares = Exhibit(
        "agreement",
        "One model's prediction against the other's",
        f"{IN_CELL}. Darker squares hold more people; on the diagonal the two agree.",
        "agreement_grid",
        grid.assign(zero=0, reach=reach),
        selectors,
        ["outcome", "probability_a", "probability_b", "subjects"],
        chart(
            layer(
                "rule",
                style=_DIAGONAL,
                x=number("zero", "{model_a}"),
                y=number("zero", "{model_b}"),
                x2={"field": "reach"},
                y2={"field": "reach"},
            ),
            layer(
                "rect",
                x=number("probability_a", "{model_a}"),
                x2={"field": "a_end"},
                y=number("probability_b", "{model_b}"),
                y2={"field": "b_end"},
                color=colour("outcome", results.outcome_colours) | {"legend": None},
                opacity=number("subjects", scale={"type": "log", "range": [0.3, 1]}, legend=None),
            ),
            height=200,
        ),
        panel="outcome",
    )
    groups = _with_pair(results["agreement_groups"], results)
    groups = groups.assign(cell=groups.groupby(selectors, sort=False).ngroup())
    groups = groups.sort_values(["cell", "mean_distance"], ascending=[True, False]).groupby("cell").head(10)
    where = Exhibit(
        "disagreement",
        "Where they disagree most",
        f"{IN_CELL}, for {{pair}}. The ten groups for whom the two models place the most probability differently.",
        "agreement_groups",
        groups.assign(who=groups["variable"].astype("str") + ": " + groups["group"].astype("str")),
        selectors,
        ["who", "subjects", "mean_distance"],
        chart(
            layer("bar", style={"color": GREY}, y=category("who"), x=number("mean_distance", "Mean distance")),
            height={"step": 20},
        ),
    )
    sizes = _with_pair(results["agreement"], results)
    columns = ["outcome", "mean_difference", "mean_absolute", "p95_absolute", "largest_absolute"]
    return [
        squares,
        Exhibit(
            "agreement_sizes",
            "Size of the differences",
            f"{IN_CELL}, for {{pair}}.",
            "agreement",
            sizes,
            selectors,
            columns,
        ),
        where,
    ]


def discordance(results: Results) -> list[Exhibit]:
    rows = results["discordance"]
    same = rows["same_event_as"].fillna("")
    caption = (
        "From {origin} at landmark {landmark}, horizon {horizon}. Leaving first for a state is not being in it at "
        "the horizon: "
        "the gap between their weighted probabilities is the share with the first exit only, less the share with "
        "occupation only."
    )
    columns = [
        "destination",
        *KINDS[1:],
        KINDS[0],
        "unresolved",
        "p_first_exit",
        "p_occupation",
        "gap",
        "first exit is the same event as",
    ]
    return [
        Exhibit(
            "discordance",
            "Histories on which the targets disagree",
            caption,
            "discordance",
            rows.assign(**{columns[-1]: same}),
            CELL[1:],
            columns,
        )
    ]
