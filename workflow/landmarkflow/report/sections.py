"""The report's sections, in reading order."""

from landmarkflow.report import details, people, performance
from landmarkflow.report.diagram import state_diagram
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.results import Results
from landmarkflow.report.shapes import shapes
from landmarkflow.report.visits import visits


def sections(results: Results) -> dict[str, list[Exhibit]]:
    """Leaves out whatever has no rows."""
    built = {
        "Cohort": [state_diagram(results), *details.cohort(results)],
        "Side by side": performance.side_by_side(results),
        "Differences": performance.score_differences(results),
        "Calibration": performance.calibration(results),
        "Visits": visits(results),
        "Agreement": performance.agreement(results),
        "Discordance": performance.discordance(results),
        "Trajectories": people.trajectories(results),
        "Updating": people.updating(results),
        "Checks": details.checks(results),
        "Effects": [*details.effects(results), *shapes(results)],
    }
    filled = {title: [exhibit for exhibit in exhibits if len(exhibit.data)] for title, exhibits in built.items()}
    return {title: exhibits for title, exhibits in filled.items() if exhibits}
