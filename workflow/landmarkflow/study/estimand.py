"""What a set of predictions is about."""

from dataclasses import dataclass

from landmarkflow.storable import storable

DATED = " dated at visits"  # follows the target's name where a change counts only from the visit that saw it


def history_of(variable: str) -> str:
    """How an estimand's information says that all of a variable's measurements so far are used."""
    return f"the history of {variable}"


@storable
@dataclass(frozen=True)
class Population:
    size: int
    digest: int  # of the subjects' ids, whatever their order


@storable
@dataclass(frozen=True)
class Estimand:
    """Recorded by a model from the data that it was really fitted to, never copied from the study file."""

    target: str
    landmark: float | None  # None when imported predictions lack this landmark
    horizons: tuple[float, ...]
    states: tuple[str, ...]
    population: Population
    information: tuple[str, ...]  # the variables conditioned on, besides the origin
    # The variables given which censoring is assumed independent, besides the current state.
    # A blend has one tuple for each distinct assumption among its members.
    censoring: tuple[tuple[str, ...], ...]
