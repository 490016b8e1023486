"""Exhibits on who was studied."""

import textwrap

import pandas as pd

from landmarkflow.data.selection import TOO_OLD
from landmarkflow.report.charts import FAINT, category, fixed, layer, number, pixels
from landmarkflow.report.diagram import state_diagram
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.results import Results, as_text, by_level, listing, with_transition
from landmarkflow.study.schema import EXTERNAL, STUDY

_LINE, _WIDTH, _LETTERS = 17, 300, 44  # of a box of the flow chart


def participants(results: Results) -> list[Exhibit]:
    flow = _in_words(results)
    missing, sizes = _adequacy(results)
    return [_flow_chart(flow), state_diagram(results), _flow_table(flow), sizes, _baseline(results), missing]


def _in_words(results: Results) -> pd.DataFrame:
    final = listing((results.graph.states[state] for state in results.graph.absorbing), "or")
    words = {
        "absorbed": f"already in {final}",
        "follow-up ended": "no longer followed",
        "not yet entered": "not yet in the study",
        "population unknown": "not known to be in the population",
    }
    flow = results["cohort"]
    flow = flow[(flow["subjects"] > 0) | (flow["status"] == "included")]
    reason = flow["reason"].astype("str").replace(words).str.replace(f"{TOO_OLD}:", "without a recent")
    return flow.assign(words=reason.where(flow["status"] == "excluded", "in " + flow["origin"].astype("str")))


def _flow_chart(flow: pd.DataFrame) -> Exhibit:
    shapes = []
    for (cohort, landmark), rows in flow.groupby(["cohort", "landmark"], sort=False):
        lines: dict[str, list[str]] = {"excluded": [], "included": []}
        totals = dict.fromkeys(lines, 0)
        for status, words, count in rows.loc[rows["subjects"] > 0, ["status", "words", "subjects"]].to_numpy():
            lines[status] += textwrap.wrap(f"{count:,} {words}", _LETTERS)
            totals[status] += count
        boxes = [
            (0, f"{sum(totals.values()):,} people in the {cohort} data", []),
            (50, f"{totals['excluded']:,} left out", lines["excluded"]),
            (0, f"{totals['included']:,} predicted from landmark {landmark:g}", lines["included"]),
        ]
        top, keys, middles = 1, {"cohort": cohort, "landmark": landmark}, []
        for left, heading, details in boxes:
            bottom = top + _LINE * (len(details) + 1) + 14
            box = {"x": left + 1, "y": top, "x2": left + _WIDTH, "y2": bottom, "text_x": left + 12}
            shapes.append(
                keys
                | box
                | {"text_y": top + 16, "heading": heading, "below": top + 16 + _LINE, "details": "\n".join(details)}
            )
            middles.append((top, bottom))
            top = bottom + 20
        side = sum(middles[1]) / 2
        shapes += [
            keys | {"x": 24, "y": middles[0][1], "x2": 24, "y2": middles[2][0] - 4, "angle": 180},
            keys | {"x": 24, "y": side, "x2": 47, "y2": side, "angle": 90},
        ]
    ends, is_box, is_arrow = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}, "datum.heading", "datum.angle"
    text = {"align": "left", "fontSize": 13, "lineBreak": "\n", "lineHeight": _LINE}
    spec = fixed(
        layer("rect", is_box, {"fill": "#f4f6f9", "stroke": FAINT, "cornerRadius": 4}, **pixels(), **ends),
        layer("text", is_box, text | {"fontWeight": "bold"}, **pixels("text_x", "text_y"), text=category("heading")),
        layer("text", is_box, text, **pixels("text_x", "below"), text=category("details")),
        layer("rule", is_arrow, {"color": FAINT}, **pixels(), **ends),
        layer(
            "point",
            is_arrow,
            {"shape": "triangle", "filled": True, "color": FAINT},
            **pixels("x2", "y2"),
            angle=number("angle", scale=None),
        ),
        width=_WIDTH + 52,
        height=1,
    )
    caption = "The {cohort} cohort at landmark {landmark}. Each person counts under the first reason that applies."
    return Exhibit(
        "flow",
        "Flow of participants",
        caption,
        "cohort",
        pd.DataFrame(shapes),
        ["landmark", "cohort"],
        {},
        spec,
        half=True,
    )


