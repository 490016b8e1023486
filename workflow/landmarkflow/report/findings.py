"""What a study found, in plain words: who was studied, which model to use, and how well it predicts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.evaluation.alignment import ALIGNED
from landmarkflow.evaluation.headlines import CANNOT_TELL
from landmarkflow.evaluation.predictions import EXTERNAL, HELD_OUT
from landmarkflow.evaluation.verdicts import PRIMARY
from landmarkflow.models.base import Row
from landmarkflow.report.cautions import Caution
from landmarkflow.report.overview import overall_scores
from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE

_GRADES = {0.8: "very good", 0.7: "good", 0.6: "modest", 0.55: "poor", 0: "all but nil"}  # by the least AUC


@dataclass(frozen=True)
class Standing:
    """One model's, over all landmarks and horizons."""

    model: str
    what: str
    auc: str
    error_removed: str
    verdict: str  # against the model to use


@dataclass(frozen=True)
class Answer:
    """For one target."""

    target: str
    event: str
    model: str
    reason: str
    performance: list[str]
    routes: list[str]  # the primary test, for each evaluation
    details: list[str]  # the same in full
    standings: list[Standing]


def who(results: Results) -> str:
    study, flow = results.study, results["cohort"].query("cohort == 'study'")
    sizes = results.included.groupby("landmark")["subjects"].sum()
    sizes = sizes[sizes > 0] if sizes.any() else sizes
    counts = f"{sizes.iloc[0]:,}" if sizes.nunique() == 1 else f"{sizes.max():,} to {sizes.min():,}"
    landmarks, horizons = (
        listing(texts(times)) if len(times) <= 6 else f"{len(times)} times from {times[0]:g} to {times[-1]:g}"
        for times in (study["landmarks"], study["horizons"])
    )
    plural = {key: "s" * (len(study[key + "s"]) > 1) for key in ("landmark", "horizon")}
    return (
        f"The data hold {flow.groupby('landmark')['subjects'].sum().max():,} people. At {landmarks} {results.unit} "
        f"(the landmark{plural['landmark']}), {counts} of them were still followed and eligible"
        f"{' (' + study['population'] + ')' if study['population'] else ''}. From what was known of them then, each "
        f"model looks {horizons} {results.unit} ahead (the horizon{plural['horizon']})."
    )


def answers(results: Results) -> list[Answer]:
    scores, findings = overall_scores(results).dropna(subset="estimate"), []
    keys = ["target", "evaluation", "model", "metric"]
    weighted = scores.assign(total=scores["estimate"] * scores["subjects"]).groupby(keys)[["total", "subjects"]].sum()
    means = (weighted["total"] / weighted["subjects"]).to_dict()
    for target, model, reason in results["recommendations"].itertuples(index=False):
        pooled = results["verdicts"][results["verdicts"]["target"] == target]
        primary = pooled[pooled["family"] == PRIMARY].to_dict("records")
        own = {key[1:]: value for key, value in means.items() if key[0] == target}
        aucs = scores.query("target == @target and model == @model and metric == 'auc' and evaluation == @HELD_OUT")
        findings.append(
            Answer(
                target,
                results.events[target],
                model,
                reason,
                _performance(model, own, aucs["estimate"], _calibration(results, target, model)),
                list(map(_test, primary)) or ["Nothing could be compared."],
                [_test_in_full(row, pooled) for row in primary],
                [_standing(results, name, model, own, pooled) for name in results.model_colours],
            )
        )
    return findings


def _standing(results: Results, name: str, best: str, means: dict[tuple, float], pooled: pd.DataFrame) -> Standing:
    auc, skill = (means.get((HELD_OUT, name, metric), np.nan) for metric in ("auc", "scaled_brier"))
    pair = pooled[(pooled["evaluation"] == HELD_OUT) & pooled[["model_a", "model_b"]].isin([name, best]).all(axis=1)]
    words = {f"{best} is better": "clearly worse", f"{name} is better": "clearly better", CANNOT_TELL: "close"}
    tested = pair.dropna(subset="difference")["verdict"].map(words)
    verdict = "use this" if name == best else next(iter(tested), "not compared")
    figures = "\u2013" if np.isnan(auc) else f"{auc:.2f}", "\u2013" if np.isnan(skill) else f"{skill:z.1%}"
    return Standing(name, _what(results, name), *figures, verdict)


