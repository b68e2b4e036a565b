"""Computes the geometry of line charts, which the template draws as SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 420, 190
MAX_CHART_POINTS = 300  # per series
_TARGET_TICK_COUNT = 5
_MAX_SECONDS_IN_MINUTES = 3 * 3600
_COUNT_UNITS = {"billions": 1e9, "millions": 1e6}


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, ...]]  # (x, value) or (x, value, low, high)
    is_scatter: bool = False


class PlottedSeries(NamedTuple):
    """A series in SVG coordinates."""

    name: str
    colour_index: int  # from 1, counting the empty series too, so that charts agree
    is_scatter: bool
    points: list[tuple[float, float]]
    band: list[tuple[float, float]]  # the outline of the interval


class Chart(NamedTuple):
    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[PlottedSeries]
    markers: list[float]  # the x coordinate of each of the axis's markers


class XAxis(NamedTuple):
    """A horizontal axis from 0 to `end`, which several charts share."""

    label: str
    unit: float  # the ticks' labels are multiples of this
    end: float
    markers: Sequence[float] = ()


class _Scale:
    """Maps a range with round ends that covers `values` to coordinates from `start` to `end`."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values), max(values)
        min_step = (high - low or abs(high) or 1) / _TARGET_TICK_COUNT
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(step for step in magnitude * np.array([1, 2, 5, 10]) if step >= min_step)
        first_index = math.floor(low / step)
        last_index = max(first_index + 1, math.ceil(high / step))
        self._tick_values = np.arange(first_index, last_index + 1) * step
        self._coordinate_range = start, end

    def to_coordinate(self, value: float) -> float:
        value_range = self._tick_values[[0, -1]]
        return round(float(np.interp(value, value_range, self._coordinate_range)), 1)

    def get_ticks(self) -> list[tuple[float, str]]:
        return [
            (self.to_coordinate(value), f"{round(value, 9):,.10g}")
            for value in self._tick_values.tolist()
        ]


def create_time_axis(end_seconds: float, marker_seconds: Sequence[float] = ()) -> XAxis:
    name, unit = ("hours", 3600) if end_seconds > _MAX_SECONDS_IN_MINUTES else ("minutes", 60)
    return XAxis(f"{name} of training", unit, end_seconds, marker_seconds)


def create_count_axis(counted_name: str, end: float) -> XAxis:
    name, unit = next((item for item in _COUNT_UNITS.items() if end >= item[1]), ("thousands", 1e3))
    return XAxis(f"{name} of {counted_name}", unit, end)


def subsample[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` evenly spaced items, including the first and the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]


def create_chart(title: str, axis: XAxis, *all_series: Series) -> Chart | None:
    """Return None if no series has a point."""
    if not (points := [point for series in all_series for point in series.points]):
        return None
    x_scale = _Scale([0, axis.end / axis.unit], 0, WIDTH)
    y_scale = _Scale([value for point in points for value in point[1:]], HEIGHT, 0)

    def plot_column(series: Series, column: int) -> list[tuple[float, float]]:
        return [
            (x_scale.to_coordinate(point[0] / axis.unit), y_scale.to_coordinate(point[column]))
            for point in series.points
            if column < len(point)
        ]

    def plot_series(series: Series, colour_index: int) -> PlottedSeries:
        band = plot_column(series, 2) + plot_column(series, 3)[::-1]
        line = plot_column(series, 1)
        return PlottedSeries(series.name, colour_index, series.is_scatter, line, band)

    plotted = [
        plot_series(series, index) for index, series in enumerate(all_series, 1) if series.points
    ]
    markers = [x_scale.to_coordinate(marker / axis.unit) for marker in axis.markers]
    return Chart(title, axis.label, x_scale.get_ticks(), y_scale.get_ticks(), plotted, markers)
