"""What a study found, in words: the question, the model to use, and the verdicts."""

from dataclasses import dataclass

import pandas as pd

from landmarkflow.evaluation.alignment import ALIGNED, DIFFERS, NOT_COMPARABLE
from landmarkflow.evaluation.headlines import CANNOT_TELL
from landmarkflow.evaluation.predictions import HELD_OUT
from landmarkflow.evaluation.verdicts import PRIMARY
from landmarkflow.models.base import Row
from landmarkflow.report.cautions import cautions
from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE

_ESTIMANDS = {ALIGNED: "aligned", DIFFERS: "differ, so not due to the route alone", NOT_COMPARABLE: "not comparable"}


@dataclass(frozen=True)
class Verdict:
    place: str  # the evaluation, or the landmark
    pair: str
    words: str
    size: str  # the difference and its interval
    alignment: str


@dataclass(frozen=True)
class Answer:
    """For one target."""

    target: str
    model: str
    reason: str
    primary: list[str]  # a paragraph for each evaluation
    other_pairs: list[Verdict]
    by_landmark: list[Verdict]


def question(results: Results) -> str:
    study, unit = results.study, results.unit
    *most, last = results.events.values()
    return (
        f"Using only what is known at {unit} {listing(texts(study['landmarks']))}, and looking "
        f"{listing(texts(study['horizons']))} {unit} ahead, which model best predicts "
        f"{''.join(f'{event}; ' for event in most)}{'and ' if most else ''}{last}?"
    )


def answers(results: Results) -> list[Answer]:
    findings = []
    for target, model, reason in results["recommendations"].itertuples(index=False):
        pooled = results["verdicts"][results["verdicts"]["target"] == target]
        primary = pooled[pooled["family"] == PRIMARY]
        headlines = results["comparison"][results["comparison"]["horizon"].isna()]
        headlines = (
            headlines.merge(primary[["evaluation", "target", "model_a", "model_b"]]) if len(primary) else primary
        )
        findings.append(
            Answer(
                target,
                model,
                reason,
                [_paragraph(row, pooled) for row in primary.to_dict("records")] or ["Nothing could be compared."],
                [_verdict(_where(row), row) for row in pooled.drop(primary.index).to_dict("records")],
                [_verdict(f"{_where(row)}, {row['landmark']:g}", row) for row in headlines.to_dict("records")],
            )
        )
    return findings


def _where(row: Row) -> str:
    return "Held out" if row["evaluation"] == HELD_OUT else "In the external cohort"


def _verdict(place: str, row: Row) -> Verdict:
    size = ""
    if pd.notna(row["difference"]):
        size = f"{row['difference']:+.4f}"
    if pd.notna(row["lower"]):
        size += f" ({row['lower']:+.4f} to {row['upper']:+.4f})"
    words = "No verdict" if row["verdict"] == NOT_COMPARABLE else row["verdict"]
    return Verdict(place, f"{row['model_a']} \u2212 {row['model_b']}", words, size, _ESTIMANDS[row["alignment"]])


def _paragraph(row: Row, pooled: pd.DataFrame) -> str:
    verdict, a, b = _verdict(_where(row), row), row["model_a"], row["model_b"]
    if not verdict.size:
        return f"{verdict.place}: nothing could be compared."
    sentences = [f"{verdict.place}, {a} against {b}: {verdict.words}. The Brier difference is {verdict.size}."]
    if row["verdict"] == CANNOT_TELL and pd.notna(row["lower_share"]):
        sentences.append(
            f"As a share of the reference's Brier score, {a} is better by at most {-row['lower_share']:.1%}, and "
            f"{b} by at most {row['upper_share']:.1%}."
        )
    if row["alignment"] != ALIGNED:
        sentences.append(f"Their estimands {verdict.alignment}.")
    if against := _against_reference([a, b], pooled[pooled["evaluation"] == row["evaluation"]]):
        sentences.append(f"Against the covariate-free reference, {against}.")
    sentences.append(f"Scored: {row['subjects']:,.0f} people, at landmark + horizon {row['scored']}.")
    return " ".join(sentences)


def _against_reference(pair: list[str], pooled: pd.DataFrame) -> str:
    rows = pooled[pooled["model_a"].isin(pair) & (pooled["model_b"] == REFERENCE)].dropna(subset="difference")
    better = rows["model_a"][rows["verdict"] == rows["model_a"] + " is better"].tolist()
    if REFERENCE in pair or rows.empty:
        return ""
    if worse := rows["model_a"][rows["verdict"] == f"{REFERENCE} is better"].tolist():
        return f"{listing(worse)} {'does' if len(worse) == 1 else 'do'} clearly worse"
    if len(better) == 2:
        return "both beat it"
    if better:
        return f"only {better[0]} beats it" if len(rows) == 2 else f"{better[0]} beats it"
    return "neither clearly beats it" if len(rows) == 2 else f"{listing(rows['model_a'])} does not clearly beat it"


def summary(results: Results) -> str:
    """For the terminal."""
    lines = []
    for answer in answers(results):
        lines += [f"{answer.target}: use {answer.model}. {answer.reason}", *(f"  {text}" for text in answer.primary)]
    if weaknesses := cautions(results):
        lines += ["What weakens this result:", *(f"- {text}" for text in weaknesses)]
    return "\n".join(lines)
