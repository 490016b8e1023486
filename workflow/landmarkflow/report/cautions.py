"""Whatever weakens a study's findings, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pandas as pd

from landmarkflow.data.selection import TOO_OLD
from landmarkflow.errors import first_few
from landmarkflow.evaluation.alignment import ALIGNED, DIFFERS, KNOWS_MORE
from landmarkflow.evaluation.alignment import worst as worst_status
from landmarkflow.evaluation.predictions import HELD_OUT
from landmarkflow.models.attendance import NO_VISITS, ROUTE_UNSEEN
from landmarkflow.models.support import NOT_ESTIMABLE, WEAK
from landmarkflow.report.checks import judged_cells
from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.names import number_text
from landmarkflow.study.schema import STUDY

_HEAVY_LOSS = 0.05
_REMEDIES = {"past follow-up": "Use shorter horizons there.", NO_VISITS: "Use the panel model there."}
_LOSSES = {  # by the start of the reason for exclusion
    "missing": "a missing predictor; `missing: impute` keeps them",
    TOO_OLD: "a predictor that was last measured more than `max_age` before; a longer one keeps them",
    "population unknown": "lacking a value that `population` needs. Those who have it may be unlike them, so the "
    "risks need not hold for the population declared",
}


@dataclass(frozen=True)
class Caution:
    place: str  # the exhibit that shows it
    text: str
    advice: str = ""  # unless the text has it
    selection: Mapping[str, str] = field(default_factory=dict)  # that shows it there


def _selecting(row: pd.Series) -> dict[str, str]:
    keys = row.filter(["target", "landmark", "origin", "horizon", "cohort", "model"])
    return {str(key): value if isinstance(value, str) else number_text(value) for key, value in keys.items()}


def _places(rows: pd.DataFrame) -> str:
    cells = rows[["landmark", "origin", "horizon"]].drop_duplicates().itertuples(index=False)
    return first_few((f"{origin} at {landmark:g} + {horizon:g}" for landmark, origin, horizon in cells), 3)


def cautions(results: Results) -> list[Caution]:
    checks = (
        _on_harm,
        _on_alignment,
        _on_cohorts,
        _on_strangers,
        _on_positivity,
        _on_visits,
        _on_support,
        _on_assumptions,
        _on_data,
    )
    return [caution for check in checks for caution in check(results)]


def _on_data(results: Results) -> Iterator[Caution]:
    for cohort, note, weakens in results["data_notes"].to_numpy():
        text = note if cohort == STUDY else f"In the {cohort} cohort: {note}"
        if weakens and "imputed" in note:
            yield Caution("missing", text, "Compare the results under other settings of `missing`.")
        elif weakens:
            yield Caution("notes", text, "Check those records, and say so when you report.")


def _on_strangers(results: Results) -> Iterator[Caution]:
    support = judged_cells(results)
    counts = support["reason"].astype("str").str.extract(r"(\d+) not predicted, having")[0].astype(float)
    if counts.any():
        cells = support.assign(count=counts).drop_duplicates(["target", "landmark", "origin", "model", "count"])
        most = cells.groupby(["target", "landmark", "model"])["count"].sum().max()
        text = f"Up to {most:,.0f} external people are not predicted, having a blank or a level that the study lacked."
        yield Caution("weak_cells", text, "Give both cohorts the same levels, and fill in those values.")


def _on_harm(results: Results) -> Iterator[Caution]:
    beaten = results["verdicts"][results["verdicts"]["verdict"] == f"{REFERENCE} is better"]
    for (evaluation, target), rows in beaten.groupby(["evaluation", "target"], sort=False):
        who = "held-out people" if evaluation == HELD_OUT else "the external cohort"
        text = (
            f"For {who}, {listing(rows['model_a'])} predicted {target} clearly worse than a model without predictors."
        )
        yield Caution("verdicts", text, "Do not use it for such people.")


def _on_alignment(results: Results) -> Iterator[Caution]:
    rows = results["alignment"]
    rows = rows[
        (rows["status"] != ALIGNED) & rows["model_a"].isin(results.routes) & rows["model_b"].isin(results.routes)
    ]
    # A flexible model is meant to know more than the others.
    flexible = [name for name, method in results.methods.items() if method.method == "flexible"]
    rows = rows[~(rows["detail"].str.endswith(KNOWS_MORE) & rows[["model_a", "model_b"]].isin(flexible).any(axis=1))]
    gravest = rows.groupby(["model_a", "model_b"])["status"].transform(worst_status)
    for row in rows[rows["status"] == gravest].drop_duplicates(["model_a", "model_b", "dimension"]).to_dict("records"):
        opening = "The estimands differ" if row["status"] == DIFFERS else "Not comparable"
        yield Caution(
            "alignment", f"{opening}. {row['detail']}", selection={"pair": f"{row['model_a']} \u2212 {row['model_b']}"}
        )


def _on_cohorts(results: Results) -> Iterator[Caution]:
    sizes = results.included.groupby("landmark")["subjects"].sum()
    if (sizes == 0).any():
        empty = listing(texts(sizes.index[sizes == 0]))
        yield Caution("cohorts", f"Nobody is in the cohort at landmark {empty}.", "Check `landmarks` and their unit.")
    flow = results["cohort"].query("cohort == 'study' and status == 'excluded'")
    for reason, explanation in _LOSSES.items():
        lost = flow[flow["reason"].str.startswith(reason)].groupby("landmark")["subjects"].sum()
        if (share := (lost / (lost + sizes)).max()) > _HEAVY_LOSS:
            yield Caution("cohorts", f"Up to {share:.0%} of a cohort is left out for {explanation}.")


def _on_positivity(results: Results) -> Iterator[Caution]:
    for cohort, rows in results["left_out"].groupby("cohort", sort=False):
        rows = rows.assign(share=rows["left_out"] / rows["subjects"])
        worst = rows.loc[rows["share"].where(rows["variable"] == "all").idxmax()]
        groups = rows[(rows[["target", "landmark", "horizon"]] == worst[["target", "landmark", "horizon"]]).all(axis=1)]
        most = groups.loc[groups["share"].idxmax()]
        yield Caution(
            "left_out",
            f"Up to {worst['left_out']:,} of {worst['subjects']:,} people in the {cohort} cohort had almost no chance "
            f"of being followed to a horizon (landmark {worst['landmark']:g}, horizon {worst['horizon']:g}), above "
            f"all where {most['variable']} is {most['group']} ({most['share']:.0%} of them). They are left out of the "
            "direct route and of every score there, and predictions for them are extrapolated.",
            "Rely on shorter horizons for such people.",
            _selecting(worst),
        )


def _on_visits(results: Results) -> Iterator[Caution]:
    support = results["support"].query("subjects > 0")
    hidden = support[support["reason"].fillna("").str.contains(ROUTE_UNSEEN, regex=False)]
    for target, rows in hidden.groupby("target", sort=False):
        yield Caution(
            "weak_cells",
            f"Predictions of {target} from {listing(rows['origin'].unique())} cannot be scored, since visits do not "
            "show the route taken between them.",
            "Report them as resting on the transition model alone.",
        )
    if "intensities" in results.tables:
        rates = results["intensities"]
        rates = rates.assign(edge=rates["from"] + "\u2192" + rates["to"])
        ever = rates.groupby(["model", "edge"])["identified"].transform("any")
        for (model, in_part), rows in rates[~rates["identified"].astype(bool)].groupby(["model", ever], sort=False):
            edges = listing(rows["edge"].unique())
            advice = "In some periods only: use fewer `cuts`." if in_part else "Consider removing it from `states`."
            text = f"The visits cannot identify the rate of {edges} in {model}, so do not interpret it."
            yield Caution("intensities", text, advice)


def _on_support(results: Results) -> Iterator[Caution]:
    support = judged_cells(results)
    blocked = support[support["status"] == NOT_ESTIMABLE]
    causes = blocked["reason"].map(lambda reason: reason if reason == NO_VISITS else reason.partition(":")[0])
    for cause, rows in blocked[blocked["reason"] != ROUTE_UNSEEN].groupby(causes, sort=False):
        text = f"No estimate for {_places(rows)} ({listing(rows['model'].unique())}): {cause}."
        yield Caution("weak_cells", text, _REMEDIES.get(cause, "Use another model there, or merge small states."))
    if weak := int((support["status"] == WEAK).sum()):
        text = f"{weak} of {len(support)} cells are weak, most often for few people or events."
        yield Caution("weak_cells", text, "Quote those with care, or use fewer predictors or states.")
    if (failed := results["trajectories"]["failed"].max()) > 0:
        text = (
            f"Up to {failed:.0f} of {results.study['bootstrap']['replicates']} bootstrap replicates failed in a cell."
        )
        yield Caution("trajectory_values", text, "Take its intervals as too narrow.")


def _on_assumptions(results: Results) -> Iterator[Caution]:
    if len(unbalanced := results["balance"].query("status == 'unbalanced'")):
        worst = unbalanced.loc[(unbalanced["mean_weight"] - 1).abs().idxmax()]
        yield Caution(
            "balance",
            f"Censoring weights should average 1 in every group, but average {worst['mean_weight']:.2f} where "
            f"{worst['variable']} is {worst['group']} (landmark {worst['landmark']:g}, horizon {worst['horizon']:g}). "
            "The direct route and all scores may be biased there.",
            "Review `censoring.predictors`.",
            _selecting(worst),
        )
    if "assumptions" in results.tables:
        for model, rows in results["assumptions"].query("status == 'violated'").groupby("model", sort=False):
            edges = first_few(rows["from"] + "\u2192" + rows["to"], 4)
            checks = listing(rows["check"].str.replace("_", " ").unique())
            text = f"The data contradict an assumption of {model} ({checks}) on {edges}."
            yield Caution(
                "assumptions",
                text,
                "Read those hazard ratios as averages, and prefer a model that scores better.",
                _selecting(rows.iloc[0]),
            )
