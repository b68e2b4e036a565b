"""`kosumi status`."""

import json
from typing import Annotated

from typer import Option

from kosumi.cli.options import AsJson, RunPath


def show_status(
    directory: RunPath,
    as_json: AsJson = False,
    should_verify: Annotated[
        bool, Option("--verify", help="Check every file for corruption, not only the newest.")
    ] = False,
) -> None:
    """Show the status of a live or stopped run."""
    from kosumi.cli.views.progress import track_progress
    from kosumi.cli.views.status import print_status
    from kosumi.monitoring.damage import find_all_damage, find_recent_damage
    from kosumi.monitoring.status import read_status
    from kosumi.run.directory import RunDirectory

    run = RunDirectory.open_existing(directory)
    damage = find_all_damage(run, track_progress) if should_verify else find_recent_damage(run)
    status = read_status(run)
    if as_json:
        print(json.dumps(status.to_fields() | {"damage": damage}, indent=2))
    else:
        print_status(status, damage)
