"""The state diagram. States stand on a circle, so no arrow passes through one."""

import numpy as np
import pandas as pd

from landmarkflow.report.exhibit import Exhibit, category, chart, colour, layer, number
from landmarkflow.report.results import Results

_NODE = 13  # radius in pixels


def state_diagram(results: Results) -> Exhibit:
    graph, counts = results.graph, results["transitions"][results["transitions"]["landmark"].isna()]
    size = len(graph.states)
    radius = max(95, 22 * size)
    angle = np.pi * (1 + (2 * np.arange(size) + (size > 2)) / size)  # clockwise from the upper left
    place = radius * np.exp(1j * angle)  # x + iy, with y downwards
    rows = []
    for name, centre in zip(graph.states, place, strict=True):
        side = -1 if centre.imag < -1 else 1
        rows.append(
            {
                "kind": "state",
                "state": name,
                "x": centre.real,
                "y": centre.imag,
                "label_y": centre.imag + side * (_NODE + 11),
            }
        )
    segments = []
    for a, b in graph.edges:
        heading = (place[b] - place[a]) / abs(place[b] - place[a])
        aside = -9j * heading * ((b, a) in graph.edges)
        segments.append(
            (place[a] + aside + heading * (_NODE + 3), place[b] + aside - heading * (_NODE + 9), heading, aside)
        )
    lines = np.array([np.linspace(start, end, 40) for start, end, *_ in segments])
    taken: list[complex] = []
    for index, ((start, end, heading, aside), row) in enumerate(zip(segments, counts.to_dict("records"), strict=True)):
        # A count goes where it is furthest from other arrows and counts, and else near the middle.
        options = lines[index, 9:31] + aside
        obstacles = np.concatenate([np.delete(lines, index, axis=0).ravel(), taken, place])
        room = np.abs(options[:, None] - obstacles).min(1).clip(max=22) - 0.02 * np.abs(options - (start + end) / 2)
        taken.append(label := options[room.argmax()])
        ends = {
            "x": start.real,
            "y": start.imag,
            "x2": end.real,
            "y2": end.imag,
            "label_x": label.real,
            "label_y": label.imag,
        }
        rows.append(
            row
            | ends
            | {"kind": "edge", "angle": np.degrees(np.angle(heading)) + 90, "count": f"{row['transitions']:,}"}
        )
    half_width, low, high = radius + 45, place.imag.min() - 40, place.imag.max() + 40

    def at(x: str, y: str) -> dict:
        across = number(x, axis=None, scale={"domain": [-half_width, half_width], "nice": False})
        return {"x": across, "y": number(y, axis=None, scale={"domain": [high, low], "nice": False})}

    edge, state, ink = "datum.kind == 'edge'", "datum.kind == 'state'", {"color": "#555555", "tooltip": None}
    halo = {"stroke": "white", "strokeWidth": 6, "strokeJoin": "round", "tooltip": None}
    spec = chart(
        layer("rule", edge, ink, **at("x", "y"), x2={"field": "x2"}, y2={"field": "y2"}),
        layer(
            "point", edge, ink | {"shape": "triangle", "size": 80}, **at("x2", "y2"), angle=number("angle", scale=None)
        ),
        layer("text", edge, halo, **at("label_x", "label_y"), text=category("count")),
        layer("text", edge, {"tooltip": None}, **at("label_x", "label_y"), text=category("count")),
        layer(
            "point",
            state,
            {"size": 4 * _NODE**2, "tooltip": None},
            **at("x", "y"),
            color=colour("state", results.outcome_colours) | {"legend": None},
        ),
        layer(
            "text",
            state,
            {"fontSize": 13, "fontWeight": "bold", "limit": 130, "tooltip": None},
            **at("x", "label_y"),
            text=category("state"),
        ),
        height=round(high - low),
        width=2 * half_width,
    )
    caption = "Transitions observed over all of follow-up."
    return Exhibit(
        "states",
        "States and transitions",
        caption,
        "transitions",
        pd.DataFrame(rows),
        [],
        ["from", "to", "transitions"],
        spec,
    )
