"""The options that the benchmarks share, and their application."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from go_engine.model_io.model_file import Model
    from kosumi.config.schema import Config

BoardSize = Annotated[int, Option("--size", min=5, max=19, help="Board size.")]
Seconds = Annotated[
    float, Option("--seconds", min=0.01, max=86_400, help="Duration of each measurement.")
]
ThreadCount = Annotated[int, Option("--threads", min=1, max=1024, help="Number of CPU threads.")]
Preset = Annotated[
    str, Option("--preset", metavar="NAME", help="The preset that supplies all other settings.")
]
PresetBoardSize = Annotated[int | None, Option("--size", help="Board size. Default: the preset's.")]
BlockCount = Annotated[
    int | None, Option("--blocks", help="Number of trunk blocks. Default: the preset's.")
]
ChannelCount = Annotated[
    int | None, Option("--channels", help="Number of trunk channels. Default: the preset's.")
]
GameCount = Annotated[int, Option("--games", min=1, max=10_000, help="Number of games.")]
FirstSeed = Annotated[int, Option("--seed", min=1, help="GNU Go's seed in the first game.")]
GnuGoLevel = Annotated[int, Option("--gnugo-level", min=0, max=10, help="GNU Go's level.")]


def limit_threads(thread_count: int) -> None:
    """Set the OpenMP thread count. Call this before torch is imported."""
    os.environ["OMP_NUM_THREADS"] = str(thread_count)  # on Arm, torch ignores other limits


def create_config_and_model(
    preset: str,
    board_size: int | None,
    block_count: int | None,
    channel_count: int | None,
    assignments: Sequence[str] = (),
) -> tuple["Config", "Model"]:
    """Return `preset` with the given overrides, and a model for it.

    The model has random weights, which take as long to evaluate as trained ones.
    """
    from kosumi.config.loading import parse_assignments, read_preset
    from kosumi.config.schema import Config

    options = {
        "model.size": board_size,
        "model.network.blocks": block_count,
        "model.network.channels": channel_count,
    }
    overrides = {key: value for key, value in options.items() if value is not None}
    config = Config().with_overrides(
        read_preset(preset) | overrides | parse_assignments(assignments)
    )
    # This imports torch, so it comes after the validation of the settings.
    from go_engine.model_io.conversion import create_random_model

    return config, create_random_model(config.model, seed=0)
