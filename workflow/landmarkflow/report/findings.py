"""What a study found, in words: the question, the verdicts, and whatever weakens them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from landmarkflow.errors import first_few
from landmarkflow.evaluation.alignment import ALIGNED, DIFFERS, NOT_COMPARABLE
from landmarkflow.models.base import NOT_ESTIMABLE, WEAK
from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE
from landmarkflow.study.targets import describe

_MANY_MISSING = 0.05


@dataclass(frozen=True)
class Verdict:
    landmark: str
    pair: str
    words: str
    size: str  # the difference and its interval
    alignment: str
    against_reference: str


def question(results: Results) -> str:
    study, unit = results.study, results.unit
    *most, last = map(describe, study["targets"])
    return (
        f"Using only what is known at {unit} {listing(texts(study['landmarks']))}, and looking "
        f"{listing(texts(study['horizons']))} {unit} ahead, which model best predicts "
        f"{''.join(f'{event}; ' for event in most)}{'and ' * bool(most)}{last}?"
    )


def verdicts(results: Results, others: bool = False) -> dict[str, list[Verdict]]:
    """Under a heading for each evaluation and target: for the first two routes, or for the `others`.

    A lone model is set against the reference.
    """
    headlines = results["comparison"][results["comparison"]["horizon"].isna()]
    pairs = list(combinations(results.routes, 2)) or [(name, REFERENCE) for name in results.routes]
    pairs, found = pairs[1:] if others else pairs[:1], {}
    for evaluation in ["held_out", *["external"] * bool(results.study["validation"]["external"])]:
        for target in results.study["targets"]:
            rows = []
            for landmark in results.study["landmarks"]:
                here = headlines[
                    (headlines[["evaluation", "target", "landmark"]] == [evaluation, target, landmark]).all(axis=1)
                ]
                by_pair = {(row["model_a"], row["model_b"]): row for row in here.to_dict("records")}
                name = texts([landmark])[0]
                judged = [_verdict(name, pair, by_pair) for pair in pairs if pair in by_pair]
                rows += judged if judged or others else [Verdict(name, "", "Nothing could be compared", "", "", "")]
            found[f"{target}, {'held out' if evaluation == 'held_out' else 'in the external cohort'}"] = rows
    return {heading: rows for heading, rows in found.items() if rows}


def _verdict(landmark: str, pair: tuple[str, str], by_pair: dict[tuple[str, str], dict]) -> Verdict:
    row, names = by_pair[pair], [name for name in pair if name != REFERENCE]
    judged = [name for name in names if pd.notna(by_pair.get((name, REFERENCE), {}).get("difference"))]
    better = [name for name in judged if by_pair[name, REFERENCE]["verdict"] == f"{name} is better"]
    if len(better) == 2:
        against = "both beat it"
    elif better:
        against = f"{'only ' * (len(judged) == 2)}{better[0]} beats it"
    else:
        against = ["", f"{listing(judged)} does not clearly beat it", "neither clearly beats it"][len(judged)]
    if row["alignment"] == NOT_COMPARABLE:
        return Verdict(landmark, " \u2212 ".join(pair), "No verdict", "", "not comparable", against)
    size = f"{row['difference']:+.4f} ({row['lower']:+.4f} to {row['upper']:+.4f})"
    alignment = "aligned" if row["alignment"] == ALIGNED else "differ, so not due to the route alone"
    return Verdict(landmark, " \u2212 ".join(pair), row["verdict"], size, alignment, against)


def _places(rows: pd.DataFrame) -> str:
    cells = rows[["landmark", "origin", "horizon"]].drop_duplicates().itertuples(index=False)
    return first_few((f"{origin} at {landmark:g} + {horizon:g}" for landmark, origin, horizon in cells), 3)


def cautions(results: Results) -> list[str]:
    notes = results["data_notes"]
    return [
        *_on_alignment(results),
        *_on_cohorts(results),
        *_on_support(results),
        *_on_assumptions(results),
        *notes["note"][notes["weakens"].astype(bool)],
    ]


def _on_alignment(results: Results) -> Iterator[str]:
    rows = results["alignment"]
    rows = rows[
        (rows["status"] != ALIGNED) & rows["model_a"].isin(results.routes) & rows["model_b"].isin(results.routes)
    ]
    for row in rows.drop_duplicates(["model_a", "model_b", "dimension"]).to_dict("records"):
        yield f"{'The estimands differ' if row['status'] == DIFFERS else 'Not comparable'}. {row['detail']}"


def _on_cohorts(results: Results) -> Iterator[str]:
    sizes = results.included.groupby("landmark")["subjects"].sum()
    if (sizes == 0).any():
        yield f"Nobody is in the cohort at landmark {listing(texts(sizes.index[sizes == 0]))}."
    incomplete = results["cohort"].query("cohort == 'study' and reason.str.startswith('missing')")
    lost = incomplete.groupby("landmark")["subjects"].sum()
    if (share := (lost / (lost + sizes)).max()) > _MANY_MISSING:
        yield f"Up to {share:.0%} of a cohort is left out for a missing predictor; `missing: impute` keeps them."


def _on_support(results: Results) -> Iterator[str]:
    support = results["support"]
    support = support[(support["subjects"] > 0) & support["model"].isin(results.routes)]
    blocked = support[support["status"] == NOT_ESTIMABLE]
    for cause, rows in blocked.groupby(blocked["reason"].map(lambda reason: reason.partition(":")[0]), sort=False):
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


def summary(results: Results) -> str:
    """For the terminal."""
    lines = []
    for heading, rows in verdicts(results).items():
        lines.append(f"{heading}:")
        for row in rows:
            size = f"; Brier {row.pair.replace(chr(0x2212), '-')} {row.size}" if row.size else ""
            notes = f" Estimands: {row.alignment}." * (row.alignment not in ("", "aligned"))
            notes += f" Reference: {row.against_reference}." * bool(row.against_reference)
            lines.append(f"  landmark {row.landmark}: {row.words}{size}.{notes}")
    if count := len(cautions(results)):
        lines.append(f"The report opens with {count} point(s) that weaken this result.")
    return "\n".join(lines)
