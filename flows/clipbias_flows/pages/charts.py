"""Scales data for the `plot` macro, which draws in the unit square."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Line = Sequence[tuple[float, float]]


def line_chart(lines: Sequence[Line]) -> dict[str, Any]:
    (x_low, x_span, x_ticks), (y_low, y_span, y_ticks) = (
        axis([point[index] for line in lines for point in line]) for index in (0, 1)
    )
    scaled = [[((x - x_low) / x_span, (y - y_low) / y_span) for x, y in line] for line in lines]
    return {"lines": scaled, "x_ticks": x_ticks, "y_ticks": y_ticks}


def polyline(line: Line, width: float, height: float, x_power: float) -> str:
    """The `points` of an SVG line, to a tenth of a pixel."""
    x, y = np.reshape(line, (-1, 2)).T
    return "%.1f,%.1f " * len(x) % tuple(np.column_stack([width * x**x_power, height * (1 - y)]).ravel().tolist())


def axis(values: list[float]) -> tuple[float, float, list[tuple[float, str]]]:
    """Its start, its length, and ticks at round numbers."""
    low, span = min(values), (max(values) - min(values)) or 1.0
    magnitude = 10.0 ** math.floor(math.log10(span / 5))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= span / 5)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor((low + span) / step) + 1)]
    return low, span, [((tick - low) / span, f"{tick:g}") for tick in ticks]
