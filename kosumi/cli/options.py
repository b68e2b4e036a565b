"""Options and arguments that several commands share.

Each states its flag, so a command may give the parameter any Python name.
"""

import os
import secrets
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DEFAULT_PRESET_HELP = "Default: fast9, or fast9-gpu with a GPU."
PLAYER_HELP = "A MODEL, gnugo, random, or gtp:COMMAND."
_MAX_DEFAULT_SEARCH_THREADS = 8  # each adds memory and contention for the GIL

RunPath = Annotated[Path, Option("--run", metavar="DIR", help="Run directory.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override one setting. Repeatable. `kosumi config` lists the keys.",
    ),
]
Seed = Annotated[int | None, Option("--seed", min=0, help="Random seed. Default: a random one.")]

ModelPath = Annotated[
    Path | None,
    Option(
        "--model", metavar="MODEL", help="Model file or run directory. Default: the bundled model."
    ),
]
ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="Model file, exported model or run directory.")
]
OutputFile = Annotated[
    Path, Option("--out", metavar="FILE", help="Output file, which must not exist.")
]

Visits = Annotated[int, Option("--visits", min=1, max=1_000_000, help="Search visits per move.")]
LevelNumber = Annotated[
    int,
    Option("--level", min=1, max=10, help="Strength, from 1, for beginners, to 10, full strength."),
]
Backend = Annotated[
    Literal["auto", "int8", "cpu", "cuda", "mps"],
    Option(
        "--backend",
        help="Inference backend. int8 is quantized and runs on the CPU; cpu, cuda and mps are "
        "torch devices; auto is cuda if available, otherwise int8.",
    ),
]
Threads = Annotated[int, Option("--threads", min=1, max=1024, help="CPU threads for inference.")]
SearchThreads = Annotated[
    int | None,
    Option(
        "--threads",
        min=1,
        max=1024,
        help=f"CPU threads. Default: one per core, up to {_MAX_DEFAULT_SEARCH_THREADS}.",
    ),
]
Rules = Annotated[
    str,
    Option(
        "--rules",
        metavar="RULES",
        help="Rule set: chinese, japanese, korean, aga, new-zealand, ing or tromp-taylor.",
    ),
]

SecondsPerMove = Annotated[
    float | None,
    Option("--seconds", min=0.001, help="Search time per move for models. Replaces --visits."),
]
MatchBoardSize = Annotated[
    int | None, Option("--size", help="Board size. Default: the first model's, or 9.")
]
MatchKomi = Annotated[
    float | None, Option("--komi", help="Komi. Default: the first model's, or 7.5.")
]
MatchThreads = Annotated[
    int | None, Option("--jobs", min=1, help="Number of threads. Default: one per core, up to 8.")
]

GamesRunPath = Annotated[
    Path | None,
    Option(
        "--run",
        metavar="DIR",
        help="Run whose games to train on. Default: MODEL, if it is a run directory.",
    ),
]
StepCount = Annotated[int, Option("--steps", min=1, max=10**9, help="Number of training steps.")]
TrainingGameCount = Annotated[
    int, Option("--last", min=10, help="Number of the run's newest games to train on.")
]


def resolve_thread_count(thread_count: int | None) -> int:
    """Return `thread_count`, or the default of `SearchThreads` if it was omitted."""
    return thread_count or min(os.process_cpu_count() or 1, _MAX_DEFAULT_SEARCH_THREADS)


def resolve_seed(seed: int | None) -> int:
    """Return `seed`, or a random seed if `--seed` was omitted."""
    return secrets.randbits(31) if seed is None else seed
