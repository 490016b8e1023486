"""Columns that tell the future, such as "ever transplanted" beside the date of the transplant."""

from collections.abc import Iterator

import numpy as np

from landmarkflow.data.covariates import Column, People
from landmarkflow.data.histories import Histories
from landmarkflow.errors import Problems
from landmarkflow.study.graph import StateGraph

SAMPLE = 20_000  # subjects; a column that restates a transition does so in any sample
_FEWEST = 10  # on each side, which puts agreement by chance out of the question
_FEW_VALUES = 8
_EXCEPTIONS = 0.02  # of the smaller side, for slips in a registry


def refuse_foresight(graph: StateGraph, histories: Histories, stays: np.ndarray, people: People) -> None:
    """Refuses each column that sorts these people into those who make a move by some later time and the rest.

    `stays` are their stays at the landmark.
    """
    codes = {name: _codes(column) for name, column in people.columns.items()}
    problems = Problems()
    for move, onward, eligible, time in _moves(graph, histories, stays):
        if np.count_nonzero(eligible & np.isfinite(time)) < _FEWEST:
            continue
        order = np.unique(time[eligible], return_inverse=True)[1]
        for name in list(codes):
            values, moved = codes[name][eligible], np.isfinite(time[eligible])
            if _restates(values, people[name].levels is not None, order, moved) or (onward and _implies(values, moved)):
                del codes[name]
                problems.add(
                    f"'{name}' tells the future: it all but exactly picks out people who will {move} after the "
                    "landmark, or when. Leave it out, or give its values as repeated measurements with the `time` at "
                    f"which each became known. If it really was known beforehand, add `known_in_advance: [{name}]`."
                )
    problems.raise_any()


def _restates(codes: np.ndarray, categorical: bool, order: np.ndarray, moved: np.ndarray) -> bool:
    """`order` is that of the times of the move."""
    counts = np.bincount(codes)
    subsets = [np.ones(len(codes), bool)]
    # Blanks, or one small level such as "unknown", say nothing either way.
    small = np.flatnonzero((counts > 0) & (counts < len(codes) / 4)) if len(counts) <= _FEW_VALUES else ()
    subsets += [codes != code for code in {*small, *([0] if counts[0] else [])}]
    if not categorical:  # among the movers alone, a copy of the follow-up time shows too
        subsets.append(moved)
    fewest = max(_FEWEST, len(counts) if categorical else 0)  # levels put in their best order can mimic that many
    for rows in (rows for rows in subsets if np.count_nonzero(rows) >= 2 * fewest):
        by_time = _ranks(order[rows])
        if any(_agree(_ranks(order), by_time, fewest) for order in _orders(codes[rows], categorical, by_time)):
            return True
    return False


def _implies(codes: np.ndarray, moved: np.ndarray) -> bool:
    """Whether all but one value are had only by movers, and by most of them, as a donor's type is."""
    others = codes != np.bincount(codes[~moved], minlength=1).argmax()
    size = np.count_nonzero(others)
    enough = size >= max(5 * _FEWEST, moved.sum() / 2) and np.count_nonzero(~moved) >= 5 * _FEWEST
    return bool(enough and np.count_nonzero(others & ~moved) <= _EXCEPTIONS / 2 * size)


def _moves(
    graph: StateGraph, histories: Histories, stays: np.ndarray
) -> Iterator[tuple[str, bool, np.ndarray, np.ndarray]]:
    """Each move in words; whether it is to a transient state; who has yet to make it; and when they do, if ever."""
    person = np.full(len(histories.entry), -1)
    person[histories.subject[stays]] = np.arange(len(stays))
    rows = np.flatnonzero(person[histories.subject] >= 0)
    who, source, destination = person[histories.subject[rows]], histories.source[rows], histories.destination[rows]
    later = rows >= stays[who]
    moves = {f"enter {graph.states[b]}": [edge for edge in graph.edges if edge[1] == b] for _, b in graph.edges}
    moves |= {f"move from {graph.states[a]} to {graph.states[b]}": [(a, b)] for a, b in graph.edges}
    moves["be absorbed"] = [edge for edge in graph.edges if edge[1] in graph.absorbing]
    moves["move"] = list(graph.edges)
    reachable = {state: set(graph.reachable(state)) for state in graph.transient}
    for move, edges in moves.items():
        made = np.isin(source * 1000 + destination, [a * 1000 + b for a, b in edges])
        time = np.full(len(stays), np.inf)
        np.minimum.at(time, who[made & later], histories.stop[rows[made & later]])
        able = [state for state, ahead in reachable.items() if any(a in ahead for a, _ in edges)]
        eligible = np.isin(histories.source[stays], able)
        eligible[who[made & ~later]] = False
        yield move, all(b in graph.transient for _, b in edges), eligible, time


def _codes(column: Column) -> np.ndarray:
    """0 for missing, then 1, 2, ... in rising order."""
    return np.where(np.isnan(column.values), 0, np.unique(column.values, return_inverse=True)[1] + 1)


def _orders(codes: np.ndarray, categorical: bool, by_time: np.ndarray) -> list[np.ndarray]:
    """The ways in which a column might put the movers first."""
    if categorical:
        mean_rank = np.bincount(codes, by_time) / np.maximum(np.bincount(codes), 1)
        return [np.argsort(np.argsort(mean_rank))[codes]]
    top = codes.max() + 1
    return [codes, top - codes, np.where(codes == 0, top, codes)]


def _ranks(codes: np.ndarray) -> np.ndarray:
    """How many have each person's code or a lower one."""
    return np.cumsum(np.bincount(codes))[codes]


def _agree(by_column: np.ndarray, by_time: np.ndarray, fewest: int) -> bool:
    """Whether for some k the first k by the column are the first k to move."""
    size = len(by_time)
    slack = (_EXCEPTIONS * np.minimum(by_time, size - by_time)).astype(int)
    in_both = np.cumsum(np.bincount(np.maximum(by_column, by_time - slack), minlength=size + 1))
    first = np.arange(size + 1)
    smaller = np.minimum(first, size - first)
    return bool(((smaller >= fewest) & (first - in_both <= _EXCEPTIONS * smaller)).any())
