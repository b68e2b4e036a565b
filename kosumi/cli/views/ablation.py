"""Ablation results as a table with a plot, or as JSON."""

import json
from collections.abc import Sequence

import numpy as np
from rich import box
from rich.console import Console, Group
from rich.table import Table

from kosumi.offline.ablation import VariantResult

_PLOT_WIDTH = 29  # characters


def print_ablation(results: Sequence[VariantResult]) -> None:
    Console().print(Group(_build_table(results), "", _build_plot(results)))


def format_ablation_json(results: Sequence[VariantResult]) -> str:
    variants = {
        result.name: {
            "parameters": result.cost.parameters,
            "operations": result.cost.operations,
            "held_out_losses": result.held_out_losses,
            "elo": result.rating.elo,
            "low": result.rating.low,
            "high": result.rating.high,
        }
        for result in results
    }
    return json.dumps(variants, indent=2)


def _build_table(results: Sequence[VariantResult]) -> Table:
    loss_terms = list(results[0].held_out_losses)
    table = Table("Variant", box=box.SIMPLE_HEAD, padding=0, title="Held-out losses and Elo")
    for heading in ("Parameters", "MFLOP", *map(str.capitalize, loss_terms), "Elo", "95%"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, cost, losses, rating in results:
        table.add_row(
            name,
            f"{cost.parameters:,}",
            f"{cost.operations / 1e6:,.1f}",
            *(f"{losses[term]:.3f}" for term in loss_terms),
            f"{rating.elo:+.0f}",
            f"±{rating.high - rating.elo:.0f}",
        )
    return table


def _build_plot(results: Sequence[VariantResult]) -> Table:
    total_losses = [sum(result.held_out_losses.values()) for result in results]
    loss_axis, loss_rows = _plot_intervals([(loss, loss, loss) for loss in total_losses], ".3f")
    elo_axis, elo_rows = _plot_intervals([result.rating for result in results], "+.0f")
    plot = Table("", f"Held-out loss\n{loss_axis}", f"Elo\n{elo_axis}", box=box.SQUARE)
    for result, loss_row, elo_row in zip(results, loss_rows, elo_rows, strict=True):
        plot.add_row(result.name, loss_row, elo_row)
    return plot


def _plot_intervals(
    intervals: Sequence[tuple[float, float, float]], format_spec: str
) -> tuple[str, list[str]]:
    """Return the axis labels, and one error bar for each `(value, low, high)` in `intervals`."""
    minimum = float(np.min(intervals))
    maximum = float(np.max(intervals))
    left_label = format(minimum, format_spec)
    axis = left_label + format(maximum, format_spec).rjust(_PLOT_WIDTH - len(left_label))
    columns = np.interp(intervals, (minimum, maximum), (0, _PLOT_WIDTH - 1)).round().astype(int)
    return axis, [
        " " * low + "─" * (value - low) + "●" + "─" * (high - value) for value, low, high in columns
    ]
