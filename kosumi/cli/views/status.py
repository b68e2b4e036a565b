"""A run's status as terminal tables."""

from collections import Counter
from collections.abc import Sequence

from rich import filesize
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from kosumi.monitoring.bottleneck import find_bottleneck, format_busy_shares
from kosumi.monitoring.losses import LOSS_DESCRIPTIONS
from kosumi.monitoring.snapshot import ActorStatus, Resignation, StatusSnapshot, format_duration
from kosumi.monitoring.status import RunStatus


def print_status(status: RunStatus, damage: Sequence[str]) -> None:
    table = render_snapshot(status.snapshot)
    _add_row(table, "Best model", status.best_model_path)
    _add_row(table, "Disk", _format_disk_usage(status))
    for problem in status.snapshot.problems:
        _add_row(table, "Recovered from", problem)
    for description in damage:
        _add_row(table, "Damaged", description, "red")
    Console().print(Group(table, "", _render_actors(status.snapshot.actors)))


def render_snapshot(snapshot: StatusSnapshot) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    state = snapshot.reason or "training"
    _add_row(table, "State", f"{state} ({format_duration(snapshot.seconds)} in total)")
    _add_row(table, "Self-play", _format_selfplay(snapshot))
    if snapshot.resignation is not None:
        _add_row(table, "Resignation", _format_resignation(snapshot.resignation))
    _add_row(table, "Learner", _format_learner(snapshot))
    if snapshot.network is not None:
        _add_row(table, "Network", str(snapshot.network))
    for kind, description in LOSS_DESCRIPTIONS.items():
        if terms := snapshot.losses.get(kind):
            losses = ", ".join(f"{name} {loss:.3f}" for name, loss in terms.items())
            table.add_row(f"Loss, {kind}", Text.assemble(losses, (f"\n({description})", "dim")))
    _add_row(table, "Gate", f"{snapshot.promotions} promotions, {snapshot.rejections} rejections")
    _add_row(table, "Elo", _format_elo(snapshot))
    if bottleneck := find_bottleneck(snapshot.busy_shares):
        _add_row(table, "Busy", format_busy_shares(snapshot.busy_shares))
        _add_row(table, "Bottleneck", f"{bottleneck.role or 'none'}: {bottleneck.advice}")
    state_counts = sorted(Counter(actor.state for actor in snapshot.actors).items())
    _add_row(table, "Actors", ", ".join(f"{count} {state}" for state, count in state_counts))
    for warning in snapshot.warnings:
        _add_row(table, "Warning", warning, "yellow")
    return table


def _render_actors(actors: list[ActorStatus]) -> Table:
    table = Table("Actor", "Node", "Device", "State", "Restarts", box=None, padding=(0, 2, 0, 0))
    for actor in sorted(actors, key=lambda actor: (actor.name, actor.node)):
        table.add_row(actor.name, actor.node, actor.device, actor.state, str(actor.starts - 1))
    return table


def _format_selfplay(snapshot: StatusSnapshot) -> str:
    text = f"{snapshot.games:,} games, {snapshot.positions:,} positions"
    if (rates := snapshot.rates).evaluations:
        text += f"; {60 * rates.games:,.0f} games/min, {rates.evaluations:,.0f} evaluations/s"
    if snapshot.board is not None:
        text += f"; on {snapshot.board}x{snapshot.board} in this stage"
    return text


def _format_learner(snapshot: StatusSnapshot) -> str:
    text = f"{snapshot.steps:,} steps"
    if snapshot.rates.evaluations:
        text += f"; {snapshot.rates.samples:,.0f} samples/s"
    if snapshot.learning_rate is not None:
        text += f"; learning rate {snapshot.learning_rate:.2g}"
    return text


def _format_elo(snapshot: StatusSnapshot) -> str:
    text = f"{snapshot.elo:,.0f} ({snapshot.elo_low:,.0f} to {snapshot.elo_high:,.0f})"
    return f"{text}, where {snapshot.elo_origin}" if snapshot.elo_origin else text


def _format_resignation(resignation: Resignation) -> str:
    text = "disabled until no-resign games calibrate a threshold"
    if resignation.threshold is not None:
        text = f"below {resignation.threshold:.2f}"
    if resignation.false_rate is not None:
        text += f"; false in {resignation.false_rate:.1%} of {resignation.checked} no-resign games"
    return text


def _format_disk_usage(status: RunStatus) -> str:
    text = f"{filesize.decimal(status.snapshot.results_bytes)} of games and models"
    if (hours := status.hours_until_disk_full) is not None:
        growth = filesize.decimal(int(status.snapshot.bytes_per_hour))
        free = filesize.decimal(status.free_bytes)
        text += f", growing {growth} an hour; {free} free, enough for {hours / 24:,.1f} days"
    return text


def _add_row(table: Table, label: str, text: str, style: str | None = None) -> None:
    table.add_row(label, Text(text), style=style)  # as Text, brackets in a path are not markup
