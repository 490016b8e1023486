"""The one error class for users' mistakes, and the phrases that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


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


def suggestion(word: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest option, or else lists them."""
    by_lower = {option.lower(): option for option in options}
    if nearest := get_close_matches(word[:200].lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    return f"Choose from: {first_few(by_lower.values(), 20)}." if by_lower else "There are none to choose from."
