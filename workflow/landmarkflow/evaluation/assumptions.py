"""Score tests, edge by edge, of what a Cox transition model assumes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from landmarkflow.data.cohort import Cohort
from landmarkflow.data.histories import entering_stay, run_starts
from landmarkflow.data.sample import AtLandmark
from landmarkflow.evaluation.inference import LEVEL, holm
from landmarkflow.models.clusters import clustering
from landmarkflow.models.cox_regression import rates_at
from landmarkflow.models.edge_fits import EdgeFit, SemiMarkovFit
from landmarkflow.models.hazards import entry_times, forward_timeline, reset_timeline
from landmarkflow.models.partial_likelihood import PartialLikelihood
from landmarkflow.models.ridge import maximise
from landmarkflow.models.risk_sets import RiskSets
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
    rows, view = [], AtLandmark(cohort, np.ones(len(cohort)), fit.basis.condition)
    design_effect = clustering(view, fit.formulas[0]).design_effect
    for edge, (a, b) in enumerate(cohort.graph.edges):
        keys = (model, cohort.landmark, cohort.graph.states[a], cohort.graph.states[b])
        if not fit.hazards[edge].events or fit.basis.few_in(a):
            continue
        for check, events, naive, df in _tests(fit, cohort, edge):
            statistic = naive / design_effect
            enough = events >= max(_FEWEST_EVENTS, _EVENTS_PER_TERM * df)
            rows.append((*keys, check, events, statistic, df, chdtrc(df, statistic) if df and enough else np.nan))
    table = pd.DataFrame(rows, columns=COLUMNS[:9])
    table["p_holm"] = holm(table["p_value"].to_numpy(float))
    table["status"] = np.where(table["p_holm"].isna(), "untested", np.where(table["p_holm"] < LEVEL, "violated", "ok"))
    unknown = bool(np.isnan(cohort.people["sojourn"].values).any())
    findings = zip(table["check"], table["status"], table["df"], strict=True)
    table["reading"] = [_reading(check, status, df, unknown) for check, status, df in findings]
    return table


def _reading(check: str, status: str, df: int, unknown_sojourns: bool) -> str:
    if status != "untested":
        reading = _READINGS[check][status == "violated"]
    else:
        reading = "Too few events to test." if df else "Nothing varies to test."
    if check == "sojourn" and unknown_sojourns:
        reading += " Stays whose start is unknown are left out; `since` would give it."
    return reading


class _Refit:
    """An edge's model on some of its stays."""

    def __init__(self, fit: EdgeFit, cohort: Cohort, edge: int, usable: np.ndarray) -> None:
        """`usable` is by stay of the cohort."""
        line = reset_timeline(cohort) if isinstance(fit, SemiMarkovFit) else forward_timeline(cohort)
        spells, inside = line.spells[edge], cohort.inside(fit.basis.condition)
        by_row = replace(spells, subject=np.arange(len(spells.subject)))
        weights = (inside[spells.subject] & usable[line.stays[edge]]).astype(float)
        self.sets = RiskSets(by_row, weights, grouped=isinstance(fit, SemiMarkovFit) or getattr(fit, "move_once", True))
        self.stays, self.events = line.stays[edge][self.sets.rows], float(self.sets.events.sum())
        self.params = None
        if self.events:
            design, x = cohort.design(fit.formulas[edge])
            rows = x.take(spells.subject[self.sets.rows], axis=1)
            self.standard = standardise(rows, self.sets.weights, design.blocks, jointly=True)[1]
            self.likelihood, width = PartialLikelihood(self.sets, self.standard), len(self.standard) - 1
            self.likelihood.competing = _competing(fit, cohort, edge, spells.subject[self.sets.rows], self.sets)
            optimum = maximise(self.likelihood.derivatives, np.zeros(width), np.eye(width), _STRENGTH)
            self.params = optimum[0] if optimum else None

    def test_added(self, added: np.ndarray) -> tuple[float, int]:
        """Of further columns (column, row)."""
        if self.params is None:
            return 0.0, 0
        extra = standardise(added.astype(float), self.sets.weights, (), jointly=True)[1][1:]
        if not len(extra):
            return 0.0, 0
        wider = PartialLikelihood(self.sets, np.vstack([self.standard, extra]))
        wider.competing = self.likelihood.competing
        return _score_test(*wider.derivatives(np.append(self.params, np.zeros(len(extra))))[1:], len(self.params))

    def test_trend(self, params: np.ndarray) -> tuple[float, int]:
        """Grambsch and Therneau's (1994) test: add each column times the rank of the event time."""
        likelihood, events = self.likelihood, self.sets.events
        at, trend = likelihood.moments(params), (np.cumsum(events) - events / 2) / events.sum()
        plain, mixed, squared = (likelihood.curvature(at, trend**power) for power in range(3))
        score = np.append(likelihood.score(at), likelihood.score(at, trend))
        return _score_test(score, np.block([[plain, mixed], [mixed, squared]]), len(params))


