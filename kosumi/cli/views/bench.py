"""The output of `kosumi bench`, as text or JSON."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kosumi.bench.strength_curve import CurvePoint

_NAME_WIDTH = 40


def print_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    """Print the result of one benchmark."""
    if as_json:
        print(json.dumps(metrics, indent=2))
    else:
        _print_table(metrics)


def print_suite(sections: Iterable[tuple[str, dict[str, Any]]], as_json: bool) -> None:
    """Print each pair of a title and its metrics as soon as `sections` yields it.

    With `as_json`, the titles go to standard error as progress, and standard output receives
    one object at the end.
    """
    metrics_by_title = {}
    for title, metrics in sections:
        metrics_by_title[title] = metrics
        if as_json:
            print(title, file=sys.stderr)
        else:
            print(title)
            _print_table(metrics, indent="  ")
    if as_json:
        print(json.dumps(metrics_by_title, indent=2))


def describe_curve_point(point: "CurvePoint") -> tuple[str, dict[str, Any]]:
    """Return the title and the metrics of `point`, for `print_suite`."""
    title = f"Model {point.model_number} on {point.board_size}x{point.board_size}"
    return title, {"hours": point.seconds / 3600, **point.score._asdict()}


def _print_table(metrics: dict[str, Any], indent: str = "") -> None:
    for name, value in metrics.items():
        print(f"{indent}{name.replace('_', ' '):{_NAME_WIDTH}}{_format_value(value)}", flush=True)


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    return str(value)
