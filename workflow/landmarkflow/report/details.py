"""Exhibits on the cohort, the checks and the effects."""

import numpy as np
import pandas as pd

from landmarkflow.report.exhibit import Exhibit, as_text, category, chart, colour, guide, layer, number
from landmarkflow.report.performance import CELL, IN_CELL, widen
from landmarkflow.report.results import Results
from landmarkflow.study.methods import DIRECT


def cohort(results: Results) -> list[Exhibit]:
    flow = results["cohort"]
    who = np.where(
        flow["status"] == "included", "In " + flow["origin"].astype("str"), "Excluded: " + flow["reason"].astype("str")
    )
    flow = flow.assign(subjects_=who, name="at " + as_text(flow["landmark"])).sort_values(
        "status", ascending=False, kind="stable"
    )
    wide = widen(flow, ["cohort", "subjects_"], "name", "subjects").fillna(0)
    baseline = results["baseline"]
    summary = [
        f"{row['median']:.4g} ({row['q1']:.4g} to {row['q3']:.4g})"
        if pd.isna(row["share"])
        else f"{row['subjects']:,} ({row['share']:.0%})"
        for row in baseline.to_dict("records")
    ]
    baseline = baseline.assign(summary=summary, name=baseline["origin"].astype("str") + " ").sort_values(
        "variable", kind="stable"
    )
    return [
        Exhibit(
            "flow",
            "Who is in each cohort",
            "Subjects at each landmark, each counted under the first reason that applies.",
            "cohort",
            wide,
            ["cohort"],
            ["subjects_", *flow["name"].unique()],
        ),
        Exhibit(
            "baseline",
            "Predictors at the landmark",
            "By origin at landmark {landmark}: median (quartiles), or number (share).",
            "baseline",
            widen(baseline, ["landmark", "variable", "level"], "name", "summary"),
            ["landmark"],
            ["variable", "level", *baseline["name"].unique()],
        ),
    ]


def checks(results: Results) -> list[Exhibit]:
    alignment = results["alignment"]
    alignment = alignment.assign(pair=alignment["model_a"] + " \u2212 " + alignment["model_b"])
    columns = ["model", "status", "known", "effective_size", "largest_weight", "events_per_parameter", "reason"]
    balance = results["balance"].assign(
        who=lambda rows: rows["variable"].astype("str") + ": " + rows["group"].astype("str")
    )
    keys = ["target", "landmark", "horizon", "cohort"]
    balance = (
        balance.iloc[(-(balance["mean_weight"] - 1).abs()).argsort(kind="stable")]
        .groupby(keys, sort=False)
        .head(12)
        .sort_index()
    )
    weight = number("mean_weight", "Mean censoring weight", scale={"zero": False, "padding": 8})
    shades = {"ok": "#444444", "unbalanced": "#D55E00"}
    return [
        Exhibit(
            "alignment",
            "Alignment",
            "What {pair} were fitted to, for {target} at landmark {landmark}.",
            "alignment",
            alignment,
            ["target", "landmark", "pair"],
            ["dimension", "status", "detail"],
        ),
        Exhibit("support", "Support", f"{IN_CELL}.", "support", results["support"], [*CELL, "cohort"], columns),
        Exhibit(
            "balance",
            "Balance of the censoring weights",
            "At landmark {landmark}, horizon {horizon} ({target}). Right weights average 1 in every group, give or "
            "take 0.2; these are the groups furthest from it.",
            "balance",
            balance,
            keys,
            ["who", "subjects", "mean_weight", "status"],
            chart(
                *(guide(x={"datum": at}) for at in (0.8, 1, 1.2)),
                layer("point", x=weight, y=category("who"), color=colour("status", shades)),
                height={"step": 18},
            ),
            legend=shades,
            legend_column="status",
        ),
        Exhibit(
            "left_out",
            "Who is left out for want of follow-up",
            "At landmark {landmark}, horizon {horizon} ({target}): those with under a 5% chance of being followed "
            "that long, judged from their predictors. The direct route and the scores leave them out, whatever "
            "became of them, and predictions for them are extrapolated.",
            "left_out",
            results["left_out"].query("left_out > 0"),
            keys,
            ["variable", "group", "subjects", "left_out"],
        ),
        *_assumptions(results),
    ]


def _assumptions(results: Results) -> list[Exhibit]:
    if "assumptions" not in results.tables:
        return []
    rows = results["assumptions"].query("status != 'untested'").sort_values("p_holm", kind="stable")
    rows = rows.assign(
        transition=rows["from"].astype("str") + "\u2192" + rows["to"].astype("str"),
        check=rows["check"].astype("str").str.replace("_", " "),
    )
    caption = (
        "Score tests for {model} at landmark {landmark}, Holm-adjusted. Transitions with too few events are not tested."
    )
    return [
        Exhibit(
            "assumptions",
            "Assumptions",
            caption,
            "assumptions",
            rows,
            ["landmark", "model"],
            ["transition", "check", "p_holm", "status", "reading"],
        )
    ]


def effects(results: Results) -> list[Exhibit]:
    rows = results["effects"].dropna(subset="ratio")
    rows = rows[(rows["lower"] > 0) & (rows["upper"] < np.inf)]  # what a log axis can show
    rows = rows.assign(name=rows["term"].where(rows["against"] == "", rows["term"] + " vs " + rows["against"]))
    term = {"y": category("name"), "color": colour("model", results.model_colours) | {"legend": None}}

    def forest(title: str) -> dict:
        return chart(
            guide(x={"datum": 1}),
            layer("rule", x=number("lower", title, scale={"type": "log"}), x2={"field": "upper"}, **term),
            layer("point", x=number("ratio", title, scale={"type": "log"}), **term),
            height={"step": 18},
        )

    cox = rows.dropna(subset="from")
    direct = rows[rows["model"].isin([name for name, method in results.methods.items() if method.route == DIRECT])]
    cox = cox.assign(
        transition=[
            f"{a}\u2192{b} ({n:,.0f} events)" for a, b, n in zip(cox["from"], cox["to"], cox["events"], strict=True)
        ]
    )
    direct = direct.assign(contrast=direct["outcome"].astype("str") + " against " + direct["baseline"].astype("str"))
    columns, note = (
        ["term", "against", "ratio", "lower", "upper", "note"],
        "with 95% intervals, per unit or against the level named. They are unshrunk; the values that predict are in "
        "coefficients.csv.",
    )
    return [
        Exhibit(
            "hazard_ratios",
            "Transition route",
            f"At landmark {{landmark}}, by {{model}}: hazard ratios {note}",
            "effects",
            cox,
            ["landmark", "model"],
            ["transition", *columns],
            forest("Hazard ratio"),
            "transition",
        ),
        Exhibit(
            "odds_ratios",
            "Direct route",
            f"{IN_CELL}, by {{model}}: odds ratios {note}",
            "effects",
            direct,
            [*CELL, "model"],
            ["contrast", *columns],
            forest("Odds ratio"),
            "contrast",
        ),
    ]
