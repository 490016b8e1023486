"""The one error class for users' mistakes, and the phrases that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher, get_close_matches


class UserError(Exception):
    """A mistake in a study or its data. Each argument describes one problem and its fix."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return f"{len(self.args)} problems:\n" + "\n".join(f"- {problem}" for problem in self.args)


class Problems:
    """Gathers problems so that the user sees them all at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, problem: str) -> None:
        if problem not in self.found:
            self.found.append(problem)

    @contextmanager
    def collect(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            for problem in error.args:
                self.add(prefix + problem)

    def raise_any(self) -> None:
        if self.found:
            raise UserError(*self.found)


def first_few(values: Iterable[object], limit: int = 5) -> str:
    distinct = list(dict.fromkeys(values))
    shown = ", ".join(str(value)[:60] for value in distinct[:limit])
    return shown if len(distinct) <= limit else f"{shown} and {len(distinct) - limit:,} more"


def _is_a_slip(word: str, option: str) -> bool:
    """Nearly the same, or with letters swapped, or with one wrong letter among four or more."""
    one_wrong = len(word) == len(option) > 3 and sum(map(str.__ne__, word, option)) == 1
    return one_wrong or sorted(word) == sorted(option) or SequenceMatcher(None, word, option).ratio() >= 0.8


def suggestion(word: str, options: Iterable[str]) -> str:
    """A sentence that offers an option that is spelt almost alike, or else lists them."""
    by_lower = {option.lower(): option for option in options}
    word = word[:200].lower()
    for option in get_close_matches(word, by_lower, n=5, cutoff=0.6):
        if _is_a_slip(word, option):
            return f"Did you mean '{by_lower[option]}'?"
    return f"Choose from: {first_few(by_lower.values(), 20)}." if by_lower else "There are none to choose from."
