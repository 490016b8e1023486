from dataclasses import replace

import numpy as np

from landmarkflow.data.dataset import ingest
from landmarkflow.data.sample import Sample
from landmarkflow.evaluation.folds import assign_folds
from landmarkflow.study.settings import Validation
from landmarkflow.study.sources import Data
from tests.helpers import GRAPH, cohort_from, dataset, events, tables

DATA = dataset(tables(300))
WHOLE = Sample.whole(DATA, {landmark: cohort_from(DATA, landmark, 3) for landmark in (0, 2)})


def test_a_replicate_counts_a_subject_alike_at_every_landmark():
    sample = WHOLE.replicate(1, 0)
    early, late = (dict(zip(part.cohort.people.ids, part.weights, strict=True)) for part in map(sample.at, (0, 2)))
    assert late.items() < early.items()
    assert sample.counts.sum() == 300
    assert 90 < np.count_nonzero(sample.counts == 0) < 130


def test_a_cluster_stays_together_in_folds_and_replicates():
    families = replace(DATA, cluster=np.arange(300) // 3)
    for values in (
        replace(WHOLE, dataset=families).replicate(1, 0).counts,
        assign_folds(families, Validation(), 1).fold,
    ):
        assert not np.ptp(values.reshape(100, 3), axis=1).any()
        assert np.ptp(values)


def test_knots_are_learned_from_the_sample_alone():
    x = DATA.covariates["x"].column.values
    design, _ = WHOLE.only(x < 0).at(0).design("ns(x, 2)")
    np.testing.assert_allclose(design.knots["ns(x, 2)"], np.quantile(x[x < 0], [0, 0.5, 1]))


def test_stacked_landmarks_count_each_subject_once():
    sample, total = WHOLE.replicate(1, 0), np.zeros(300)
    for part in sample.stacked():
        total[part.cohort.subject] += part.weights
    np.testing.assert_allclose(total, sample.counts)


def test_stays_from_time_0():
    frame = events(a="Well 0, Well 1, Ill 2", b="Well 0, Dead 1", c="Well 0, Ill 3, Ill 4")
    visits = Data.model_validate({"histories": {"path": "v", "layout": "visits", "end": 5}})
    sample = Sample(ingest(visits, GRAPH, "years", {"v": frame}), np.array([2, 0, 1]), {})
    np.testing.assert_equal(sample.stays(), [[0, 1, 3, 4], [2, 2, 1, 1]])
