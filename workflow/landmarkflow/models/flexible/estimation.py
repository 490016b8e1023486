"""Fitting all edges together: straight lines first, then whatever else the data support."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, combinations, compress

import numpy as np

from landmarkflow.models.flexible.bases import Axis
from landmarkflow.models.flexible.evidence import Judgement, Kind, Quadratic, log_bayes_factors, weigh
from landmarkflow.models.flexible.exposure import FollowUp
from landmarkflow.models.flexible.likelihood import EdgeData, Likelihood
from landmarkflow.models.flexible.options import Switches
from landmarkflow.models.flexible.parts import (
    TIME,
    Catalogue,
    Evaluated,
    Part,
    baseline_parts,
    landmark_parts,
    mass_parts,
    sojourn_parts,
)
from landmarkflow.study.limits import SMALLEST_GROUP

_SELDOM = (0.005, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6)
KINDS = {
    "line": Kind((0.03, 0.07, 0.15, 0.3, 0.5, 0.75, 0.9, 1, 1, 1), 0.22),
    "rank line": Kind((0.3, 0.7), 0.25),
    "curve": Kind(_SELDOM, 0.25),
    "rough curve": Kind((0.2, 0.5, 0.8), 0.2),
    "time": Kind(_SELDOM, 0.2),
    "lag": Kind((0.2, 0.6), 0.1),
    "projection": Kind((0.5,), 0.2),
    "slope": Kind((0.2,), 0.15),
    "last value": Kind((0.3,), 0.2),
    "lead-in": Kind((0.2,), 1.5),
    "lead-in effect": Kind((0.005, 0.02, 0.1), 1.0),
    "trend": Kind((0.9,), 0.3),
    "baseline": Kind((0.3, 0.7), 0.2),
    "rough baseline": Kind((0.1, 0.5), 0.25),
    "landmark": Kind((0.5,), 0.1),
    "sojourn": Kind((0.05, 0.15, 0.5), 0.4),
    "unknown sojourn": Kind((0.2,), 0.2),
}
_START = {
    "lead-in": 4.0,
    "level": 25.0,
    "mass": 25.0,
    "line": 0.05,
    "trend": 0.25,
    "baseline": 0.1,
    "rough baseline": 0.05,
}  # variances
_NEW = 0.003  # the variance that any other part starts with
_ALWAYS = ("level", "mass", "line", "trend", "baseline", "projection", "landmark")  # kept, however small
_LEAST_PROBABILITY = 0.1  # of a part that is kept
# More for an interaction, which is the best of many; and for the sojourn, which new people must then give.
_NEEDED = {"product": 0.5, "surface": 0.5, "sojourn": 0.8, "unknown sojourn": 0.8}
_MOST_SHAPED = 60  # terms, with the largest lines, that may have more than a line
_MOST_PAIRS = 6  # that are tried in one round
_SETTLED = 1e-3  # the gain in log likelihood that another step would bring


@dataclass(eq=False)
class EdgeEstimate:
    data: EdgeData
    variances: dict[Part, float] = field(default_factory=dict)  # of the parts that are in
    coefficients: dict[Part, np.ndarray] = field(default_factory=dict)
    probability: dict[Part, float] = field(default_factory=dict)  # of every part that was tried
    generous: dict[Part, float] = field(default_factory=dict)  # variances that shrink less, for intervals
    evidence: dict[Part, np.ndarray] = field(default_factory=dict)
    information: np.ndarray | None = None  # of the parts that are in, if it is at hand

    def add(self, parts: Iterable[Part]) -> None:
        for part in (part for part in parts if len(part) and part not in self.variances):
            self.variances[part], self.coefficients[part] = _START.get(part.kind, _NEW), np.zeros(len(part))

    @property
    def vector(self) -> np.ndarray:
        return np.concatenate([self.coefficients[part] for part in self.variances])

    @property
    def precisions(self) -> np.ndarray:
        return np.concatenate([np.full(len(part), 1 / variance) for part, variance in self.variances.items()])

    def maximise(self, settled: float = _SETTLED) -> tuple[Likelihood, np.ndarray]:
        """By Newton's method, reusing the curvature while that works. Also gives the cells' expected moves."""
        likelihood, vector, precisions = Likelihood(self.data, list(self.variances)), self.vector, self.precisions
        (value, expected), gain = likelihood.evaluate(vector), np.inf
        information, self.information = self.information, None
        for _ in range(40):
            if information is None:
                information = likelihood.information(expected)
            gradient = likelihood.score(expected)[:, 0] - precisions * vector
            step = np.linalg.solve(information + np.diag(precisions), gradient)
            earlier, gain = gain, float(step @ gradient) / 2
            if gain < settled:
                break
            if gain > 200 or gain > earlier / 5:
                information = None
            for _ in range(30):
                trial = likelihood.evaluate(vector + step)
                if trial[0] - precisions @ np.square(vector + step) / 2 >= value - precisions @ np.square(vector) / 2:
                    vector, (value, expected) = vector + step, trial
                    break
                step, information = step / 2, None
        self.coefficients = {
            part: vector[place] for part, place in zip(likelihood.parts, likelihood.slices, strict=True)
        }
        return likelihood, expected

    def keep(self, quadratic: Quadratic, judged: Judgement, strictness: float) -> Quadratic:
        """Drops the parts with less than that share of the probability that they need."""
        parts = list(self.variances)
        self.probability |= dict(zip(parts, judged.probability.tolist(), strict=True))
        self.evidence |= dict(zip(parts, judged.evidence, strict=True))
        self.generous = dict(zip(parts, np.maximum(judged.variance, quadratic.variances).tolist(), strict=True))
        needed = [_NEEDED.get(part.kind, _LEAST_PROBABILITY) * strictness for part in parts]
        kept = (judged.probability >= needed) | np.isin(quadratic.kinds, _ALWAYS)
        quadratic = quadratic.only(kept)
        self.variances = dict(zip(compress(parts, kept), quadratic.variances.tolist(), strict=True))
        self.information = quadratic.information
        return quadratic

    def quadratic(self, expected: np.ndarray) -> Quadratic:
        likelihood = Likelihood(self.data, list(self.variances))
        information = likelihood.information(expected)
        pull = likelihood.score(expected)[:, 0] + information @ self.vector
        kinds, sizes = [part.kind for part in self.variances], np.array([len(part) for part in self.variances])
        return Quadratic(kinds, sizes, information, pull, np.array(list(self.variances.values())))


class Estimation:
    """`edges` has those with any move."""

    def __init__(self, follow_up: FollowUp, catalogue: Catalogue, switches: Switches, design_effect: float) -> None:
        self.follow_up, self.catalogue, self.switches = follow_up, catalogue, switches
        dataset, timing = follow_up.sample.dataset, follow_up.timing
        self.time = Axis.even(TIME, timing.middles, timing.places(dataset.histories.stop[follow_up.moves]))
        self.edges: dict[int, EdgeEstimate] = {}
        graph, enterable = dataset.graph, {destination for _, destination in dataset.graph.edges}
        self.exposures = {
            state: follow_up.exposure(state, switches.sojourn and state in enterable) for state in graph.transient
        }
        for state, exposure in self.exposures.items():
            evaluated = Evaluated(exposure.x), Evaluated(exposure.moments)
            for edge in graph.edges_from(state):
                if np.isfinite((data := EdgeData(exposure, graph.edges[edge][1], *evaluated, design_effect)).log_rate):
                    self.edges[edge] = EdgeEstimate(data)
        pairs = max(len(catalogue.lines) * (len(catalogue.lines) - 1) / 2, 1)
        self.kinds = KINDS | {
            "product": Kind((min(0.1, 0.5 / pairs),), 0.2),
            "surface": Kind((min(0.05, 0.5 / pairs),), 0.3),
        }
        if not switches.selection:
            self.kinds["line"] = replace(KINDS["line"], shares=(1,))

    def run(self) -> None:
        timing = self.follow_up.timing
        plain = [*baseline_parts(self.time), *mass_parts(timing.cuts, timing.masses), *self.catalogue.straight()]
        if self.follow_up.stacked:
            plain += [*landmark_parts([*self.follow_up.landmarks], self.follow_up.window), *self.catalogue.histories()]
        if self.follow_up.lead_in_ends is not None:
            plain += self.catalogue.lead_in(self.follow_up.lead_in_ends, self.follow_up.timing.tolerance)
        shaped = [edge for edge in self.edges.values() if len(np.unique(edge.data.exposure.subject)) >= SMALLEST_GROUP]
        for edge in self.edges.values():
            edge.add(plain if edge in shaped else plain[:1])
        expected = self._maximise(0.5)
        for later in (False, True):
            for edge, moves in zip(self.edges.values(), expected, strict=True):
                if edge in shaped:
                    edge.add(self._refinements(edge) if later else list(self._shapes(edge)))
                    edge.add(self._interactions(edge, moves))
            self._weigh(expected)
            expected = self._maximise(_SETTLED if later else 0.1)

    def _maximise(self, settled: float) -> list[np.ndarray]:
        fitted = [edge.maximise(settled) for edge in self.edges.values()]
        for _ in range(3 if any(len(exposure.vague) for exposure in self.exposures.values()) else 0):
            self._place_moves([likelihood for likelihood, _ in fitted])
            fitted = [edge.maximise(settled) for edge in self.edges.values()]
        return [expected for _, expected in fitted]

    def _place_moves(self, likelihoods: Sequence[Likelihood]) -> None:
        """Someone who left within a piece at total rate r was there for the share 1/r - 1/(exp(r) - 1) of it."""
        for exposure in self.exposures.values():
            rivals = [
                (edge, fit)
                for edge, fit in zip(self.edges.values(), likelihoods, strict=True)
                if edge.data.exposure is exposure
            ]
            rates = sum(
                np.exp(fit.log_ratios(edge.vector)[exposure.vague] + edge.data.log_rate) for edge, fit in rivals
            )
            time = exposure.time.copy()
            whole = np.clip(2 * time[exposure.vague] * rates, 1e-4, 50)
            time[exposure.vague] *= 2 * (1 / whole - 1 / np.expm1(whole))
            for edge, _ in rivals:
                edge.data.set_time(time)

    def _weigh(self, expected: Sequence[np.ndarray]) -> None:
        """Hopeless parts go early, which makes the further sweeps quick."""
        edges = list(self.edges.values())
        quadratics = [edge.quadratic(moves) for edge, moves in zip(edges, expected, strict=True)]
        for sweeps, strictness in ((2, 0.3), (3, 1.0)) if edges else ():
            dropped = [
                (part.kind, row) for edge in edges for part, row in edge.evidence.items() if part not in edge.variances
            ]
            judgements = weigh(quadratics, self.kinds, dropped, sweeps)
            quadratics = [
                edge.keep(quadratic, judged, strictness)
                for edge, quadratic, judged in zip(edges, quadratics, judgements, strict=True)
            ]

    def _shapes(self, edge: EdgeEstimate) -> Iterator[Part]:
        catalogue, exposure = self.catalogue, edge.data.exposure
        terms = self._strongest(edge)
        yield from catalogue.curves(terms)
        if self.switches.time_effects:
            yield from catalogue.changes(terms, self.time.smooth(3, 2.0))
            changing = [term for term in terms if self.follow_up.changing[list(catalogue.lines[term].rows)].any()]
            yield from catalogue.fading(changing, self.follow_up.window)
        if exposure.sojourn_cuts is not None:
            yield from sojourn_parts(len(exposure.sojourn_cuts) + 1, bool(exposure.moments[-1].any()))

    @staticmethod
    def _strongest(edge: EdgeEstimate) -> list[int]:
        sizes = {
            part.terms[0]: np.linalg.norm(edge.coefficients[part]) for part in edge.variances if part.kind == "line"
        }
        return sorted(sorted(sizes, key=lambda term: -sizes[term])[:_MOST_SHAPED])

    def _refinements(self, edge: EdgeEstimate) -> list[Part]:
        bent = (part for part in edge.variances if part.kind == "curve" and edge.probability[part] > 0.3)
        return [self.catalogue.rough_curve(part.terms[0]) for part in bent]

    def _interactions(self, edge: EdgeEstimate, expected: np.ndarray) -> Iterator[Part]:
        """The pairs whose coarse surface has a high Bayes factor, judged from the residuals alone."""
        data, terms = edge.data, self._strongest(edge)
        if not self.switches.interactions or len(terms) < 2:
            return
        blocks = [
            data.of_stay[self.catalogue.surfaces[term]][: 3 if term in self.catalogue.axes else 10] for term in terms
        ]
        z, starts = np.vstack(blocks), [0, *accumulate(map(len, blocks))][:-1]
        residuals, information = (
            np.bincount(data.exposure.stay, cells, z.shape[1]) for cells in (data.events - expected, expected)
        )
        pulls, precisions = (z * residuals) @ z.T, (np.square(z) * information) @ np.square(z).T
        factors = log_bayes_factors(precisions.reshape(-1, 1), pulls.reshape(-1, 1), np.array([0.1**2, 0.3**2]))
        by_pair = np.add.reduceat(np.add.reduceat(factors.reshape(len(z), len(z), -1), starts, 0), starts, 1).max(-1)
        present = {part.terms for part in edge.variances}
        pairs = [(by_pair[a, b], terms[a], terms[b]) for a, b in combinations(range(len(terms)), 2)]
        for evidence, a, b in sorted((pair for pair in pairs if pair[1:] not in present), reverse=True)[:_MOST_PAIRS]:
            if evidence > np.log(len(pairs)) / 2 + 0.5:
                yield from self.catalogue.interaction(a, b)
