import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landmarkflow import UserError
from landmarkflow.data.dataset import ingest
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.sources import Data
from landmarkflow.study.targets import read_target
from tests.helpers import GRAPH, events

CHAIN = StateGraph.declare({"A": ["B", "C", "D"], "B": ["C", "D"], "C": ["D"], "D": []})


def read(frame, layout, graph=GRAPH, **keys):
    return ingest(
        Data.model_validate({"histories": {"path": "h.csv", "layout": layout, **keys}}), graph, "", {"h.csv": frame}
    )


def stays(data):
    h, names = data.histories, (*data.graph.states, "")
    rows = zip(h.subject, h.start, h.stop, h.lead, h.source, h.destination, strict=True)
    return [(data.ids[i], start, stop, lead, names[a], names[b]) for i, start, stop, lead, a, b in rows]


def intervals(*rows):
    return pd.DataFrame([row.split() for row in rows], columns=["id", "start", "stop", "from", "to"])


def test_tied_transitions_are_all_kept_an_instant_apart():
    data = read(events(a="Well 0, Well 1, Ill 2, Well 2, Dead 2", b="Well 0, Ill 3, Ill 3"), "events")
    assert stays(data) == [
        ("a", 0, 2, 2, "Well", "Ill"),
        ("a", 2, 2, 1, "Ill", "Well"),
        ("a", 2, 2, 0, "Well", "Dead"),
        ("b", 0, 3, 0, "Well", "Ill"),
        ("b", 3, 3, 0, "Ill", ""),
    ]


def test_times_that_differ_by_noise_are_one_time():
    data = read(intervals(f"a 0 {0.1 + 0.2} Well Ill", "a 0.3 1 Ill Dead"), "intervals")
    assert stays(data) == [("a", 0, 0.3, 0, "Well", "Ill"), ("a", 0.3, 1, 0, "Ill", "Dead")]


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (["p 0 1 Well Ill", "p 2 2 Ill Dead"], "the very end of a gap"),
        (["p 0 2 Well Ill", "p 1 3 Ill Dead"], "an overlap"),
        (["p 0 2 Well Ill", "p 0 2 Well Ill"], "repeated rows"),
        (["p 0 2 Well Dead", "p 2 3 Ill Ill"], "after the end of follow-up"),
        (["p 0 2 Well Well", "p 2 3 Ill Ill"], "another state"),
        (["p 2 1 Well Ill"], "a stop before its start"),
    ],
)
def test_the_audit_names_the_fault_and_only_its_subject(rows, fault):
    with pytest.raises(UserError, match=rf"h.csv: .*{fault}.* for subject p\."):
        read(intervals("q 0 1 Well Dead", *rows), "intervals")


def test_the_audit_reports_every_fault_at_once():
    with pytest.raises(UserError) as caught:
        read(intervals("p 0 1 A B", "p 2 3 A D", "q 0 1 C A", "r 0 2 A B", "r 1 3 B B"), "intervals", CHAIN)
    assert [
        text in str(caught.value) for text in ("no route", "overlap", "undeclared transition C->A for subject q")
    ] == [True] * 3


def test_events_without_closing_rows_are_refused_but_a_rare_one_is_counted():
    with pytest.raises(UserError, match="no end of follow-up after entering Ill for subject a"):
        read(events(a="Well 0, Ill 1", b="Well 0, Well 2"), "events")
    data = read(events(a="Well 0, Ill 1", b="Ill 0, Ill 2", c="Ill 0, Ill 3"), "events")
    assert "without a closing row" in next(iter(data.notes))


def wide(**times):
    frame = pd.DataFrame([{"id": "p", "end": 5, "B": None, "C": None, "D": None} | times])
    return read(frame, "wide", CHAIN, initial="A", entered={state: {"time": state} for state in "BCD"})


def test_wide_orders_ties_as_declared_and_counts_what_it_skips():
    assert stays(wide(C=2, B=2)) == [("p", 0, 2, 1, "A", "B"), ("p", 2, 2, 0, "B", "C"), ("p", 2, 5, 0, "C", "")]
    for times in ({"D": 1, "C": 2}, {"C": 1, "B": 2, "D": 2}):
        assert next(iter(wide(**times).notes)).endswith(": 1.")


@pytest.mark.parametrize(
    ("times", "fault"),
    [
        ({"B": 6}, "after the end of follow-up"),
        ({"C": 1, "B": 2}, "undeclared transition C->B"),
        ({"end": None}, "needs this time"),
    ],
)
def test_wide_faults(times, fault):
    with pytest.raises(UserError, match=fault):
        wide(**times)


def test_wide_refuses_a_repeated_subject():
    with pytest.raises(UserError, match="a repeated subject for subject p"):
        read(
            pd.DataFrame({"id": ["p", "p"], "end": 5, "D": 1}), "wide", CHAIN, initial="A", entered={"D": {"time": "D"}}
        )


def visits(frame, graph=GRAPH, **keys):
    return read(frame, "visits", graph, **{"between_visits": "one_transition", "max_gap": 2, "end": 9} | keys)


def test_visits_end_max_gap_after_the_last_and_censor_later_deaths():
    data = visits(events(a="Well 0, Ill 1", b="Well 0, Well 1, Dead 3", c="Well 0, Well 1, Dead 3.5"))
    assert stays(data) == [
        ("a", 0, 1, 0, "Well", "Ill"),
        ("a", 1, 3, 0, "Ill", ""),
        ("b", 0, 3, 0, "Well", "Dead"),
        ("c", 0, 3, 0, "Well", ""),
    ]


def ends(data):
    return data.histories.end.tolist(), data.histories.absorbed.tolist()


