"""Exhibits on acting: decision curves, and contrasts between two values of a predictor."""

import numpy as np
import pandas as pd

from landmarkflow.report.accuracy import OF_OUTCOME
from landmarkflow.report.charts import FAINT, FREE, INK, chart, colour, forest, layer, number
from landmarkflow.report.exhibit import CELL, FITTED, IN_CELL, JUDGED, Exhibit, Value
from landmarkflow.report.results import Results, listing
from landmarkflow.study.methods import REFERENCE

_ALL, _NONE = "treat all", "treat none"


def clinical(results: Results) -> list[Exhibit]:
    return [*_decisions(results), *([_contrasts(results)] if "contrasts" in results else [])]


def _decisions(results: Results) -> list[Exhibit]:
    rows = results.in_order(results["net_benefit"][results["net_benefit"]["model"] != REFERENCE])
    cell = rows.groupby(OF_OUTCOME, sort=False).ngroup()
    # Past the first threshold at which nobody is treated, the curves say nothing more.
    lowest = rows["threshold"].min()
    last = rows["threshold"].where(rows["treated"] > 0, lowest).groupby(cell).transform("max")
    rows = rows[(rows["threshold"] <= last + 0.051) | (rows.groupby([cell, rows["model"]]).cumcount() < 4)]
    plain = rows.drop_duplicates([*OF_OUTCOME, "threshold"])
    curves = pd.concat(
        [rows, plain.assign(model=_ALL, net_benefit=plain["treat_all"]), plain.assign(model=_NONE, net_benefit=0.0)]
    )
    top = curves.groupby(OF_OUTCOME, sort=False)["net_benefit"].transform("max")
    colours = results.model_colours | {_ALL: FAINT, _NONE: INK}
    scale = {"domain": {"expr": "[-0.12 * data('rows')[0].top, 1.05 * data('rows')[0].top]"}, "nice": False}
    x = number("threshold", "Risk at which one would act", axis={"format": "%"}, scale={"nice": False})
    drawn = {"x": x, "y": number("net_benefit", "Net benefit", scale=scale), "color": colour("model", colours)}
    return [
        Exhibit(
            "decision_curves",
            "Decision curves",
            f"{JUDGED}; outcome {{outcome}}. Net benefit is the share of people rightly treated, less those needlessly "
            "treated weighted by the threshold's odds. A model is useful where it is above both other policies.",
            "net_benefit",
            curves.assign(top=np.maximum(top, 1e-3)),
            OF_OUTCOME,
            {"Threshold": "threshold", "Net benefit": Value("net_benefit")},
            chart(layer("line", style={"clip": True}, **drawn), height=330),
            across="model",
            half=True,
        ),
        Exhibit(
            "thresholds",
            "At each threshold",
            f"{JUDGED}; outcome {{outcome}}, by {{model}}, weighted for censoring. "
            "PPV and NPV are the predictive values.",
            "net_benefit",
            rows,
            [*OF_OUTCOME, "model"],
            {
                "Threshold": "threshold",
                "Treated": "treated",
                "Sensitivity": "sensitivity",
                "Specificity": "specificity",
                "PPV": "ppv",
                "NPV": "npv",
                "Net benefit": "net_benefit",
            },
            half=True,
        ),
    ]


def _contrasts(results: Results) -> Exhibit:
    rows, declared = results.in_order(results["contrasts"]), results.study["contrasts"]
    sides = {
        side: {
            name: listing(f"{variable} {values[place]}" for variable, values in given.items())
            for name, given in declared.items()
        }
        for place, side in enumerate(["without", "with"])
    }
    rows = rows.assign(**{side: rows["contrast"].map(words) for side, words in sides.items()})
    intervals = ", with 95% bootstrap intervals" * results.has_intervals
    return Exhibit(
        "contrasts",
        "Contrasts",
        f"{IN_CELL}: the mean risk if everyone had {{with}}, less that with {{without}}, by unshrunk models {FITTED}"
        f"{intervals}. It is causal only if the design makes it so, as randomisation can.",
        "contrasts",
        rows,
        [*CELL, "contrast"],
        {
            "Outcome": "outcome",
            "Model": "model",
            "First risk": "first",
            "Second risk": "second",
            "Difference": Value("difference"),
        },
        forest(
            "model",
            "difference",
            "Difference in risk",
            FREE,
            0,
            color=colour("model", results.model_colours, legend=False),
        ),
        "outcome",
    )
