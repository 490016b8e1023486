"""One sample's panel model: its scaling, its start and its priors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from landmarkflow.data.histories import edge_table
from landmarkflow.data.sample import Sample
from landmarkflow.models.clusters import clustering, totals
from landmarkflow.models.imputation import completed_pairs
from landmarkflow.models.panel.climbing import Summit, climb
from landmarkflow.models.panel.fit import Intensity
from landmarkflow.models.panel.likelihood import Likelihood
from landmarkflow.models.ridge import UNSHRUNK, Penalty, Regression, unpenalised
from landmarkflow.models.scaling import public_centre, standardise
from landmarkflow.study.limits import SMALLEST_GROUP

_LEVEL_PRECISION = 0.25  # of a log rate about the crude one, and of its step at a cut: a standard deviation of 2
_VANISHING = 1e-6  # the precision without a penalty, which only keeps a rate of 0 within reach
_FAR = 10.0
_IDENTIFIED_WITHIN = 1.25  # the standard error of a log rate, or of a standardised slope


class Estimation:
    """An edge's parameters are its log rate less the crude one, its step at each cut, and its standardised slopes."""

    def __init__(
        self, sample: Sample, formulas: Sequence[str], population: str, cuts: tuple[float, ...], penalty: Penalty
    ) -> None:
        assert sample.dataset.visits
        self.graph, self.exact = sample.dataset.graph, sample.dataset.visits.exact
        self.formulas, self.periods, self.penalty = formulas, len(cuts) + 1, penalty
        self.cuts = cuts
        self.pairs, self.counts = sample.visit_pairs(tuple(dict.fromkeys(formulas)), population, cuts)
        weights = self.counts[self.pairs.pair]
        self._design_effect = clustering(sample.at(min(sample.cohorts), population), formulas[0]).design_effect
        self._cluster = sample.cluster[self.pairs.subject] if sample.dataset.clustered else None
        self.designs, self._scalings, self._centres, columns = {}, {}, {}, {}
        variables = sorted({name for design in self.pairs.designs.values() for name in design.variables})
        people = completed_pairs(sample, self.pairs, variables, self.graph)
        for formula, design in self.pairs.designs.items():
            self.designs[formula] = design.relearned(self.pairs.people, weights, weights)
            x = self.designs[formula].matrix(people)
            if len(np.unique(self.pairs.subject[self.counts > 0])) < SMALLEST_GROUP:  # slopes would describe them
                x = 0 * x
            scaling, standard = standardise(x, weights, design.blocks, jointly=unpenalised(penalty))
            self._scalings[formula] = scaling
            self._centres[formula] = public_centre(scaling.centre, self._by_subject(x), self._present(weights))
            steps = self.pairs.period >= np.arange(self.periods)[:, None]
            columns[formula] = np.vstack([steps, standard[1:]])
        self._x = [columns[formula] for formula in formulas]
        self._log_rates = _crude_log_rates(sample, self.pairs.length.mean() if len(weights) else 1.0)
        self._slopes = np.concatenate([np.arange(len(x)) >= self.periods for x in self._x])
        self._precision = np.where(self._slopes | unpenalised(penalty), _VANISHING, _LEVEL_PRECISION)
        self._likelihood = self._weighted(self.counts)

    def _by_subject(self, x: np.ndarray) -> np.ndarray:
        """Whether each subject ever has each column."""
        subject = self.pairs.subject[self.pairs.pair]
        return np.array([np.bincount(subject, row != 0) for row in x]).reshape(len(x), subject.max(initial=-1) + 1)

    def _present(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.pairs.subject[self.pairs.pair], weights) > 0

    def _weighted(self, counts: np.ndarray) -> Likelihood:
        return Likelihood(self.graph, self.exact, self.pairs, counts, self._x, self._log_rates)

    def maximise(self) -> Summit:
        start = np.zeros(len(self._slopes))
        if not unpenalised(self.penalty):
            strength = None if self.penalty == "auto" else float(self.penalty)
            return climb(
                self._likelihood, start, self._precision, self._slopes, strength, 1e-4, None, self._design_effect
            )
        # Weak priors first: without them an early step may send a rate where the likelihood is flat.
        weak = np.full(len(start), _LEVEL_PRECISION)
        near = climb(self._likelihood, start, weak, self._slopes, 0.0, 1e-2)
        if self.penalty == UNSHRUNK:
            self._hold(np.diagonal(self._rough_covariance(near.params, weak)) > _IDENTIFIED_WITHIN**2)
        summit = climb(self._likelihood, near.params, self._precision, self._slopes, 0.0, 1e-8)
        for far in () if summit.converged else (_FAR, -1):  # there is no finite fit: hold what runs away, or else all
            self._hold(np.abs(summit.params) > far)
            if (summit := climb(self._likelihood, near.params, self._precision, self._slopes, 0.0, 1e-8)).converged:
                break
        return summit

    def _hold(self, loose: np.ndarray) -> None:
        """Weak priors on every edge that has one of these parameters."""
        for block in self._likelihood.blocks:
            if loose[block].any():
                self._precision[block] = _LEVEL_PRECISION

    def replicate(self, whole: Summit, subject_counts: np.ndarray) -> Summit:
        likelihood = self._weighted(subject_counts[self.pairs.subject])
        return climb(likelihood, whole.params, self._precision, self._slopes, whole.strength, 0.05, whole.curvature)

    def with_errors(self, summit: Summit) -> tuple[Summit, tuple[Intensity, ...], np.ndarray]:
        """From the observed information. Also gives the covariance of the levels.

        If `UNSHRUNK`, an edge without a finite estimate is fitted again with weak priors.
        """
        covariance = self._covariance(summit.params)
        if self.penalty == UNSHRUNK and (loose := np.diagonal(covariance) > 25).any():
            self._hold(loose)
            summit = climb(self._likelihood, 0 * summit.params, self._precision, self._slopes, 0.0, 1e-8)
            covariance = self._covariance(summit.params)
        if self._cluster is not None and self.counts.any():
            pairs, scores = self._likelihood.pair_scores(summit.params)
            sums = totals(scores, self._cluster[pairs])
            covariance = covariance @ (sums @ sums.T + np.diag(self._precision)) @ covariance
        edges, to_levels = [], np.zeros((len(self._x), self.periods, len(covariance)))
        for index, edge in enumerate(self.intensities([summit], covariance)):
            block, scaling = self._likelihood.blocks[index], self._scalings[edge.formula]
            of_slopes = covariance[block, block][self.periods :, self.periods :]
            of_slopes = (scaling.rotation @ of_slopes @ scaling.rotation.T)[None]
            weakly = bool(self._precision[block.start] > _VANISHING)
            regression = replace(edge.regression, covariance=of_slopes, reduced=weakly, aliased=scaling.aliased)
            edges.append(replace(edge, regression=regression))
            to_levels[index, :, block.start : block.start + self.periods] = np.tri(self.periods)
        return summit, tuple(edges), np.einsum("epa,ab,fqb->epfq", to_levels, covariance, to_levels, optimize=True)

    def _rough_covariance(self, params: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return np.linalg.inv(self._likelihood.at(params, with_outer=True).outer + np.diag(precision))

    def _covariance(self, params: np.ndarray) -> np.ndarray:
        curvatures, axes = np.linalg.eigh(self._likelihood.information(params) + np.diag(self._precision))
        return axes / np.maximum(curvatures, _VANISHING) @ axes.T

    def intensities(self, summits: Sequence[Summit], covariance: np.ndarray | None = None) -> tuple[Intensity, ...]:
        """With a replicate for each summit."""
        first = summits[0]
        if covariance is None:
            covariance = self._rough_covariance(first.params, self._precision + first.strength * self._slopes)
        params = np.array([summit.params for summit in summits]).T
        edges = []
        for index, (formula, block) in enumerate(zip(self.formulas, self._likelihood.blocks, strict=True)):
            scaling, centre = self._scalings[formula], self._centres[formula]
            slopes = scaling.rotation @ params[block][self.periods :]
            regression = Regression(centre, (centre - scaling.centre) @ slopes, slopes, scaling.kept, first.strength)
            levels = self._log_rates[index] + np.cumsum(params[block][: self.periods], axis=0)
            of_steps, to_levels = covariance[block, block][: self.periods, : self.periods], np.tri(self.periods)
            identified = (to_levels @ of_steps @ to_levels.T).diagonal() < _IDENTIFIED_WITHIN**2
            edges.append(Intensity(formula, regression, levels, float(first.moves[index]), identified))
        return tuple(edges)


def _crude_log_rates(sample: Sample, gap: float) -> np.ndarray:
    """Moves over time at risk, with each change dated at its visit. A state seldom seen gets about one gap's stay."""
    graph, histories, (rows, counts) = sample.dataset.graph, sample.dataset.histories, sample.stays()
    edge = edge_table(graph)[histories.source[rows], histories.destination[rows]]
    moves = np.bincount(edge + 1, counts, len(graph.edges) + 1)[1:] + 0.5
    time = np.bincount(histories.source[rows], counts * (histories.stop - histories.start)[rows], len(graph.states))
    return np.log(moves / np.maximum(time[[source for source, _ in graph.edges]], moves * gap / 2))
