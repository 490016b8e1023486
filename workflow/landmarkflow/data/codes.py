"""What the codes of a column mean: states, events and censoring. Each has one meaning, and none is guessed."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from landmarkflow.data.histories import CENSORED
from landmarkflow.data.table import Table
from landmarkflow.errors import first_few, suggestion
from landmarkflow.study import limits
from landmarkflow.study.graph import StateGraph
from landmarkflow.study.names import FLAGS, find_level, fold, value_key

BLANK, UNLISTED = -2, -3  # in place of a state, as CENSORED is too

_MAY_BE_INVERTED = r"cnsr|(?<!li)cens(?!us)|alive|survived"  # in a column's name: 1 may mean that nothing happened
_NOTHING_HAPPENED = r"(right.?)?cens(or(ed|ing)?)?|alive|none|no.?event|event.?free|\(s0\)"


def _spellings(table: Table, name: str, values: Iterable[str]) -> list[list[str]]:
    """Each value, then its label if it has one."""
    labels = table.labels(name)
    return [[value, *filter(None, [labels.get(value_key(value))])] for value in values]


def _key(word: str) -> str:
    """TRUE, yes and 1 are one code."""
    key = value_key(word)
    return str(int(FLAGS[key])) if key in FLAGS else key


def read_status(
    table: Table, name: str, event: Sequence[str], censored: Sequence[str] | None, other_events: Sequence[str] = ()
) -> np.ndarray:
    """1 for the event, 0 for none, NaN where missing. `other_events` are those of states that share the column."""
    cells, values = table.categories(name, keep=[*event, *(censored or ())])
    spellings = _spellings(table, name, values)
    codes, labels = (np.array([_key(words[place]) for words in spellings], str) for place in (0, -1))
    worded = np.array([len(words) > 1 and value_key(words[1]) in FLAGS for words in spellings], bool)

    def among(words: Iterable[str]) -> np.ndarray:
        """A number is a code. A word is a label first, so that Yes is not taken for a code 1 that means No."""
        chosen = np.zeros(len(values), bool)
        for word in words:
            by_label = not value_key(word).isdigit() and (worded.any() or _key(word) in labels)
            chosen |= (labels if by_label else codes) == _key(word)
        return chosen

    zero, one = among(["no"]), among(["yes"])
    happened = among(event) if event else _implied_event(table, name, spellings, among(censored or ()), zero, one)
    if (both := happened & among(censored or ())).any():
        raise table.error(f"in column '{name}', {values[both.argmax()]} cannot mean both an event and censoring.")
    numbered = not (zero | one).all() or len(values) < 2  # then a number may just be an event that nobody had
    if (
        event
        and not happened.any()
        and not all(_key(word) in ("0", "1") or (_key(word).isdigit() and numbered) for word in event)
    ):
        raise table.error(f"column '{name}' never holds '{event[0]}'. {suggestion(event[0], values)}")
    events = happened | among(other_events)
    undeclared = [
        value for value, known in zip(values, events | zero | among(censored or ()), strict=True) if not known
    ]
    if undeclared and (
        censored is not None
        or not _plainly_censoring(name, undeclared, values, events, zero, len({*event, *other_events}))
    ):
        raise table.cell_error(
            name,
            np.isin(cells, [values.index(value) for value in undeclared[:100]]),
            "That is neither an event nor censoring. Add it to a list of events, as in `event: [2, 3]`, or say "
            f"`censored: [{first_few(sorted(undeclared))}]`.",
        )
    return np.array([*happened, np.nan], float)[cells]


def _implied_event(
    table: Table, name: str, spellings: list[list[str]], censored: np.ndarray, zero: np.ndarray, one: np.ndarray
) -> np.ndarray:
    values = [words[0] for words in spellings]
    rest = [value for value, known in zip(values, censored, strict=True) if not known]
    if censored.any() and len(rest) <= 1 and ((censored & one).any() or not _key("".join(rest)).isdigit()):
        return ~censored
    if not (zero | one | censored).all() or (censored & one).any():
        raise table.error(
            f"column '{name}' holds {first_few(sorted(values))}, so it is unclear which value is the event. "
            "Use 0/1, or say which beside `status`, as in `event: 2`."
        )
    labelled = any(re.fullmatch(_NOTHING_HAPPENED, fold(spellings[place][-1])) for place in np.flatnonzero(one))
    if (labelled or re.search(_MAY_BE_INVERTED, fold(name))) and not (censored & zero).any():
        raise table.error(
            f"by the name or the labels of column '{name}', 1 may mean that nothing happened, as in CDISC's CNSR. "
            "Beside `status`, say `event: 0` or `event: 1`."
        )
    return one


def _plainly_censoring(
    name: str, undeclared: list[str], values: list[str], events: np.ndarray, zero: np.ndarray, event_codes: int
) -> bool:
    if fold(name) == "cnsr" and (events & zero).any():  # CDISC numbers the reasons for censoring from 1
        return all(_key(value).isdigit() for value in undeclared)
    if len(undeclared) > 1 or (zero & ~events).any():
        return False
    # Nothing else is left to mean censoring: it is the other of two values, the lowest number, or a word for it.
    numbers = sorted(int(key) for key in map(_key, values) if key.isdigit())
    lowest = len(numbers) == len(values) and _key(undeclared[0]) == str(numbers[0])
    return (
        (len(values) <= 2 and event_codes <= 1) or lowest or bool(re.fullmatch(_NOTHING_HAPPENED, fold(undeclared[0])))
    )


def match_states(
    table: Table, name: str, graph: StateGraph, codes: Mapping[str, str], censored: Sequence[str] = ()
) -> np.ndarray:
    """The state of each row, or CENSORED, BLANK or UNLISTED."""
    cells, values = table.categories(name, keep=[*graph.states, *codes, *censored])
    words = (*codes, *(state for state in graph.states if find_level(state, tuple(codes)) is None))
    meanings = [graph.states.index(codes.get(word, word)) for word in words]
    enterable, censoring = {destination for _, destination in graph.edges}, set(map(_key, censored))
    states = np.array([*[UNLISTED] * len(values), BLANK])
    for place, spellings in enumerate(_spellings(table, name, values[: 10 * limits.STATES])):
        matches = (find_level(word, words) for word in (*spellings, _key(spellings[0])))
        states[place] = next((meanings[match] for match in matches if match is not None), UNLISTED)
        if censoring & set(map(_key, spellings)):
            if states[place] in enterable:
                raise table.error(
                    f"in column '{name}', {spellings[0]} is declared to mean both censoring and entering "
                    f"{graph.states[states[place]]}. Give one of them another code."
                )
            states[place] = CENSORED
    return states[cells]


def read_states(
    table: Table,
    name: str,
    graph: StateGraph,
    codes: Mapping[str, str],
    optional: bool = False,
    censored: Sequence[str] | None = None,
) -> np.ndarray:
    """The state of each row, CENSORED, or BLANK if that is allowed. `censored` is None if there is no such key."""
    states = match_states(table, name, graph, codes, censored or ())
    if (unlisted := states == UNLISTED).any():
        value = table.text(name)[unlisted.argmax()]
        otherwise = "" if censored is None else f", or if it means no transition, add `censored: {value[:40]}`"
        hint = suggestion(value, [*codes, *graph.states])
        raise table.cell_error(name, unlisted, f"It is not a state. {hint} Or map it with `codes:`{otherwise}.")
    if not optional and (states == BLANK).any():
        raise table.cell_error(name, states == BLANK, "Every row needs a state.")
    return states
