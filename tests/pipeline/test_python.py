"""Studies as mappings and data frames, fitted in memory or run."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import landmarkflow
from landmarkflow import UserError
from tests.helpers import STATES, published, run, tables

FRAMES = tables(400, dropout={})
FRAMES["baseline.csv"]["arm"] = pd.Categorical(np.resize(["usual", "new"], 400), ["usual", "new"])
STUDY = {"time_unit": "years", "states": STATES, "landmarks": np.array([0, 1]), "horizons": range(1, 4, 2)}
STUDY |= {"predictors": "x + z + arm", "bootstrap": {"replicates": 0}}
STUDY["data"] = {
    "histories": {"path": FRAMES["events.csv"], "layout": "events"},
    "covariates": {"path": FRAMES["baseline.csv"]},
}
PEOPLE = FRAMES["baseline.csv"].head(5).assign(landmark=1, state="Ill")


@pytest.fixture(scope="module")
def fitted():
    return landmarkflow.fit(STUDY)


def test_fit_gives_the_models_of_a_run_and_writes_nothing(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = landmarkflow.fit(STUDY).predict(PEOPLE)
    assert not list(tmp_path.iterdir())
    results = landmarkflow.run(STUDY)
    assert results.folder == tmp_path / "results" / "study"
    assert set(results["effects"].query("term == 'arm[new]'")["against"]) == {"usual"}
    fitted.save("mine/model.npz")
    for model in (results, "mine/model.npz"):
        pd.testing.assert_frame_equal(landmarkflow.predict(model, PEOPLE), expected, atol=1e-12, rtol=0)
    assert set(expected["model"]) == {"direct", "transition", "flexible", "blend", "reference"}


@pytest.mark.slow
def test_a_mapping_with_paths_gives_the_tables_of_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = {"m": {"method": "cox"}}
    expected = run(tmp_path, FRAMES, models=models)
    data = {"histories": {"path": tmp_path / "events.csv", "layout": "events"}, "covariates": {"path": "baseline.csv"}}
    study = STUDY | {"data": data, "landmarks": 1, "predictors": ["x", "z"], "models": models}
    assert published(landmarkflow.run(study, "mapped")) == published(expected)
    from_file = landmarkflow.fit("study.yaml").predict(PEOPLE)
    pd.testing.assert_frame_equal(from_file, landmarkflow.predict(expected, PEOPLE))


def test_mistakes_name_the_key_or_the_frame():
    with pytest.raises(UserError, match=r"horizon: unknown key. Did you mean 'horizons'"):
        landmarkflow.fit(STUDY | {"horizon": 1})
    broken = STUDY["data"] | {"covariates": {"path": FRAMES["baseline.csv"].drop(columns="id")}}
    with pytest.raises(UserError, match=r"the data frame at data.covariates: there is no column 'id'"):
        landmarkflow.fit(STUDY | {"data": broken})


def test_a_cell_is_a_statsmodels_result(fitted):
    ours = fitted.statsmodels(0, "Well", 3)
    state = FRAMES["events.csv"].query("time <= 3").groupby("id")["state"].last().map(list(STATES).index)
    columns = FRAMES["baseline.csv"].set_index("id").assign(arm=lambda rows: rows["arm"].cat.codes)
    theirs = sm.MNLogit(state, sm.add_constant(columns)).fit(disp=0, cov_type="HC0")
    for name in ("params", "bse", "llf", "llnull"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
    assert all(word in str(ours.summary()) for word in ("arm[new]", "Ill", "Dead", "HC0"))
    with pytest.raises(UserError, match="'Dead' is not an origin"):
        fitted.statsmodels(0, "Dead", 3)


def test_unshrunk_direct_fits_go_through_statsmodels(monkeypatch):
    calls, theirs = [], sm.MNLogit.fit
    monkeypatch.setattr(sm.MNLogit, "fit", lambda *given, **named: calls.append(1) or theirs(*given, **named))
    landmarkflow.fit(STUDY | {"landmarks": 0, "models": {"m": {"method": "multinomial", "penalty": "none"}}})
    assert len(calls) == 2
