"""Exhibits on how much the data can bear, and on what the models assume."""

import pandas as pd

from landmarkflow.evaluation.support import BALANCED_WITHIN
from landmarkflow.models.support import OK
from landmarkflow.report.charts import BY_ROW, FREE, INK, category, chart, colour, guide, layer, number
from landmarkflow.report.exhibit import CELL, IN_CELL, Exhibit
from landmarkflow.report.results import Results, as_text, joined, with_transition

_KEYS = ["target", "landmark", "horizon", "cohort"]
_WHERE = "Predicting {event} in the {cohort} cohort, at landmark {landmark} and horizon {horizon}"


def judged_cells(results: Results) -> pd.DataFrame:
    """The support of the models in their own right, wherever anyone is."""
    support = results["support"]
    return support[(support["subjects"] > 0) & support["model"].isin(results.routes)]


def checks(results: Results) -> list[Exhibit]:
    support = results.in_order(results["support"])
    return [
        _weak_cells(results),
        Exhibit(
            "support",
            "Support in the chosen cell",
            f"{IN_CELL}, in the {{cohort}} cohort.",
            "support",
            support.assign(weak=None, status=support["status"].str.replace("_", " ")),
            [*CELL, "cohort"],
            {
                "Model": "model",
                "Status": "status",
                "Known outcomes": "known",
                "Effective size": "effective_size",
                "Largest weight": "largest_weight",
                "Events per parameter": "events_per_parameter",
                "Reason": "reason",
            },
        ),
        _balance(results),
        Exhibit(
            "left_out",
            "Who is left out for want of follow-up",
            f"{_WHERE}: those with under a 5% chance of being followed that long, judged from their predictors. The "
            "direct route and the scores leave them out, and predictions for them are extrapolated.",
            "left_out",
            results["left_out"].query("left_out > 0"),
            _KEYS,
            {"Predictor": "variable", "Group": "group", "People": "subjects", "Left out": "left_out"},
            half=True,
        ),
        Exhibit(
            "alignment",
            "Do the models answer the same question?",
            "What {pair} were fitted to in the study cohort, predicting {event} from landmark {landmark}.",
            "alignment",
            results.with_pair(results["alignment"]).assign(status=lambda rows: rows["status"].str.replace("_", " ")),
            ["target", "landmark", "pair"],
            {"In their": "dimension", "Status": "status", "Detail": "detail"},
        ),
        *([_assumptions(results)] if "assumptions" in results else []),
    ]


def _weak_cells(results: Results) -> Exhibit:
    cells = judged_cells(results)
    cells = cells[cells["status"] != OK]
    cells = cells.assign(at=as_text(cells["horizon"]), status=cells["status"].str.replace("_", " "))
    keys = ["cohort", "target", "landmark", "origin", "model", "status", "reason"]
    horizons: dict[tuple, list[str]] = {}
    for *key, at in cells[[*keys, "at"]].to_numpy():
        horizons.setdefault(tuple(key), []).append(at)
    rows = pd.DataFrame(
        [(*key, ", ".join(at), len(at)) for key, at in horizons.items()], columns=[*keys, "at", "cells"]
    )
    columns = {name.capitalize(): name for name in keys[:2] if results["support"][name].nunique() > 1}
    columns |= {"Origin": "origin", "Landmark": "landmark", "Horizons": "at", "Model": "model", "Cells": "cells"}
    return Exhibit(
        "weak_cells",
        "Every weak or missing cell",
        "A cell is one model's prediction of one target, from one origin and landmark, at one horizon. Elsewhere a "
        "weak cell has a hollow point or a \u2020. A blend is as weak as its members.",
        "support",
        rows.sort_values(["status", "landmark"], kind="stable"),
        [],
        columns | {"Status": "status", "Why": "reason"},
    )


def _balance(results: Results) -> Exhibit:
    rows = results["balance"]
    distance = (rows["mean_weight"] - 1).abs()
    by_chance = (rows["status"] == OK) & (distance > BALANCED_WITHIN)
    rows = rows.assign(
        who=joined(rows, ": ", "variable", "group"), status=rows["status"].mask(by_chance, "within chance")
    )
    rows = rows.iloc[(-distance).to_numpy().argsort(kind="stable")].groupby(_KEYS, sort=False).head(10).sort_index()
    shades = colour("status", {OK: INK, "within chance": "#E69F00", "unbalanced": "#D55E00"})
    weight = number("mean_weight", "Mean censoring weight", scale=FREE)
    return Exhibit(
        "balance",
        "Balance of the censoring weights",
        f"{_WHERE}. Right weights average 1 in every group; these groups are furthest from it. One is unbalanced if "
        f"it is both more than {BALANCED_WITHIN} away and further than chance explains (three standard errors).",
        "balance",
        rows,
        _KEYS,
        {"Group": "who", "People": "subjects", "Mean weight": "mean_weight", "Status": "status"},
        chart(
            *(guide(x={"datum": at}) for at in (1 - BALANCED_WITHIN, 1, 1 + BALANCED_WITHIN)),
            layer("point", style={"filled": True}, x=weight, y=category("who"), color=shades),
            height=BY_ROW,
        ),
        half=True,
    )


def _assumptions(results: Results) -> Exhibit:
    rows = with_transition(results["assumptions"].query("status != 'untested'").sort_values("p_holm", kind="stable"))
    p_values = ["<0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p_holm"]]
    return Exhibit(
        "assumptions",
        "Assumptions",
        "Score tests for {model} in the study cohort at landmark {landmark}, Holm-adjusted. Transitions with too few "
        "events are not tested.",
        "assumptions",
        rows.assign(check=rows["check"].astype("str").str.replace("_", " "), p=p_values),
        ["landmark", "model"],
        {"Transition": "transition", "Check": "check", "Adjusted p": "p", "Status": "status", "Reading": "reading"},
    )
