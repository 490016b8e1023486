"""Score tests, edge by edge, of what a Cox transition model assumes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.histories import run_starts
from landmarkflow.evaluation.metrics import holm
from landmarkflow.evaluation.verdicts import LEVEL
from landmarkflow.models.cox import EdgeFit, SemiMarkovFit
from landmarkflow.models.hazards import entry_times, forward_timeline, reset_timeline
from landmarkflow.models.partial_likelihood import PartialLikelihood, RiskSets
from landmarkflow.models.ridge import maximise
from landmarkflow.models.scaling import standardise

COLUMNS = [
    "model",
    "landmark",
    "from",
    "to",
    "check",
    "events",
    "statistic",
    "df",
    "p_value",
    "p_holm",
    "status",
    "reading",
]
_STRENGTH = 0.1  # tests are made at an all but unpenalised fit, so that shrinkage is not taken for misfit
_FEWEST_EVENTS, _EVENTS_PER_TERM = 10, 3
_READINGS = {
    "sojourn": (
        "No sign that time already spent in the state matters.",
        "Time already spent in the state still predicts this transition, against the Markov assumption. "
        "Try `clock: reset`, or rely on the direct route.",
    ),
    "entry_time": (
        "No sign that the time of entering the state matters.",
        "The time of entering the state still predicts this transition, which a reset clock ignores. "
        "Compare with `clock: forward`, or rely on the direct route.",
    ),
    "previous_state": (
        "No sign that the previous state matters.",
        "The previous state still predicts this transition. Split the state by where it was entered from, "
        "or rely on the direct route.",
    ),
    "proportional_hazards": (
        "No sign that effects change over time.",
        "Effects change over time. Try a shorter `window` or `method: intervals`, or rely on the direct route.",
    ),
}


def check_assumptions(model: str, fit: EdgeFit, cohort: Cohort) -> pd.DataFrame:
    """Verdicts are Holm-adjusted over this model's tests at this landmark."""
    rows = []
    for edge, (a, b) in enumerate(cohort.graph.edges):
        keys, events = (
            (model, cohort.landmark, cohort.graph.states[a], cohort.graph.states[b]),
            fit.hazards[edge].events,
        )
        for check, statistic, df in _tests(fit, cohort, edge) if events else ():
            enough = events >= max(_FEWEST_EVENTS, _EVENTS_PER_TERM * df)
            rows.append((*keys, check, events, statistic, df, chdtrc(df, statistic) if df and enough else np.nan))
    table = pd.DataFrame(rows, columns=COLUMNS[:9])
    table["p_holm"] = holm(table["p_value"].to_numpy(float))
    table["status"] = np.where(table["p_holm"].isna(), "untested", np.where(table["p_holm"] < LEVEL, "violated", "ok"))
    table["reading"] = [
        _READINGS[check][status == "violated"]
        if status != "untested"
        else "Too few events to test."
        if df
        else "Nothing varies to test."
        for check, status, df in zip(table["check"], table["status"], table["df"], strict=True)
    ]
    return table


def _tests(fit: EdgeFit, cohort: Cohort, edge: int) -> Iterator[tuple[str, float, int]]:
    reset, paths = isinstance(fit, SemiMarkovFit), cohort.paths
    line = reset_timeline(cohort) if reset else forward_timeline(cohort)
    sets = RiskSets(line.spells[edge], cohort.inside(fit.basis.condition).astype(float))
    stays = line.stays[edge][sets.rows]
    design, x = cohort.design(fit.formulas[edge])
    scaling, standard = standardise(x.take(sets.subject, axis=1), sets.weights, design.blocks, jointly=True)
    likelihood, width = PartialLikelihood(sets, standard), len(scaling.kept)
    found = maximise(likelihood.derivatives, np.zeros(width), np.eye(width), _STRENGTH)
    if found is None:
        return
    params = found[0]

    # Within a risk set, the order of entry times is the order of sojourns. Ranks resist a few long stays.
    entry = pd.Series(entry_times(cohort)[stays]).round(9).rank().to_numpy()[None]
    at_landmark = cohort.people["previous_state"].values[paths.subject] - 1
    previous = np.where(run_starts(paths.subject), at_landmark, np.roll(paths.source, 1))[stays]
    for check, added in (
        ("entry_time" if reset else "sojourn", entry),
        ("previous_state", previous == np.unique(previous)[:, None]),
    ):
        extra = standardise(added.astype(float), sets.weights, (), jointly=True)[1][1:]
        if not len(extra):
            yield check, 0.0, 0
            continue
        wider = PartialLikelihood(sets, np.vstack([standard, extra]))
        yield check, *_score_test(*wider.derivatives(np.append(params, np.zeros(len(extra))))[1:], width)

    if width:  # Grambsch and Therneau's test: add each column times the rank of the event time
        risk, total, means = likelihood.moments(params)
        trend = (np.cumsum(sets.events) - sets.events / 2) / sets.events.sum()
        plain, mixed, squared = (likelihood.curvature(risk, total, means, sets.events * trend**k) for k in range(3))
        by_trend = likelihood.x @ (sets.event_weights * trend[sets.last - 1]) - (sets.events * trend) @ means
        score = np.append(likelihood.observed - sets.events @ means, by_trend)
        yield "proportional_hazards", *_score_test(score, np.block([[plain, mixed], [mixed, squared]]), width)


def _score_test(score: np.ndarray, information: np.ndarray, fitted: int) -> tuple[float, int]:
    """For the parameters after the first `fitted`, allowing for those having been estimated."""
    adjust = information[fitted:, :fitted] @ np.linalg.pinv(information[:fitted, :fitted], hermitian=True)
    variances, axes = np.linalg.eigh(information[fitted:, fitted:] - adjust @ information[:fitted, fitted:])
    real = variances > 1e-8 * max(np.trace(information), 1)
    rotated = axes.T @ (score[fitted:] - adjust @ score[:fitted])
    return float((rotated[real] ** 2 / variances[real]).sum()), int(real.sum())