def _competing(fit: EdgeFit, cohort: Cohort, edge: int, subject: np.ndarray, sets: RiskSets) -> np.ndarray:
    """The fitted rate of the state's other edges, for each leaver at a grouped time. `subject` is by row."""
    who, tick = subject[sets.leavers], sets.ticks[sets.final[sets.leavers]]
    others = set(cohort.graph.edges_from(cohort.graph.edges[edge][0])) - {edge}
    rates = (rates_at(fit.hazards[other], cohort.design(fit.formulas[other])[1], who, tick) for other in sorted(others))
    return sum(rates, np.zeros(len(who)))


def _tests(fit: EdgeFit, cohort: Cohort, edge: int) -> Iterator[tuple[str, float, float, int]]:
    """Each check's name, events, statistic and degrees of freedom. A check uses the stays whose past is known."""
    whole = _Refit(fit, cohort, edge, np.ones(len(cohort.observed.subject), bool))

    def where_known(values: np.ndarray) -> tuple[_Refit, np.ndarray]:
        refit = _Refit(fit, cohort, edge, ~np.isnan(values)) if np.isnan(values[whole.stays]).any() else whole
        return refit, values[refit.stays]

    # Within a risk set, the order of entry times is the order of sojourns. Ranks resist a few long stays.
    refit, entry = where_known(entry_times(cohort))
    ranks = pd.Series(entry).round(9).rank().to_numpy()
    yield "entry_time" if isinstance(fit, SemiMarkovFit) else "sojourn", refit.events, *refit.test_added(ranks[None])
    refit, previous = where_known(_previous_states(cohort))
    yield "previous_state", refit.events, *refit.test_added(previous == np.unique(previous)[:, None])
    if whole.params is not None and len(whole.params):
        yield "proportional_hazards", whole.events, *whole.test_trend(whole.params)


def _previous_states(cohort: Cohort) -> np.ndarray:
    """By stay. A first stay has the past -1, "nothing yet", only if it is known to begin where all first stays do.

    Otherwise it is a prevalent case, whose previous state is unknown.
    """
    paths, people = cohort.observed, cohort.people
    at_landmark = people["previous_state"].values - 1
    first = at_landmark < 0
    prevalent = first & (np.isnan(people["sojourn"].values) | (len(np.unique(cohort.origin[first])) > 1))
    at_landmark = np.where(prevalent, np.nan, at_landmark)
    previous = np.where(run_starts(paths.subject), at_landmark[paths.subject], np.roll(paths.source, 1))
    return previous[entering_stay(paths.subject, paths.source)]


def _score_test(score: np.ndarray, information: np.ndarray, fitted: int) -> tuple[float, int]:
    """For the parameters after the first `fitted`, allowing for those having been estimated."""
    adjust = information[fitted:, :fitted] @ np.linalg.pinv(information[:fitted, :fitted], hermitian=True)
    variances, axes = np.linalg.eigh(information[fitted:, fitted:] - adjust @ information[:fitted, fitted:])
    real = variances > 1e-8 * max(np.trace(information), 1)
    rotated = axes.T @ (score[fitted:] - adjust @ score[:fitted])
    return float((rotated[real] ** 2 / variances[real]).sum()), int(real.sum())
