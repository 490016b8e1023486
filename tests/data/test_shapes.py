"""Tables as trials and registries keep them. Each gives its right value, or a refusal with the cause."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest

import landmarkflow
from landmarkflow import UserError
from landmarkflow.data.dataset import ingest
from landmarkflow.data.selection import people_at, select
from landmarkflow.errors import suggestion
from landmarkflow.evaluation.assumptions import check_assumptions
from landmarkflow.evaluation.outcomes import observe
from landmarkflow.models.hazards import entry_times, reset_timeline
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Data
from landmarkflow.study.targets.occupation import OCCUPATION
from tests.data.test_layouts import stays
from tests.helpers import GRAPH, MORTAL_GRAPH, ROOT, censoring_of, cohort_from, dataset, fit, predict, tables

ONWARD = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": ["Dead"], "Dead": []})
COMPETING = StateGraph.declare({"Well": ["Ill", "Dead"], "Ill": [], "Dead": []})


def table(text):
    """Rows are separated by slashes."""
    return pd.read_csv(StringIO(text.replace(" / ", "\n")), dtype="str", keep_default_na=False)


def read(text, layout, graph=ONWARD, labs=None, covariates=(), data=(), **keys):
    frames = {"h": table(text) if isinstance(text, str) else text, "labs": labs and table(labs)}
    declared = {"histories": {"path": "h", "layout": layout, **keys}, "covariates": covariates or [], **dict(data)}
    return ingest(Data.model_validate(declared), graph, "days", frames)


def short(data):
    return [f"{who} {a} {start:g}-{stop:g} {b}".strip() for who, start, stop, _, a, b in stays(data)]


def noted(data, words):
    return [int(note.rpartition(": ")[2].rstrip(".")) for note in data.notes if words in note]


def occupation(data, method="aalen_johansen", horizon=2.0, landmark=0.0, **options):
    cohort = cohort_from(data, landmark, horizon)
    return predict(fit(cohort, method, (horizon,), **options), cohort, horizons=(horizon,))[0].mean(-1)


ADTTE = (
    "id,PARAMCD,AVAL,CNSR,arm,why / a,TTP,2,0,x,scan / a,OS,5,0,x,death / a,DOR,NE,1,x, / b,OS,7,1,y, / b,TTP,7,2,y,"
)
CDISC = {"initial": "Well", "endpoint": "PARAMCD", "time": "AVAL", "status": "CNSR", "event": 0}
CDISC["codes"] = {"TTP": "Ill", "OS": "Dead"}


def test_endpoints_with_their_covariates():
    data = read(ADTTE, "endpoints", **CDISC)
    assert short(data) == ["a Well 0-2 Ill", "a Ill 2-5 Dead", "b Well 0-7"]
    assert noted(data, "(DOR)") == [1]
    assert data.covariates["arm"].column.values.tolist() == [0, 1]
    assert {"why", "aval", "cnsr", "paramcd"} <= set(data.unusable)


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (ADTTE.replace("7,2", "7,1"), {"event": []}, "1 may mean that nothing happened"),
        ("id,PARAMCD,AVAL,CNSR / a,TTP,2,0", {}, "never holds 'OS'"),
        (ADTTE + " / c,DOR,1,1,x,", {}, "subject c has none of the endpoints"),
        (ADTTE, {"codes": {"TTP": "Ill"}}, "no endpoint is declared for Dead"),
        (ADTTE, {"codes": {"TTP": "Ill", "OS": "Dead", "DORR": "Ill"}}, "never holds 'DORR'"),
        (ADTTE.replace("b,TTP", "b,DOR"), {}, "no row for the endpoint TTP for subject b"),
        (ADTTE.replace("a,DOR,NE", "a,OS,1"), {}, "several rows for the endpoint OS for subject a"),
        (ADTTE.replace("b,TTP,7", "b,TTP,"), {}, "needs a time"),
        (ADTTE.replace("b,TTP,7", "b,TTP,3"), {}, "after Ill was last checked, which is 44.4%"),
    ],
)
def test_faults_of_endpoints(text, changes, message):
    with pytest.raises(UserError, match=message):
        read(text, "endpoints", **CDISC | changes)


def test_a_composite_endpoint_is_a_caution():
    rows = " / ".join(f"{who},{code},3,0" for who in range(5) for code in ("TTP", "OS"))
    assert noted(read(f"id,PARAMCD,AVAL,CNSR / {rows}", "endpoints", **CDISC), "progression-free") == [5]


CHECKED = {
    "initial": "Well",
    "entered": {"Ill": {"time": "t", "status": "ill"}, "Dead": {"time": "end", "status": "dead"}},
}


def test_what_holds_after_the_last_check():
    text = "id,t,ill,end,dead / a,1,0,5,1 / b,2,1,5,1 / c,5,0,5,0"
    censored = read(text, "wide", after_last_check="censor", **CHECKED)
    assert short(censored) == ["a Well 0-1", "b Well 0-2 Ill", "b Ill 2-5 Dead", "c Well 0-5"]
    assert noted(censored, "Events left out") == [1]
    assert short(read(text, "wide", after_last_check="event_free", **CHECKED))[0] == "a Well 0-5 Dead"
    assert noted(read(text.replace("a,1,", "a,4.9,"), "wide", **CHECKED), "taken not to enter Ill") == [1]
    with pytest.raises(UserError, match="after_last_check"):
        read(text.replace("a,1,", "a,4.8,"), "wide", **CHECKED)


def test_censoring_at_the_last_check_recovers_the_truth():
    onset, death, check = np.random.default_rng(1).exponential([[2], [4], [2]], (3, 20_000))
    seen = np.minimum(death, check)
    frame = pd.DataFrame(
        {"id": range(20_000), "t": np.minimum(onset, seen), "ill": onset < seen, "end": death, "dead": 1}
    )
    truth = [np.exp(-1.5), np.exp(-0.5) * (1 - np.exp(-1)), 1 - np.exp(-0.5)]
    np.testing.assert_allclose(occupation(read(frame, "wide", after_last_check="censor", **CHECKED)), truth, atol=0.015)


def by_status(codes, ill=1, dead=2, column="status", **keys):
    text = f"id,end,{column} / " + " / ".join(f"{who},1,{code}" for who, code in enumerate(codes.split()))
    entered = {"Ill": ill, "Dead": dead} if ill else {"Dead": dead}
    entered = {state: {"time": "end", "status": column, "event": event} for state, event in entered.items()}
    return "".join(
        (stay[-1] or "-")[0] for stay in stays(read(text, "wide", COMPETING, initial="Well", entered=entered, **keys))
    )


@pytest.mark.parametrize(
    ("codes", "keys", "meaning"),
    [
        ("0 1 2 3", {"dead": [2, 3]}, "-IDD"),
        ("0 1 2 3", {"censored": [0, 3]}, "-ID-"),
        ("1 2", {"ill": None}, "-D"),
        ("1 2 3", {"ill": 2, "dead": 3}, "-ID"),
        ("alive relapse died", {"ill": "relapse", "dead": "died"}, "-ID"),
        ("0 1", {"ill": None, "dead": None, "column": "os_cnsr", "censored": 1}, "D-"),
        ("0 9", {"ill": None, "dead": None, "censored": 9}, "--"),
        ("0 1", {"ill": None, "dead": 1, "column": "cens"}, "-D"),
        ("0 1", {"ill": None, "dead": None, "column": "licensed"}, "-D"),
    ],
)
def test_declared_codes(codes, keys, meaning):
    assert by_status(codes, **keys) == meaning


@pytest.mark.parametrize(
    ("codes", "keys", "message"),
    [
        ("0 1 2 3", {}, r"'3' .* neither an event nor censoring.*censored: \[3\]"),
        ("0 9", {"ill": None, "dead": None, "censored": 0}, "unclear which value"),
        ("1 2", {"ill": None, "dead": [1, 3]}, "'2' .* neither"),
        ("1 2 3", {}, "'3' .* neither"),
        ("0 1 2", {"ill": None}, "'1' .* neither"),
        ("transplant relapse died", {"ill": "relapse", "dead": "died"}, "'transplant' .* neither"),
        ("0 1 2", {"censored": 2}, "2 cannot mean both"),
        *(("0 1", {"ill": None, "dead": None, "column": name}, "event: 0") for name in ("CNSR", "censored", "alive")),
    ],
)
def test_undeclared_codes(codes, keys, message):
    with pytest.raises(UserError, match=message):
        by_status(codes, **keys)


DEATH = {"initial": "Alive", "entered": {"Dead": {"time": "death"}}}


def test_delayed_entry_in_wide():
    data = read("id,entry,end,death / a,0,4, / b,1.5,3,3", "wide", MORTAL_GRAPH, start="entry", **DEATH)
    assert short(data) == ["a Alive 0-4", "b Alive 1.5-3 Dead"]
    assert select(data, 1).exclusions == {"not yet entered": 1}
    with pytest.raises(UserError, match="a time before 'entry' for subject b"):
        read("id,entry,end,death / b,1.5,3,1", "wide", MORTAL_GRAPH, start="entry", **DEATH)


def test_a_death_after_the_last_contact_counts_unless_it_is_a_placeholder():
    text = "id,end,death / a,1,2.5 / b,4,"
    data = read(text, "wide", MORTAL_GRAPH, **DEATH)
    assert short(data) == ["a Alive 0-2.5 Dead", "b Alive 0-4"]
    assert noted(data, "overstates") == [1]
    for wrong in (text.replace("2.5", "99"), "id,end,death / a,1,5 / b,4,5 / c,2,5"):
        with pytest.raises(UserError, match="placeholder, list it under `na:`"):
            read(wrong, "wide", MORTAL_GRAPH, **DEATH)


@pytest.mark.parametrize("placeholder", ["ongoing", "9999"])
def test_a_placeholder_in_a_time_column_is_named(placeholder):
    text = "id,end,death / " + " / ".join(f"{time},{time}," for time in range(1, 7)) + f" / a,{placeholder},"
    with pytest.raises(UserError, match=f"{placeholder}.*`na:`") as caught:
        read(text, "wide", MORTAL_GRAPH, **DEATH)
    assert "time_origin" not in str(caught.value)


def test_a_table_of_visits_that_repeats_the_outcome():
    text = "id,end,death,age,day,bili,once / a,9,9,50,0,1, / a,9,9,50,3,2,7 / b,8,,60,0,5,"
    data = read(text, "wide", MORTAL_GRAPH, covariates={"path": "h", "time": "day", "max_age": 2}, **DEATH)
    assert short(data) == ["a Alive 0-9 Dead", "b Alive 0-8"]
    early, late = (people_at(data, landmark, np.arange(2)) for landmark in (1, 4))
    np.testing.assert_equal([early[name].values for name in ("bili", "once")], [[1, 5], [np.nan, np.nan]])
    np.testing.assert_equal([late[name].values for name in ("bili", "age")], [[2, np.nan], [50, 60]])
    assert select(data, 4, ["bili"]).exclusions == {"older than max_age: bili": 1}
    assert select(data, 4, ["once"]).exclusions == {"missing once": 1}
    alone = read(text + " / b,8,,60,1,6,", "wide", MORTAL_GRAPH, **DEATH)
    assert all("unclear when it was known" in alone.unusable[name] for name in ("bili", "once"))
    with pytest.raises(UserError, match=r"a repeated subject for subject a. Its rows differ"):
        read(text.replace("a,9,9,50,3", "a,9,,50,3"), "wide", MORTAL_GRAPH, **DEATH)


COUNTING = "id,start,stop,to / a,2,3,censor / a,0,1,Ill / a,1,2,Ill / a,3,4,Dead / b,0,5,censor"


def test_counting_process_rows_without_from():
    data = read(COUNTING, "intervals", initial="Well", censored="censor")
    assert short(data) == ["a Well 0-1 Ill", "a Ill 1-4 Dead", "b Well 0-5"]
    assert noted(data, "Ill->Ill") == [1]
    for keys, key in (({"censored": "censor"}, "`initial:`"), ({"initial": "Well"}, "`censored: censor`")):
        with pytest.raises(UserError, match=key):
            read(COUNTING, "intervals", **keys)


def test_initial_never_overrides_a_from_column():
    with pytest.raises(UserError, match="Remove `initial`"):
        read("id,start,stop,from,to / a,0,2,Ill,Dead", "intervals", initial="Well")


def test_a_last_event_does_not_hide_that_zero_may_be_censoring():
    with pytest.raises(UserError, match="could mean Well or censoring"):
        read(
            "id,start,stop,to / a,0,1,1 / a,1,3,0 / b,0,3,1",
            "intervals",
            GRAPH,
            initial="Well",
            codes={"0": "Well", "1": "Ill"},
        )


def test_units_are_those_of_the_chosen_results():
    labs = "id,day,test,LBORRES,LBORRESU,LBSTRESN,LBSTRESU / a,0,glu,90,mg/dL,5,mmol/L / b,0,glu,6,mmol/L,6,mmol/L"
    for column, usable in (("LBORRES", False), ("LBSTRESN", True)):
        assert ("glu" in read(ALIVE, "intervals", labs=labs, covariates=LONG | {"value": column}).covariates) == usable


def test_a_censoring_code_among_events():
    data = read(
        "id,time,state / a,0,Well / a,1,Ill / a,2,Ill / a,3,lost / b,0,Well / b,4,lost", "events", censored="lost"
    )
    assert short(data) == ["a Well 0-1 Ill", "a Ill 1-3", "b Well 0-4"]
    assert noted(data, "Ill->Ill") == [1]


def test_recurrences_in_msdata_are_counted():
    text = "id,from,to,Tstart,Tstop,status / a,Ill,Ill,0,1,1 / a,Ill,Dead,0,1,0 / a,Ill,Ill,1,2,0 / a,Ill,Dead,1,2,1"
    assert noted(read(text, "msdata"), "Ill->Ill") == [1]


@pytest.mark.parametrize(
    ("text", "layout", "keys"),
    [
        ("id,start,stop,to / a,0,1,1 / a,1,3,0 / b,0,3,0", "intervals", {"initial": "Well"}),
        ("id,start,stop,from,to / a,0,1,0,1 / a,1,3,1,0 / b,0,3,0,0", "intervals", {}),
        ("id,time,state / a,0,0 / a,1,1 / a,3,0 / b,0,0 / b,3,0", "events", {}),
    ],
)
def test_zero_may_be_a_state_or_censoring(text, layout, keys):
    keys = keys | {"codes": {"0": "Well", "1": "Ill"}}
    with pytest.raises(UserError, match="could mean Well or censoring"):
        read(text, layout, GRAPH, **keys)
    with pytest.raises(UserError, match="both censoring and entering Well"):
        read(text, layout, GRAPH, censored=0, **keys)
    assert "a Ill 1-3 Well" in short(read(text, layout, GRAPH, censored=[], **keys))
    assert short(read(text, layout, censored=0, **keys)) == ["a Well 0-1 Ill", "a Ill 1-3", "b Well 0-3"]


GAP = "id,start,stop,from,to / a,0,1,Alive, / a,3,9,Alive, / b,0,2,Alive,Dead / c,0,4,Alive,Dead / d,0,9,Alive,"


def test_a_gap_by_hand():
    data = read(GAP, "intervals", MORTAL_GRAPH)
    for method in ("aalen_johansen", "cox"):
        assert occupation(data, method, 5.0)[0] == pytest.approx(2 / 3 * 2 / 3)
    assert reset_timeline(cohort_from(data, 0, 5)).spells[0].start.tolist() == [1, 1, 1, 4, 1]
    cohort = cohort_from(data, 0, 5)
    np.testing.assert_allclose(
        observe(cohort, censoring_of(cohort, ""), OCCUPATION, [5]).weights[0], [[0, *[4 / 3] * 3]]
    )
    assert entry_times(cohort).tolist() == [0] * 5
    assert select(data, 2).exclusions == {"absorbed": 1, "in a gap in observation": 1}
    assert people_at(data, 5, select(data, 5).stays)["sojourn"].values.tolist() == [5, 5]


def test_a_move_within_a_gap_is_no_event_and_ends_a_first_exit():
    data = read(
        "id,start,stop,from,to / a,0,1,Well, / a,2,3,Ill,Well / a,3,4,Well,Dead / b,0,9,Well,", "intervals", GRAPH
    )
    assert data.transition_counts().tolist() == [0, 1, 1, 0]
    cohort = cohort_from(data, 0, 5)
    first_exit = predict(
        fit(cohort, "aalen_johansen", (5.0,), "first_exit"), cohort, horizons=(5.0,), target="first_exit"
    )
    assert first_exit[0, :, 0].max() == 1


def test_rows_that_start_a_day_late_are_not_gaps():
    rows = " / ".join(f"{who},0,{40 + who},Well,Ill / {who},{41 + who},99,Ill," for who in range(4))
    with pytest.raises(UserError, match=r"a slight gap \(1\) after most rows"):
        read(f"id,start,stop,from,to / {rows}", "intervals")


def test_every_route_recovers_the_truth_through_gaps():
    """Half are unseen for 1.5 years, and come back only if they survive it."""
    whole = dataset(
        tables(
            12_000,
            covariates={"x": "normal"},
            edges={
                "Well->Ill": {"rate": 0.4},
                "Well->Dead": {"rate": 0.1},
                "Ill->Well": {"rate": 0.3},
                "Ill->Dead": {"rate": 0.4},
            },
        )
    )
    frame = pd.DataFrame(stays(whole), columns=["id", "start", "stop", "lead", "from", "to"])
    random = np.random.default_rng(1)
    leaves = np.where(random.random(12_000) < 0.5, random.uniform(0.1, 2, 12_000), 99)[whole.histories.subject]
    before = frame.assign(stop=np.minimum(frame["stop"], leaves), to=frame["to"].where(frame["stop"] < leaves, ""))
    gappy = pd.concat([before, frame.assign(start=np.maximum(frame["start"], leaves + 1.5))]).query("start < stop")
    data, truth = read(gappy, "intervals", GRAPH, since="entry"), occupation(whole, horizon=4.0)
    for method, options in (("aalen_johansen", {}), ("multinomial", {}), ("cox", {}), ("cox", {"clock": "reset"})):
        np.testing.assert_allclose(occupation(data, method, 4.0, **options), truth, atol=0.015)
    cohort = cohort_from(data, 0, 4.0)
    assert "violated" not in set(check_assumptions("cox", fit(cohort, "cox"), cohort)["status"])


ALIVE = "id,start,stop,from,to / a,0,9,Well, / b,0,9,Well,"
LABS = "id,day,test,result / a,0,Albumin,30 / a,0,Na,136 / a,2,albumin,31.5 / b,1,albumin,38"
LABS += " / b,0,smoker,yes / a,0,crp,<5 / b,0,crp,7"
LONG = {"path": "labs", "time": "day", "name": "test", "value": "result"}


def test_measurements_as_names_and_values():
    data = read(ALIVE, "intervals", labs=LABS, covariates=LONG)
    people = people_at(data, 2, np.arange(2))
    np.testing.assert_equal([people[name].values for name in ("albumin", "na")], [[31.5, 38], [136, np.nan]])
    assert people["smoker"].levels == ("yes",)
    assert "'<5' in data row 6" in data.unusable["crp"]
    with pytest.raises(UserError, match=r"is a value in column 'test'.*`name: test`"):
        select(read(ALIVE, "intervals", labs=LABS, covariates={"path": "labs", "time": "day"}), 2, ["albumin"])
    mixed = "id,day,test,result,unit / a,0,albumin,30,g/L / b,0,albumin,3.8,g/dL"
    assert "several units" in read(ALIVE, "intervals", labs=mixed, covariates=LONG).unusable["albumin"]


@pytest.mark.parametrize(
    ("text", "declared", "fitting"),
    [
        (ADTTE, "events", "endpoints"),
        (COUNTING, "events", "intervals"),
        ("id,time,state / a,0,Well", "intervals", "events"),
        ("id,time,state / a,3,Dead / b,2,Well", "events", "visits"),
        ("id,time,died / a,3,1 / b,2,0", "events", "wide"),
        ("id,start,stop,from,to,status / a,0,1,Well,Dead,0 / b,0,1,Well,Dead,1", "intervals", "msdata"),
    ],
)
def test_a_table_that_fits_another_layout(text, declared, fitting):
    with pytest.raises(UserError, match=f"`layout: {fitting}`"):
        read(text, declared)


def test_a_bare_date_beside_a_time_of_day():
    text = "id,began,t,ill,end,dead / a,2020-01-01,2020-01-03 12:00,1,2020-01-03,1"
    with pytest.raises(UserError, match=r"'2020-01-03' .* bare date.*time_of_day: drop"):
        read(text, "wide", data={"time_origin": "began"}, **CHECKED)
    dropped = read(text, "wide", data={"time_origin": "began", "time_of_day": "drop"}, **CHECKED)
    assert short(dropped) == ["a Well 0-2 Ill", "a Ill 2-2 Dead"]
    assert (
        short(read(text.replace("-03,1", "-04,1"), "wide", data={"time_origin": "began"}, **CHECKED))[0]
        == "a Well 0-2.5 Ill"
    )


@pytest.mark.parametrize(
    ("word", "options", "offered"),
    [("slope", ["log1p"], False), ("strata", ["sqrt"], False), ("aeg", ["age"], True), ("albumen", ["albumin"], True)],
)
def test_a_spelling_is_offered_only_when_it_is_close(word, options, offered):
    assert ("Did you mean" in suggestion(word, options)) == offered


def test_colon_runs_as_it_is_and_predict_refuses_a_repeated_person():
    fitted = landmarkflow.fit(ROOT / "config" / "examples" / "colon.yaml")
    person = {
        "id": "n",
        "landmark": 0,
        "state": "Free",
        "age": 60,
        "sex": 1,
        "obstruct": 0,
        "adhere": 0,
        "extent": 3,
        "node4": 0,
    }
    people = pd.DataFrame([person | {"rx": "Obs"}, person | {"rx": "Lev+5FU"}])
    with pytest.raises(UserError, match=r"'n' in data row 2.*same id and landmark"):
        fitted.predict(people)
    rows = fitted.predict(people.assign(id=["obs", "treated"])).query("horizon == 1826 and outcome == 'Free'")
    free = rows.pivot(index="model", columns="id", values="probability")
    assert free.loc["reference", "obs"] == pytest.approx(0.484, abs=0.002)  # Kaplan-Meier of recurrence or death
    assert free.loc["transition", "treated"] > free.loc["transition", "obs"] + 0.08
