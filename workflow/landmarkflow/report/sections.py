"""The report's sections, in reading order: the evidence for the answer, and then the detail."""

from landmarkflow.report import accuracy, agreement, checks, clinical, effects, overview, participants, risks
from landmarkflow.report.context import Context
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.results import Results
from landmarkflow.report.shapes import shapes
from landmarkflow.report.subgroups import subgroups
from landmarkflow.report.updating import updating
from landmarkflow.report.visits import visits


def sections(results: Results) -> dict[str, list[Exhibit]]:
    """Leaves out whatever has no rows."""
    built = {
        "Overview": overview.overview(results),
        "People": participants.participants(results),
        "Risks": risks.risks(results),
        "Updating": updating(results),
        "Accuracy": [*accuracy.accuracy(results), *subgroups(results)],
        "Clinical use": clinical.clinical(results),
        "Effects": [*effects.effects(results), *shapes(results)],
        "Visits": visits(results),
        "Agreement": agreement.agreement(results),
        "Checks": checks.checks(results),
    }
    context = Context(results)
    filled = {title: [context.add_to(e) for e in exhibits if len(e.data)] for title, exhibits in built.items()}
    return {title: exhibits for title, exhibits in filled.items() if exhibits}
