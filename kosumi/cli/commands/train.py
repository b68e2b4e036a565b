"""`kosumi train`."""

import logging
import math
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import DEFAULT_PRESET_HELP, Assignments, Seed

if TYPE_CHECKING:
    from kosumi.config.default_preset import PresetChoice
    from kosumi.config.schema import FlatSettings
    from kosumi.run.budget import TrainingBudget
    from kosumi.run.startup import RunRequest

logger = logging.getLogger(__name__)


def run_training(
    directory: Annotated[
        Path | None, Option("--run", metavar="DIR", help="The run directory.")
    ] = None,
    preset: Annotated[
        str | None, Option("--preset", metavar="NAME", help=f"Base settings. {DEFAULT_PRESET_HELP}")
    ] = None,
    config_path: Annotated[
        Path | None, Option("--config", metavar="FILE", help="Base settings from a TOML file.")
    ] = None,
    assignments: Assignments = None,
    minutes: Annotated[
        float | None, Option("--minutes", help="Wall-time limit. Default: no limit.")
    ] = None,
    step_count: Annotated[
        int | None,
        Option("--steps", min=1, max=10**15, help="Stop at this total of training steps."),
    ] = None,
    position_count: Annotated[
        int | None,
        Option("--positions", min=1, max=10**15, help="Stop at this total of self-play positions."),
    ] = None,
    seed: Seed = None,
    origin: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Continue this model, with its own settings."),
    ] = None,
    address: Annotated[
        str | None,
        Option("--address", metavar="RAY", help="Use a running Ray cluster: auto or HOST:PORT."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Run each role briefly, and report memory and speed.")
    ] = False,
) -> None:
    """Start or resume a training run. Ctrl-C stops it cleanly."""
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    from kosumi.config.loading import parse_assignments, read_preset, read_settings_file
    from kosumi.run.budget import TrainingBudget
    from kosumi.run.startup import RunRequest

    if minutes is not None and not 0 < minutes < math.inf:
        raise KosumiError(f"--minutes must be above 0, not {minutes:g}")
    if preset is not None and config_path is not None:
        raise KosumiError("give --preset or --config, not both; a file may set preset = 'NAME'")
    base = None if preset is None else read_preset(preset)
    if config_path is not None:
        base = read_settings_file(config_path)
    overrides = parse_assignments(assignments or []) | ({} if seed is None else {"seed": seed})
    if dry_run:
        from kosumi.cli.views.dry_run import print_dry_run

        if base is None and _needs_preset(directory, origin):
            print(choice := _choose_preset(overrides, address=None))
            base = read_preset(choice.name)
        print_dry_run(directory, base, overrides, origin)
    elif directory is None:
        raise KosumiError("give --run DIR, the directory in which to store the run")
    else:
        budget = TrainingBudget(step_count or math.inf, position_count or math.inf)
        _train(RunRequest(directory, base, overrides, origin), address, deadline, budget)


def _needs_preset(directory: Path | None, origin: Path | None) -> bool:
    """Return whether neither a stored run nor a model supplies the base settings."""
    from kosumi.run.directory import RunDirectory

    return origin is None and not (directory and RunDirectory(directory).exists())


def _choose_preset(overrides: "FlatSettings", address: str | None) -> "PresetChoice":
    from kosumi.config.default_preset import choose_preset

    if not address:
        return choose_preset(overrides)
    from kosumi.farm.cluster import has_cluster_gpu  # imports Ray, which must follow the launcher

    return choose_preset(overrides, has_cluster_gpu, "the cluster")


def _train(
    request: "RunRequest", address: str | None, deadline: float | None, budget: "TrainingBudget"
) -> None:
    from kosumi.cli.views.training import TrainingDisplay, print_next_steps
    from kosumi.config.loading import read_preset
    from kosumi.farm.launcher import join_cluster, start_local_ray
    from kosumi.monitoring.logs import open_training_log
    from kosumi.run.startup import open_run

    # In this order, an unreachable cluster creates no run, and a rejected run starts no Ray.
    with join_cluster(address) if address else nullcontext():
        choice = None
        if request.base is None and _needs_preset(request.directory, request.origin):
            choice = _choose_preset(request.overrides, address)
            request = request._replace(base=read_preset(choice.name))
        with (
            open_run(request) as context,
            TrainingDisplay(deadline, budget) as display,
            open_training_log(context.run.log_path, display.show_message) as problems,
            nullcontext() if address else start_local_ray(),
        ):
            from kosumi.farm.driver import run_farm  # imports Ray, which must follow the launcher

            if choice is not None:
                logger.info("%s", choice)
                display.show_message(str(choice))
            display.show_changes(context.changes)
            run_farm(context, deadline, problems, display, budget)
    print_next_steps(request.directory)
