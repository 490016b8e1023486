"""Exhibits on what each predictor does: ratios for inference, and the coefficients that predict."""

import pandas as pd

from landmarkflow.models.support import FEW_EVENTS_PER_PARAMETER
from landmarkflow.report.charts import LOG, colour, forest, ratio_curve
from landmarkflow.report.exhibit import CELL, FITTED, IN_CELL, Exhibit, Value
from landmarkflow.report.results import Results, by_level, joined, with_transition
from landmarkflow.study.methods import DIRECT

_RATIO = Value("ratio", decimals=2)
_BASIS = r"(ns|poly)\(.*\]$"
_LEVEL = r"^(?P<variable>[^\[]*)(?:\[(?P<level>.*)\]$)?"


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """With `equation`: a transition, or an outcome against its baseline."""
    equation = with_transition(rows)["transition"].fillna(joined(rows, " against ", "outcome", "baseline"))
    parts = rows["term"].astype("str").str.extract(_LEVEL)
    return by_level(rows.assign(equation=equation), parts["variable"], parts["level"])


def _by_route(results: Results, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An edge is weak by its own events, and a direct model's cell as everywhere else."""
    direct = rows["model"].isin([name for name, method in results.methods.items() if method.route == DIRECT])
    edges = rows.dropna(subset="from")
    sizes = results["sample_size"].dropna(subset="from")[["model", "landmark", "from", "to", "parameters"]]
    edges = edges.merge(sizes, how="left") if len(edges) else edges.assign(parameters=1)
    few = edges["events"] < FEW_EVENTS_PER_PARAMETER * edges["parameters"]
    weak = (edges["equation"] + f": under {FEW_EVENTS_PER_PARAMETER} events per parameter").where(few)
    counted = edges["equation"] + edges["events"].map(
        lambda count: f" ({count:,.0f} event{'s' * (count != 1)})"
    ).astype("str")
    return edges.assign(weak=weak, equation=counted), rows[direct]


def effects(results: Results) -> list[Exhibit]:
    ratios = _named(results["effects"])
    against = ratios["against"].astype("str").fillna("")
    ratios = ratios.assign(name=ratios["term"].where(against == "", ratios["term"].astype("str") + " vs " + against))
    ratios = ratios.assign(
        baseline_level=against.replace("", "per unit").mask(
            ratios["term"].astype("str").str.match(_BASIS), "see its curve"
        ),
        note=ratios["note"].where(ratios["ratio"].isna(), ""),
    )
    slopes = _named(
        pd.concat(
            [
                results["intercepts"].assign(term="(intercept)").rename(columns={"intercept": "estimate"}),
                results["coefficients"],
            ],
            ignore_index=True,
        )
    )
    curves = _named(results["effect_curves"])
    routes = [
        ("hazard", "Hazard ratio", ["landmark", "model"], "Transitions after landmark {landmark}"),
        ("odds", "Odds ratio", [*CELL, "model"], IN_CELL),
    ]
    exhibits = []
    by_route = (_by_route(results, rows) for rows in (ratios, curves, slopes))
    for (kind, ratio, selectors, where), own_ratios, own_curves, own_slopes in zip(routes, *by_route, strict=True):
        about = f"{where}, by {{model}} {FITTED}."
        unshrunk = f"{about} {ratio}s with 95% intervals, unshrunk,"
        drawable = own_ratios[(own_ratios["lower"] > 1e-6) & (own_ratios["upper"] < 1e6)]  # what a log axis can show
        drawable = drawable[~drawable["term"].astype("str").str.match(_BASIS)]
        ink = colour("model", results.model_colours, legend=False)
        exhibits += [
            Exhibit(
                f"{kind}_ratios",
                f"{ratio}s",
                f"{unshrunk} per unit or against the level named.",
                "effects",
                drawable,
                selectors,
                {"Term": "name", "For": "equation", ratio: _RATIO},
                forest("name", "ratio", ratio, LOG, 1, color=ink),
                "equation",
                most_columns=4,
            ),
            Exhibit(
                f"{kind}_ratio_table",
                f"{ratio}s in numbers",
                f"{unshrunk} against the baseline level or per unit. A dash could not be estimated.",
                "effects",
                own_ratios,
                selectors,
                {"Term": "term", "Against": "baseline_level", ratio: _RATIO},
                across="equation",
            ),
            Exhibit(
                f"{kind}_curves",
                f"{ratio}s along a spline",
                f"{unshrunk} for {{term}} against its median, {{against}}. Terms that it interacts with are at 0.",
                "effect_curves",
                own_curves[(own_curves["lower"] > 1e-6) & (own_curves["upper"] < 1e6)],
                [*selectors, "term"],
                {"Value": "value", ratio: _RATIO},
                ratio_curve("{term}", ratio),
                "equation",
                across="equation",
            ),
            Exhibit(
                f"{kind}_coefficients",
                f"Coefficients that predict: log {ratio.lower()}s",
                f"{about} These are shrunk, and apply about each term's centre. The centres, and all else that a "
                "prediction needs, are in the result tables.",
                "coefficients",
                own_slopes,
                selectors,
                {"Term": "term", "Coefficient": Value("estimate")},
                across="equation",
            ),
        ]
    return exhibits
