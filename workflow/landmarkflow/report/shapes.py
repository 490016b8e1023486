"""Exhibits on what a flexible model learned."""

from typing import Any

import pandas as pd

from landmarkflow.report.exhibit import Exhibit, category, chart, guide, layer, number
from landmarkflow.report.results import Results


def _by_transition(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(transition=rows["from"].astype("str") + "\u2192" + rows["to"].astype("str"))


def shapes(results: Results) -> list[Exhibit]:
    if "flexible_terms" not in results.tables:
        return []
    terms, curves = (_by_transition(results[name]) for name in ("flexible_terms", "flexible_curves"))
    curves = curves[(curves["lower"].fillna(1) > 1e-6) & (curves["upper"].fillna(1) < 1e6)]  # what a log axis can show
    ratio: dict[str, Any] = {"title": "Hazard ratio", "scale": {"type": "log"}}

    def band(title: str) -> dict:
        x = number("value", title, scale={"zero": False})
        return chart(
            guide(y={"datum": 1}),
            layer(
                "area",
                "isValid(datum.lower)",
                style={"opacity": 0.2},
                x=x,
                y=number("lower", **ratio),
                y2={"field": "upper"},
            ),
            layer("line", x=x, y=number("ratio", **ratio)),
        )

    forest = chart(
        guide(x={"datum": 1}),
        layer("rule", y=category("level"), x=number("lower", **ratio), x2={"field": "upper"}),
        layer("point", y=category("level"), x=number("ratio", **ratio)),
        height={"step": 18},
    )
    numeric, main, shown = curves["value"].notna(), curves["view"] == "curve", ["ratio", "lower", "upper"]
    found = terms[terms["status"] != "dropped"]
    return [
        Exhibit(
            "flexible_terms",
            "What the flexible model learned",
            "By {model}, for {transition}: the parts that it kept, with the probability that each is real, and what "
            "was switched off. It tried the others, and dropped them.",
            "flexible_terms",
            found,
            ["model", "transition"],
            ["term", "part", "probability", "status"],
        ),
        Exhibit(
            "flexible_curves",
            "Curves",
            "By {model}: the hazard ratio at each value of {term} against its middle one, averaged over time and "
            "over any interactions, with 95% intervals.",
            "flexible_curves",
            curves[numeric & main],
            ["model", "term"],
            ["transition", "value", *shown],
            band("{term}"),
            "transition",
        ),
        Exhibit(
            "flexible_levels",
            "Levels",
            "By {model}: the hazard ratio of each level of {term} against the first, with 95% intervals.",
            "flexible_curves",
            curves[~numeric],
            ["model", "term"],
            ["transition", "level", *shown],
            forest,
            "transition",
        ),
        Exhibit(
            "flexible_changes",
            "Change with time",
            "By {model}: the hazard ratio for {term}, {level}, by {view}, with 95% intervals. Only transitions on "
            "which it changes are shown.",
            "flexible_curves",
            curves[~main],
            ["model", "term", "view"],
            ["transition", "value", *shown],
            band(f"Time ({results.unit})"),
            "transition",
        ),
    ]
