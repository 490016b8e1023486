"""Whatever weakens a study's findings, in words."""

from collections.abc import Iterator

import pandas as pd

from landmarkflow.data.selection import TOO_OLD
from landmarkflow.errors import first_few
from landmarkflow.evaluation.alignment import ALIGNED, DIFFERS, KNOWS_MORE
from landmarkflow.evaluation.alignment import worst as worst_status
from landmarkflow.evaluation.predictions import HELD_OUT
from landmarkflow.models.attendance import NO_VISITS, ROUTE_UNSEEN
from landmarkflow.models.support import NOT_ESTIMABLE, WEAK
from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.schema import STUDY

_HEAVY_LOSS = 0.05
_LOSSES = {  # by the start of the reason for exclusion
    "missing": "a missing predictor; `missing: impute` keeps them",
    TOO_OLD: "a predictor that was last measured more than `max_age` before; a longer one keeps them",
    "population unknown": "lacking a value that `population` needs. Those who have it may be unlike them, so the "
    "risks need not hold for the population declared",
}


def _places(rows: pd.DataFrame) -> str:
    cells = rows[["landmark", "origin", "horizon"]].drop_duplicates().itertuples(index=False)
    return first_few((f"{origin} at {landmark:g} + {horizon:g}" for landmark, origin, horizon in cells), 3)


def cautions(results: Results) -> list[str]:
    notes = results["data_notes"]
    return [
        *_on_harm(results),
        *_on_alignment(results),
        *_on_cohorts(results),
        *_on_positivity(results),
        *_on_visits(results),
        *_on_support(results),
        *_on_assumptions(results),
        *(
            note if cohort == STUDY else f"In the {cohort} cohort: {note}"
            for cohort, note, weak in notes.to_numpy()
            if weak
        ),
    ]


def _on_harm(results: Results) -> Iterator[str]:
    beaten = results["verdicts"][results["verdicts"]["verdict"] == f"{REFERENCE} is better"]
    for (evaluation, target), rows in beaten.groupby(["evaluation", "target"], sort=False):
        who = "held-out people" if evaluation == HELD_OUT else "the external cohort"
        yield f"For {who}, {listing(rows['model_a'])} predicted {target} clearly worse than a model without predictors."


def _on_alignment(results: Results) -> Iterator[str]:
    rows = results["alignment"]
    rows = rows[
        (rows["status"] != ALIGNED) & rows["model_a"].isin(results.routes) & rows["model_b"].isin(results.routes)
    ]
    # A flexible model is meant to know more than the others.
    flexible = [name for name, method in results.methods.items() if method.method == "flexible"]
    rows = rows[~(rows["detail"].str.endswith(KNOWS_MORE) & rows[["model_a", "model_b"]].isin(flexible).any(axis=1))]
    gravest = rows.groupby(["model_a", "model_b"])["status"].transform(worst_status)
    for row in rows[rows["status"] == gravest].drop_duplicates(["model_a", "model_b", "dimension"]).to_dict("records"):
        yield f"{'The estimands differ' if row['status'] == DIFFERS else 'Not comparable'}. {row['detail']}"


def _on_cohorts(results: Results) -> Iterator[str]:
    sizes = results.included.groupby("landmark")["subjects"].sum()
    if (sizes == 0).any():
        yield f"Nobody is in the cohort at landmark {listing(texts(sizes.index[sizes == 0]))}."
    flow = results["cohort"].query("cohort == 'study' and status == 'excluded'")
    for reason, explanation in _LOSSES.items():
        lost = flow[flow["reason"].str.startswith(reason)].groupby("landmark")["subjects"].sum()
        if (share := (lost / (lost + sizes)).max()) > _HEAVY_LOSS:
            yield f"Up to {share:.0%} of a cohort is left out for {explanation}."


def _on_positivity(results: Results) -> Iterator[str]:
    for cohort, rows in results["left_out"].groupby("cohort", sort=False):
        rows = rows.assign(share=rows["left_out"] / rows["subjects"])
        worst = rows.loc[rows["share"].where(rows["variable"] == "all").idxmax()]
        groups = rows[(rows[["target", "landmark", "horizon"]] == worst[["target", "landmark", "horizon"]]).all(axis=1)]
        most = groups.loc[groups["share"].idxmax()]
        yield (
            f"Up to {worst['left_out']:,} of {worst['subjects']:,} people in the {cohort} cohort had almost no chance "
            f"of being followed to a horizon (landmark {worst['landmark']:g}, horizon {worst['horizon']:g}), above "
            f"all where {most['variable']} is {most['group']} ({most['share']:.0%} of them). They are left out of the "
            "direct route and of every score there, and predictions for them are extrapolated; see Checks."
        )


def _on_visits(results: Results) -> Iterator[str]:
    support = results["support"].query("subjects > 0")
    hidden = support[support["reason"].fillna("").str.contains(ROUTE_UNSEEN, regex=False)]
    for target, rows in hidden.groupby("target", sort=False):
        yield (
            f"Predictions of {target} from {listing(rows['origin'].unique())} cannot be scored, since visits do not "
            "show the route taken between them. They rest on the transition model alone."
        )
    if "intensities" in results.tables:
        rates = results["intensities"]
        rates = rates.assign(edge=rates["from"] + "\u2192" + rates["to"])
        ever = rates.groupby(["model", "edge"])["identified"].transform("any")
        for (model, in_part), rows in rates[~rates["identified"].astype(bool)].groupby(["model", ever], sort=False):
            edges = listing(rows["edge"].unique())
            advice = "In some periods only: use fewer `cuts`." if in_part else "Consider removing it from `states`."
            yield f"The visits cannot identify the rate of {edges} in {model}, so do not interpret it. {advice}"


def _on_support(results: Results) -> Iterator[str]:
    support = results["support"]
    support = support[(support["subjects"] > 0) & support["model"].isin(results.routes)]
    blocked = support[support["status"] == NOT_ESTIMABLE]
    causes = blocked["reason"].map(lambda reason: reason if reason == NO_VISITS else reason.partition(":")[0])
    for cause, rows in blocked[blocked["reason"] != ROUTE_UNSEEN].groupby(causes, sort=False):
        yield f"No estimate for {_places(rows)} ({listing(rows['model'].unique())}): {cause}."
    if weak := int((support["status"] == WEAK).sum()):
        yield f"{weak} of {len(support)} cells have weak support, such as few subjects or events; see Checks."
    if (failed := results["trajectories"]["failed"].max()) > 0:
        yield f"Up to {failed:.0f} of {results.study['bootstrap']['replicates']} bootstrap replicates failed in a cell."


def _on_assumptions(results: Results) -> Iterator[str]:
    if len(unbalanced := results["balance"].query("status == 'unbalanced'")):
        worst = unbalanced.loc[(unbalanced["mean_weight"] - 1).abs().idxmax()]
        yield (
            f"Censoring weights should average 1 in every group, but average {worst['mean_weight']:.2f} where "
            f"{worst['variable']} is {worst['group']} (landmark {worst['landmark']:g}, horizon {worst['horizon']:g}). "
            "The direct route and all scores may be biased there; review `censoring.predictors`."
        )
    if "assumptions" in results.tables:
        for model, rows in results["assumptions"].query("status == 'violated'").groupby("model", sort=False):
            edges = first_few(rows["from"] + "\u2192" + rows["to"], 4)
            checks = listing(rows["check"].str.replace("_", " ").unique())
            yield f"The data contradict an assumption of {model} ({checks}) on {edges}; see Checks."