def _what(results: Results, name: str) -> str:
    if name == REFERENCE:
        return "The yardstick: it knows only the current state."
    declared = results.study["models"][name]
    if declared["method"] == "blend":
        return f"A weighted average of {listing(declared['of'])}."
    return results.methods[name].in_short if name in results.methods else "Predictions that were made elsewhere."


def _performance(model: str, means: dict[tuple, float], aucs: pd.Series, calibration: list[str]) -> list[str]:
    auc, skill = (means.get((HELD_OUT, model, metric)) for metric in ("auc", "scaled_brier"))
    if model == REFERENCE:
        return ["It gives everyone in one state the same risk, so it cannot tell who among them will have an outcome."]
    if auc is None or skill is None:
        return ["Its predictions could not be scored, so their accuracy is unknown."]
    grade = next(words for least, words in _GRADES.items() if auc >= least)
    spread = f" ({aucs.min():.2f} to {aucs.max():.2f} over landmarks and horizons)" * (len(aucs) > 1)
    sentences = [
        f"Its power to tell who will have an outcome is {grade}. On people whom it had not seen, the AUC is "
        f"{auc:.2f}{spread}, where 0.5 is a coin toss and 1 is perfect.",
        f"It removes {skill:z.1%} of the error made by knowing only the current state.",
        *calibration,
    ]
    if external := means.get((EXTERNAL, model, "auc")):
        sentences.append(f"In the external cohort the AUC is {external:.2f}.")
    return sentences


def _calibration(results: Results, target: str, model: str) -> list[str]:
    rows = results["calibration"]
    rows = rows[
        (rows["target"] == target) & (rows["model"] == model) & (rows["origin"] == "all") & (rows["metric"] == "ici")
    ]
    errors = rows[rows["evaluation"] == HELD_OUT]["estimate"]
    return [f"Its risks are off by {100 * errors.mean():.1f} percentage points on average."] if len(errors) else []


def _test(row: Row) -> str:
    place = "Held out" if row["evaluation"] == HELD_OUT else "In the external cohort"
    if pd.isna(row["difference"]):
        return f"{place}: nothing could be compared."
    size = f"{row['difference']:+z.4f}" + f" ({row['lower']:+z.4f} to {row['upper']:+z.4f})" * pd.notna(row["lower"])
    return f"{place}, {row['model_a']} against {row['model_b']}: {row['verdict']}. The Brier difference is {size}."


def _test_in_full(row: Row, pooled: pd.DataFrame) -> str:
    sentences, a, b = [_test(row)], row["model_a"], row["model_b"]
    if pd.isna(row["difference"]):
        return sentences[0]
    if row["verdict"] == CANNOT_TELL and pd.notna(row["lower_share"]):
        sentences.append(
            f"As a share of the reference's Brier score, {a} is better by at most {-row['lower_share']:.1%}, and "
            f"{b} by at most {row['upper_share']:.1%}."
        )
    if row["alignment"] != ALIGNED:
        sentences.append("Their estimands differ, so that is not due to the route alone.")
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


def summary(found: list[Answer], weaknesses: list[Caution]) -> str:
    """For the terminal."""
    lines = []
    for answer in found:
        lines += [f"{answer.target}: use {answer.model}. {answer.reason}", f"  {' '.join(answer.performance)}"]
        lines += (f"  {text}" for text in answer.details or answer.routes)
    if weaknesses:
        lines += [
            "What weakens this result:",
            *(f"- {caution.text} {caution.advice}".rstrip() for caution in weaknesses),
        ]
    return "\n".join(lines)