def test_visits_need_an_end():
    with pytest.raises(ValueError, match="visits need `end`"):
        read(events(a="Well 0, Well 1"), "visits")


@pytest.mark.parametrize("max_gap", [None, 2, 100])
def test_follow_up_to_the_last_visit_is_never_longer_and_counts_every_death(max_gap):
    data = visits(events(a="Well 0, Well 1", b="Well 0, Dead 7"), end="last_visit", max_gap=max_gap)
    assert ends(data) == ([1, 7], [False, True])
    assert any("overstates mortality" in note and weakens for note, weakens in data.notes.items())


def test_a_common_end_closes_visits_and_deaths_alike():
    data = visits(events(a="Well 0, Well 1", b="Well 0, Dead 7", c="Well 0, Dead 5"), end=5, max_gap=None)
    assert ends(data) == ([5, 5, 5], [False, False, True])


def test_a_long_gap_ends_follow_up_whether_or_not_the_person_returns():
    data = visits(events(a="Well 0, Well 1, Ill 5", b="Well 0, Well 1, Dead 5"))
    assert stays(data) == [("a", 0, 3, 0, "Well", ""), ("b", 0, 3, 0, "Well", "")]


def test_a_survivor_without_an_end_is_followed_to_their_last_visit():
    frame = events(a="Well 0, Well 1", b="Well 0, Well 1").assign(alive=[1.5, 1.5, None, None])
    assert ends(visits(frame, end="alive"))[0] == [1.5, 1]


def test_last_known_alive_ends_follow_up_sooner():
    frame = events(a="Well 0, Well 1", b="Well 0, Well 1").assign(alive=[1.5, 1.5, 9, 9])
    assert [stay[2] for stay in stays(visits(frame, end="alive"))] == [1.5, 3]


def test_a_shortest_route_fills_in_the_states_between_visits():
    line = StateGraph.declare({"A": ["B"], "B": ["C"], "C": ["D"], "D": []})
    frame = events(a="A 0, D 1")
    assert [stay[3:] for stay in stays(visits(frame, line, between_visits="shortest_route"))] == [
        (2, "A", "B"),
        (1, "B", "C"),
        (0, "C", "D"),
    ]
    with pytest.raises(UserError, match="undeclared transition A->D"):
        visits(frame, line)
    diamond = StateGraph.declare({"A": ["B", "C"], "B": ["D"], "C": ["D"], "D": []})
    filled = stays(visits(frame, diamond, between_visits="shortest_route"))
    assert [stay[4:] for stay in filled] == [("A", "B"), ("B", "D")]


def test_ambiguous_paths_are_counted_per_target():
    data = visits(events(a="A 0, B 1", b="A 0, C 1", c="B 0, C 1, D 2"), CHAIN)
    notes = data.all_notes(map(read_target, ["occupation", "first_exit", "traversal A->B", "traversal C->D"]))
    assert [note.rpartition(": ")[2] for note in notes] == ["1 of 3.", "1 of 3.", "1 of 3.", "0 of 3."]


@st.composite
def histories(draw, graph):
    """Subjects' stays as (id, start, stop, from, to), with many ties."""
    rows = []
    for subject in range(draw(st.integers(1, 5))):
        state, time = 0, 0
        for step in range(7):
            stop = time + draw(st.integers(1 if step == 0 else 0, 2))
            to = state if step == 6 else draw(st.sampled_from([state, *graph.destinations(state)]))
            rows.append((f"{subject:03}", time, stop, graph.states[state], graph.states[to]))
            if to == state or to in graph.absorbing:
                break
            state, time = to, stop
    return pd.DataFrame(rows, columns=["id", "start", "stop", "from", "to"])


@pytest.mark.parametrize("graph", [GRAPH, CHAIN], ids=["reversible", "progressive"])
@given(st.data())
def test_any_history_reads_back_the_same_from_every_layout(graph, data):
    frame = data.draw(histories(graph))
    first, last = frame.drop_duplicates("id"), frame.drop_duplicates("id", keep="last")
    seen = pd.concat(
        [first.assign(time=first["start"], state=first["from"]), frame.assign(time=frame["stop"], state=frame["to"])]
    )
    seen = seen[["id", "time", "state"]]
    expected = stays(read(seen, "events", graph))
    assert [(i, a, b, x, y or x) for i, a, b, _, x, y in expected] == list(frame.itertuples(index=False, name=None))

    shuffle = np.random.default_rng(data.draw(st.integers(0, 99)))
    assert stays(read(frame.sample(frac=1, random_state=shuffle), "intervals", graph)) == expected
    msdata = pd.DataFrame(
        [
            (i, start, stop, a, graph.states[b], graph.states[b] == to)
            for i, start, stop, a, to in frame.itertuples(index=False)
            for b in graph.destinations(graph.states.index(a))
        ],
        columns=["id", "Tstart", "Tstop", "from", "to", "status"],
    )
    assert stays(read(msdata.sample(frac=1, random_state=shuffle), "msdata", graph)) == expected
    if graph is CHAIN:
        times = frame[frame["from"] != frame["to"]].pivot(index="id", columns="to", values="stop")
        row = times.reindex(index=last["id"], columns=list("BCD")).assign(end=last["stop"].to_numpy()).reset_index()
        assert stays(read(row, "wide", graph, initial="A", entered={s: {"time": s} for s in "BCD"})) == expected
    if ((frame["start"] < frame["stop"]) | (frame["from"] == frame["to"])).all():
        ended = seen.merge(last[["id", "stop"]])
        assert stays(visits(ended, graph, max_gap=99, end="stop")) == expected
