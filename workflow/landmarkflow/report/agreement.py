"""Exhibits on where the routes differ person by person, and where the targets do."""

from landmarkflow.evaluation.agreement import GRID_STEP
from landmarkflow.report.charts import BY_ROW, FAINT, category, chart, colour, guide, layer, number
from landmarkflow.report.exhibit import CELL, IN_CELL, Exhibit
from landmarkflow.report.results import Results, joined

_SELECTORS = [*CELL, "pair", "cohort"]
_ABOUT = f"{IN_CELL}, for the people of the {{cohort}} cohort"


def agreement(results: Results) -> list[Exhibit]:
    sizes = {"Outcome": "outcome", "Mean": "mean_difference", "Mean size": "mean_absolute"}
    return [
        _squares(results),
        Exhibit(
            "agreement_sizes",
            "Size of the differences",
            f"{_ABOUT}: {{pair}}, person by person.",
            "agreement",
            results.with_pair(results["agreement"]),
            _SELECTORS,
            {**sizes, "95% are within": "p95_absolute", "Largest": "largest_absolute"},
            half=True,
        ),
        _groups(results),
        _discordance(results),
    ]


def _squares(results: Results) -> Exhibit:
    grid = results.with_pair(results["agreement_grid"])
    grid = grid.assign(a_end=grid["probability_a"] + GRID_STEP, b_end=grid["probability_b"] + GRID_STEP, zero=0)
    reach = (
        grid[["a_end", "b_end"]].max(axis=1).groupby([grid[key] for key in (*_SELECTORS, "outcome")]).transform("max")
    )
    first, second = "By {model_a}", "By {model_b}"
    return Exhibit(
        "agreement",
        "One model's prediction against the other's",
        f"{_ABOUT}. Darker squares hold more people; on the diagonal the two agree.",
        "agreement_grid",
        grid.assign(reach=reach),
        _SELECTORS,
        {
            "Outcome": "outcome",
            "First model, from": "probability_a",
            "Second model, from": "probability_b",
            "People": "subjects",
        },
        chart(
            layer(
                "rect",
                x=number("probability_a", first),
                x2={"field": "a_end"},
                y=number("probability_b", second),
                y2={"field": "b_end"},
                color=colour("outcome", results.outcome_colours, legend=False),
                opacity=number("subjects", scale={"type": "log", "range": [0.3, 1]}, legend=None),
            ),
            guide(x=number("zero", first), y=number("zero", second), x2={"field": "reach"}, y2={"field": "reach"}),
            height=240,
        ),
        "outcome",
    )


def _groups(results: Results) -> Exhibit:
    groups = results.with_pair(results["agreement_groups"])
    groups = groups.assign(cell=groups.groupby(_SELECTORS, sort=False).ngroup())
    groups = groups.sort_values(["cell", "mean_distance"], ascending=[True, False]).groupby("cell").head(8)
    moved = "Probability placed differently"
    return Exhibit(
        "disagreement",
        "Where they disagree most",
        f"{_ABOUT}, for {{pair}}: the groups in which most probability would have to move between outcomes, on "
        "average, to turn one model's prediction into the other's.",
        "agreement_groups",
        groups.assign(who=joined(groups, ": ", "variable", "group")),
        _SELECTORS,
        {"Group": "who", "People": "subjects", moved: "mean_distance"},
        chart(layer("bar", style={"color": FAINT}, y=category("who"), x=number("mean_distance", moved)), height=BY_ROW),
        half=True,
    )


def _discordance(results: Results) -> Exhibit:
    counts = {"Went first, since left": "first_exit_only", "There, by another way": "occupation_only"}
    counts |= {"Went first, and there": "both", "Neither": "neither", "Not followed that long": "unresolved"}
    return Exhibit(
        "discordance",
        "Going to a state first is not being in it later",
        "People of the study cohort in {origin} at landmark {landmark}, by whether their first move led to each state "
        "(the target first_exit), and whether they were in it at horizon {horizon} (occupation). The chances are "
        "weighted for censoring.",
        "discordance",
        results["discordance"],
        CELL[1:],
        {
            "State": "destination",
            **counts,
            "Chance of going first": "p_first_exit",
            "Chance of being there": "p_occupation",
        },
    )
