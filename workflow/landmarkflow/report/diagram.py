"""The state diagram: layers from left to right, with arrows that bend round the states in their way."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from landmarkflow.report.charts import INK, category, colour, fixed, layer, number, pixels
from landmarkflow.report.exhibit import Exhibit
from landmarkflow.report.results import Results, with_transition
from landmarkflow.study.graph import StateGraph

# In pixels. A place is x + iy, with y downwards.
_LETTER, _LINE, _BETWEEN_LAYERS, _BETWEEN_ROWS = 8.2, 16, 72, 62
_ALONG = np.linspace(0, 1, 61)
_BENDS = np.array([0, *(side * size for size in range(25, 400, 25) for side in (-1, 1))])


def layers(graph: StateGraph) -> list[int]:
    """The longest route to each state, without the moves that lead back. Absorbing states come last."""
    finished: list[int] = []

    def visit(state: int, path: tuple[int, ...]) -> None:
        if state not in finished and state not in path:
            for following in graph.destinations(state):
                visit(following, (*path, state))
            finished.append(state)

    for state in range(len(graph.states)):
        visit(state, ())
    order, depth = finished[::-1], [0] * len(graph.states)
    for place, state in enumerate(order):
        for following in set(graph.destinations(state)) & set(order[place + 1 :]):
            depth[following] = max(depth[following], depth[state] + 1)
    return [max(depth) if state in graph.absorbing else own for state, own in enumerate(depth)]


@dataclass(frozen=True)
class _Boxes:
    centre: np.ndarray  # (state,)
    half: np.ndarray

    @classmethod
    def of(cls, graph: StateGraph, labels: list[list[str]]) -> "_Boxes":
        half = np.array(
            [max(map(len, lines)) * _LETTER / 2 + 11 + 1j * (len(lines) * _LINE / 2 + 8) for lines in labels]
        )
        depth, centre, left = np.array(layers(graph)), np.zeros(len(labels), complex), 0.0
        pitch = 2 * half.imag.max() + _BETWEEN_ROWS
        for column in np.unique(depth):
            states = np.flatnonzero(depth == column)
            half[states] = half[states].real.max() + 1j * half[states].imag
            rows = np.arange(len(states)) - (len(states) - 1) / 2
            skipped = any(depth[a] < column < depth[b] for a, b in graph.edges)
            if len(states) == 1 and skipped:  # out of the way of the arrows that pass it
                rows = rows + (-0.8 if column % 2 else 0.8)
            centre[states] = left + half[states].real + 1j * pitch * rows
            left += 2 * half[states[0]].real + _BETWEEN_LAYERS
        return cls(centre, half)

    def inside(self, places: np.ndarray, margin: float) -> np.ndarray:
        """(..., state)"""
        apart = places[..., None] - self.centre
        return (np.abs(apart.real) < self.half.real + margin) & (np.abs(apart.imag) < self.half.imag + margin)

    def arrow(self, a: int, b: int, two_way: bool) -> np.ndarray:
        """The least bent parabola that passes no other state, between the rims of its own two."""
        start, end, bends = self.centre[a], self.centre[b], _BENDS + 34 * two_way * (1 - 2 * (_BENDS > 0))
        curves = start + (end - start) * (_ALONG + 2j * bends[:, None] * _ALONG * (1 - _ALONG) / abs(end - start))
        crossings = np.delete(self.inside(curves, 12), [a, b], axis=-1).sum((1, 2))
        fine = np.linspace(0, 1, 601)
        curve = start + (end - start) * (fine + 2j * bends[crossings.argmin()] * fine * (1 - fine) / abs(end - start))
        clear = curve[~self.inside(curve, 2)[:, a] & ~self.inside(curve, 7)[:, b]]
        return clear[np.linspace(0, len(clear) - 1, 21).astype(int)]


def _count_places(arrows: np.ndarray) -> list[complex]:
    """Where each is furthest from other arrows and counts, and else near its arrow's middle."""
    taken: list[complex] = []
    for index, arrow in enumerate(arrows):
        options, obstacles = arrow[4:-4], np.append(np.delete(arrows, index, axis=0), np.array([*taken, 1e9]))
        room = np.abs(options[:, None] - obstacles).min(1).clip(max=24) - 0.02 * np.abs(options - arrow[10])
        taken.append(options[room.argmax()])
    return taken


def state_diagram(results: Results) -> Exhibit:
    graph, counts = results.graph, with_transition(results["transitions"][results["transitions"]["landmark"].isna()])
    labels = [textwrap.wrap(name, 18, break_long_words=False) for name in graph.states]
    boxes = _Boxes.of(graph, labels)
    arrows = np.array([boxes.arrow(a, b, (b, a) in graph.edges) for a, b in graph.edges])
    extent = np.concatenate([boxes.centre - boxes.half, boxes.centre + boxes.half, arrows.ravel()])
    corner = extent.real.min() - 4 + 1j * (extent.imag.min() - 10)

    def at(place: complex, x: str = "x", y: str = "y") -> dict[str, float]:
        return {x: (place - corner).real, y: (place - corner).imag}

    rows: list[dict] = []
    for name, lines, centre, half in zip(graph.states, labels, boxes.centre, boxes.half, strict=True):
        text = at(centre - 0.5j * _LINE * (len(lines) - 1), "text_x", "text_y") | {"label": "\n".join(lines)}
        rows.append({"state": name} | at(centre - half) | at(centre + half, "x2", "y2") | text)
    for edge, (arrow, place, row) in enumerate(
        zip(arrows, _count_places(arrows), counts.to_dict("records"), strict=True)
    ):
        rows += [{"edge": edge, "step": step} | at(point) for step, point in enumerate(arrow)]
        head = at(arrow[-1]) | {"angle": np.degrees(np.angle(arrow[-1] - arrow[-2])) + 90 + 360}
        rows.append(row | head | at(place, "text_x", "text_y") | {"count": f"{row['transitions']:,}"})
    is_state, is_head, grey = "datum.state", "datum.count", {"color": "#5b636e", "tooltip": False}
    ink, words = colour("state", results.outcome_colours, legend=False), pixels("text_x", "text_y")
    box = {"cornerRadius": 6, "fillOpacity": 0.16, "strokeWidth": 1.5, "tooltip": False}
    name_style = {"fontSize": 13, "fontWeight": "bold", "lineBreak": "\n", "lineHeight": _LINE, "tooltip": False}
    spec = fixed(
        layer(
            "line",
            "isValid(datum.step)",
            grey | {"strokeWidth": 1.2},
            **pixels(),
            detail=category("edge"),
            order=number("step"),
        ),
        layer(
            "point",
            is_head,
            grey | {"shape": "triangle", "filled": True},
            **pixels(),
            angle=number("angle", scale=None),
        ),
        layer(
            "text",
            is_head,
            {"stroke": "white", "strokeWidth": 6, "strokeJoin": "round"},
            **words,
            text=category("count"),
        ),
        layer("text", is_head, {"color": INK}, **words, text=category("count")),
        layer("rect", is_state, box, **pixels(), x2={"field": "x2"}, y2={"field": "y2"}, fill=ink, stroke=ink),
        layer("text", is_state, name_style, **words, text=category("label")),
        width=(extent - corner).real.max() + 4,
        height=(extent - corner).imag.max() + 10,
    )
    caption = "Moves in the study cohort, over all of follow-up."
    columns = {"Transition": "transition", "Moves": "transitions"}
    return Exhibit(
        "states",
        "States and transitions",
        caption,
        "transitions",
        pd.DataFrame(rows),
        [],
        {**columns},
        spec,
        half=spec["width"] < 700,
    )
