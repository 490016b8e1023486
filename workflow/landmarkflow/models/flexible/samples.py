"""The sample as the flexible model takes it: with the time before the first landmark, and thinned if it is huge."""

from dataclasses import replace

import numpy as np

from landmarkflow.data.cohort import Cohort, build_cohort, with_updates
from landmarkflow.data.histories import edge_table
from landmarkflow.data.sample import Sample
from landmarkflow.data.selection import select
from landmarkflow.errors import UserError

_ENOUGH_MOVES = 10_000  # on one edge; further subjects are sampled


def with_lead_in(sample: Sample, formula: str, condition: str) -> Sample:
    """Adds the cohort at time 0, if that is within a window of the first landmark and the predictors are known then."""
    first = next(iter(sample.cohorts.values()))

    def at_outset() -> Cohort | None:
        try:
            chosen = select(sample.dataset, 0.0, [formula], [condition])
        except UserError:  # such as a log(0) in someone who reaches no landmark
            return None
        cohort = build_cohort(sample.dataset, 0.0, first.window, chosen.stays, first.people.baselines, chosen.variables)
        return with_updates(cohort, sample.dataset, first.censoring_formula) if len(cohort) else None

    cohort = first.remember(("lead-in", formula, condition), at_outset) if 0 < first.landmark <= first.window else None
    return replace(sample, cohorts={0.0: cohort, **sample.cohorts}) if cohort else sample


def thinned(sample: Sample) -> tuple[Sample, np.ndarray]:
    """In a very large study, all who make a rare move and a weighted share of the others. Also gives those weights."""
    dataset, histories = sample.dataset, sample.dataset.histories
    if np.count_nonzero(sample.counts) <= _ENOUGH_MOVES:
        return sample, np.ones(len(sample.counts))
    kind = edge_table(dataset.graph)[histories.source, histories.destination] + 1
    shares = np.minimum(_ENOUGH_MOVES / (np.bincount(kind, sample.counts[histories.subject] > 0) + 1), 1)
    chance = np.full(len(sample.counts), shares.min())
    np.maximum.at(chance, histories.subject, shares[kind])
    drawn = (dataset.keys >> np.uint64(40)) < chance * 2**24
    return sample.only(drawn / chance), 1 / chance