def _flow_table(flow: pd.DataFrame) -> Exhibit:
    keys, parts = ["cohort", "landmark"], []
    for status, total in (("included", "Included"), ("excluded", "Left out")):
        rows = flow[flow["status"] == status]
        parts += [
            rows.groupby(keys, as_index=False)["subjects"].sum().assign(words=total),
            rows.assign(words="\u2003" + rows["words"]),
        ]
    everyone = flow.groupby(keys, as_index=False)["subjects"].sum().assign(words="In the data")
    rows = pd.concat([everyone, *parts])
    return Exhibit(
        "cohorts",
        "Every landmark's cohort",
        "People in the {cohort} cohort.",
        "cohort",
        rows.assign(at="At " + as_text(rows["landmark"])).sort_values("cohort", ascending=False, kind="stable"),
        ["cohort"],
        {"": "words", "People": "subjects"},
        across="at",
        half=flow["landmark"].nunique() <= 4,
    )


def _baseline(results: Results) -> Exhibit:
    rows = results["baseline"].assign(cohort=STUDY)
    if "external_baseline" in results:
        rows = pd.concat([rows, results["external_baseline"].assign(cohort=EXTERNAL)], ignore_index=True)
    keys = [rows[key] for key in ("cohort", "landmark", "variable")]
    rows = rows[
        (rows["level"] != "") | ~rows["level"].isin(["0", "1"]).groupby(keys).transform("any")
    ]  # a flag's counts say it
    summary = [
        f"{median:.4g} ({q1:.4g} to {q3:.4g})" if pd.isna(share) else f"{subjects:,} ({share:.0%})"
        for subjects, share, median, q1, q3 in rows[["subjects", "share", "median", "q1", "q3"]].to_numpy(object)
    ]
    rows = rows.assign(summary=summary, name=rows["origin"].replace("all", "Everyone"))
    return Exhibit(
        "baseline",
        "Predictors at the landmark",
        "The {cohort} cohort at landmark {landmark}, by origin: median (quartiles), or number (share). Groups of "
        "under five are not shown.",
        "baseline",
        by_level(rows, rows["variable"], rows["level"]),
        ["landmark", "cohort"],
        {"Predictor": "variable", "Level": "level", "Summary": "summary"},
        across="name",
        half=rows["origin"].nunique() <= 3,
    )


def _adequacy(results: Results) -> list[Exhibit]:
    missing = results["missing"].query("missing > 0")
    shown = [f"{count:,} ({share:.1%})" for count, share in missing[["missing", "share"]].to_numpy(object)]
    sizes = with_transition(results["sample_size"].query("parameters > 0"))
    cell = "From " + sizes["origin"].astype("str") + ", horizon " + as_text(sizes["horizon"].astype(float))
    if len(results.events) > 1:
        cell += " (" + sizes["target"].astype("str") + ")"
    enough = sizes[["needed", "needed_if_strong"]].astype(float).le(sizes["subjects"].astype(float), axis=0).sum(axis=1)
    sizes = sizes.assign(
        part=sizes["transition"].fillna(cell), weak=None, status=enough.map({0: "no", 1: "if strong", 2: "yes"})
    )
    return [
        Exhibit(
            "missing",
            "Missing values",
            "Among the eligible people of the {cohort} cohort, before any were left out or imputed.",
            "missing",
            missing.assign(shown=shown, at="At " + as_text(missing["landmark"])),
            ["cohort"],
            {"Predictor": "variable", "Missing": "shown"},
            across="at",
            half=missing["landmark"].nunique() <= 4,
        ),
        Exhibit(
            "sample_size",
            "Sample size",
            "What each regression that {model} uses at landmark {landmark} has in the study cohort, and the people "
            "that it needs by Riley's criteria if its predictors explain 15% of what can be, or a strong 50%.",
            "sample_size",
            sizes,
            ["landmark", "model"],
            {
                "Regression": "part",
                "Parameters": "parameters",
                "Events": "events",
                "People": "subjects",
                "Needed": "needed",
                "If strong": "needed_if_strong",
                "Enough": "status",
            },
            half=True,
        ),
    ]
