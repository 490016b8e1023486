"""Exhibits on what a flexible model learned."""

from landmarkflow.report.charts import LOG, forest, ratio_curve
from landmarkflow.report.exhibit import FITTED, Exhibit, Value
from landmarkflow.report.results import Results, by_level, with_transition

_BY = f"Transitions after any landmark, by {{model}} {FITTED}"
_RATIO = Value("ratio", decimals=2)


def shapes(results: Results) -> list[Exhibit]:
    if "flexible_terms" not in results:
        return []
    terms, curves = (with_transition(results[name]) for name in ("flexible_terms", "flexible_curves"))
    curves = curves[(curves["lower"].fillna(1) > 1e-6) & (curves["upper"].fillna(1) < 1e6)]  # what a log axis can show
    numeric, main = curves["value"].notna(), curves["view"] == "curve"
    found, levels = terms[terms["status"] != "dropped"], curves[~numeric]
    shown = found["probability"].map("{:.2f}".format).astype("str").where(found["status"] == "kept", found["status"])
    return [
        Exhibit(
            "flexible_terms",
            "What the flexible model learned",
            f"{_BY}: the probability that each part that it kept is real. It tried the others, and dropped them.",
            "flexible_terms",
            found.assign(shown=shown),
            ["model"],
            {"Term": "term", "Part": "part", "Probability": "shown"},
            across="transition",
        ),
        Exhibit(
            "flexible_curves",
            "Its curves",
            f"{_BY}: the hazard ratio at each value of {{term}} against its middle one, averaged over time and "
            "over any interactions, with 95% intervals.",
            "flexible_curves",
            curves[numeric & main],
            ["model", "term"],
            {"Value": "value", "Hazard ratio": _RATIO},
            ratio_curve("{term}", "Hazard ratio"),
            "transition",
            across="transition",
        ),
        Exhibit(
            "flexible_levels",
            "Its levels",
            f"{_BY}: the hazard ratio of each level of {{term}} against the baseline, with 95% intervals.",
            "flexible_curves",
            by_level(levels, levels["term"], levels["level"]),
            ["model", "term"],
            {"Level": "level", "Hazard ratio": _RATIO},
            forest("level", "ratio", "Hazard ratio", LOG, 1),
            "transition",
            across="transition",
        ),
        Exhibit(
            "flexible_changes",
            "Its changes with time",
            f"{_BY}: the hazard ratio for {{term}}, {{level}}, by {{view}}, with 95% intervals. Only transitions on "
            "which it changes are shown.",
            "flexible_curves",
            curves[~main],
            ["model", "term", "view"],
            {"Time": "value", "Hazard ratio": _RATIO},
            ratio_curve(f"Time ({results.unit})", "Hazard ratio"),
            "transition",
            across="transition",
        ),
    ]
