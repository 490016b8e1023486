"""Whether a cell can be estimated, and how well."""

from collections.abc import Sequence
from dataclasses import dataclass

from landmarkflow.storable import storable

OK, WEAK, NOT_ESTIMABLE = "ok", "weak", "not_estimable"
NOBODY = "nobody is in this state at the landmark"
FEW_SUBJECTS = 30
FEW_EVENTS_PER_PARAMETER = 5


@storable
@dataclass(frozen=True)
class Support:
    """Whether one cell (landmark, origin, horizon, target) can be estimated, and how well."""

    obstacles: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    events_per_parameter: float = float("inf")

    def __add__(self, other: "Support") -> "Support":
        return Support(
            tuple(dict.fromkeys(self.obstacles + other.obstacles)),
            tuple(dict.fromkeys(self.cautions + other.cautions)),
            min(self.events_per_parameter, other.events_per_parameter),
        )

    @property
    def status(self) -> str:
        return NOT_ESTIMABLE if self.obstacles else WEAK if self.reason else OK

    @property
    def reason(self) -> str:
        reasons = list(self.cautions)
        if self.events_per_parameter < FEW_EVENTS_PER_PARAMETER:
            reasons.append(f"{self.events_per_parameter:.1f} events per parameter")
        return "; ".join(self.obstacles or reasons)


def never_seen(outcomes: Sequence[str]) -> Support:
    return Support(cautions=(f"never seen, so given 0: {', '.join(outcomes)}",)) if outcomes else Support()
