"""The Methods section, written from the study as it was run."""

from collections.abc import Iterator
from typing import Any

from landmarkflow.report.results import Results, listing, texts
from landmarkflow.study.methods import REFERENCE


def _model(name: str, results: Results) -> str:
    study, model = results.study, results.study["models"][name]
    if model["method"] == "blend":
        weights = model["weights"]
        how = {"equal": "equal weights", "learned": "weights learned on inner folds"}.get(str(weights))
        return f"'{name}' mixed {listing(model['of'])} with {how or 'weights ' + listing(texts(weights))}."
    if model["method"] == "imported":
        return f"'{name}' was made elsewhere, and declared to predict {model['estimand']['target']}."
    what = results.methods[name].sentence(results.unit, study["window"])
    if model["population"] and model["population"] != study["population"]:
        what += f", among those with {model['population']}"
    return f"'{name}' was {what}; its predictors were {model['predictors'] or 'none'}."


def _cohorts(results: Results) -> str:
    study, unit = results.study, results.unit
    who = "everyone followed in a transient state" + (f" with {study['population']}" if study["population"] else "")
    filled = sorted(set(results.included.query("subjects > 0")["landmark"]))
    missing = "subjects missing a predictor were left out"
    if not results["missing"]["missing"].any():
        missing = "none was missing"
    elif study["missing"] == "impute":
        missing = "missing values were predicted from the other predictors within each training sample, with indicators"
    elif study["missing"] != "exclude":
        missing = (
            f"models were fitted to {study['missing']['multiple']} imputations by chained equations that included the "
            "outcomes, and pooled by Rubin's rules, while a predicted person's values "
            "came from their other predictors alone"
        )
    return (
        f"At landmarks {listing(texts(filled or study['landmarks']))} ({unit}) we took {who}, and predicted "
        f"{listing(results.events.values())}, at horizons of {listing(texts(study['horizons']))} {unit}. "
        f"Covariates took their last value at or before the landmark; {missing}."
    )


def _visits(results: Results) -> str:
    histories = results.study["data"]["histories"]
    absorbing = [results.graph.states[state] for state in results.graph.absorbing]
    exact = absorbing if histories.get("exact") is None else histories["exact"]
    dated = [name for name, method in results.methods.items() if method.needs_dates]
    return (
        f"States were seen only at visits{f', but entry to {listing(exact)} was dated exactly' if exact else ''}. "
        "A person's origin was their state at their last visit, and the outcome their true state at the horizon. "
        "Weighted fits and scores took that from visits near the horizon, weighted by entropy balancing to stand for "
        "all who were then alive."
        + (f" {listing(dated)} dated each change at the visit that saw it, and was not scored." if dated else "")
    )


def _evaluation(study: dict[str, Any]) -> str:
    validation, predictors = study["validation"], study["censoring"]["predictors"]
    folds = f"{validation['folds']}-fold cross-validation"
    if validation["by"]:
        others = "earlier" if validation["forward"] else "other"
        folds = f"validation that predicted each value of {validation['by']} from the {others} ones"
    elif validation["repeats"] > 1:
        folds += f" repeated {validation['repeats']} times"
    if validation["external"]:
        folds += ", and in an external cohort"
    censoring = "a product-limit estimate stratified by the current state"
    if predictors:
        censoring = f"a ridge Cox model on {predictors}, stratified by the current state and by any groups that a "
        censoring += "relative-risk tree found, and on their later values where drop-out clearly followed those"
    return (
        f"Known outcomes were weighted by the inverse probability of remaining in follow-up, from {censoring}. People "
        "whose predictors gave them under a 5% chance of being followed to a horizon were left out of weighted fits "
        f"and scores there. Models were compared by weighted Brier scores and AUCs under {folds}, with 95% intervals "
        "from influence functions. The primary test for each target was of the paired Brier difference over all "
        "landmarks, horizons, origins and outcomes, at the 5% level; other pairs had Holm's adjustment within their "
        "families."
    )


def _further(results: Results) -> Iterator[str]:
    study = results.study
    yield "Clinical use was judged by net benefit under the same weights."
    if "effects" in results:
        yield "Ratios have Wald intervals from unpenalised refits, with a log-F(1, 1) penalty where none was finite."
        yield "Sample size was judged by Riley's criteria."
    if replicates := study["bootstrap"]["replicates"]:
        yield f"Risks have pointwise intervals from {replicates} bootstrap replicates of an unshrunk fit."
    if study["cluster"]:
        yield f"Folds, replicates and all intervals allowed for clustering by {study['cluster']}."
    if subgroups := study["validation"]["subgroups"]:
        yield f"Performance was also estimated within levels of {listing(subgroups)}."
    if by := study["validation"]["by"]:
        yield f"Its spread over {by} was summed up by a random-effects model."
    if study["contrasts"]:
        yield "Contrasts are differences in mean predicted risk over the cohort (standardisation), from unshrunk fits."


def methods_paragraphs(results: Results, version: str | None) -> list[str]:
    study = results.study
    reference = f"The reference was {results.methods[REFERENCE].sentence(results.unit, study['window'])}."
    software = f"We used landmarkflow{f' {version}' if version else ''} with seed {study['seed']}."
    paragraphs = [
        [_cohorts(results), _visits(results)] if results.at_visits else [_cohorts(results)],
        [*(_model(name, results) for name in study["models"]), reference],
        [_evaluation(study), *_further(results), software],
    ]
    return list(map(" ".join, paragraphs))
