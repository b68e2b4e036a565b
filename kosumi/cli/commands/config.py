"""The `kosumi config` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import DEFAULT_PRESET_HELP, AsJson

if TYPE_CHECKING:
    from kosumi.config.schema import Config


def show_config(
    query: Annotated[
        str | None,
        Argument(metavar="WORD", help="Show only settings with this in their key or description."),
    ] = None,
    preset: Annotated[
        str | None,
        Option("--preset", metavar="NAME", help=f"Preset to show. {DEFAULT_PRESET_HELP}"),
    ] = None,
    run_directory: Annotated[
        Path | None, Option("--run", metavar="DIR", help="Show this run's values.")
    ] = None,
    as_json: AsJson = False,
    as_markdown: Annotated[
        bool, Option("--markdown", help="Print the reference page, docs/settings.md.")
    ] = False,
) -> None:
    """List the settings, with their values, ranges and descriptions."""
    from kosumi.cli.views.settings import format_settings, format_settings_json
    from kosumi.cli.views.settings_markdown import format_settings_markdown
    from kosumi.config.default_preset import choose_preset
    from kosumi.config.lookup import find_settings
    from kosumi.config.reference import describe_settings

    if as_markdown:
        if as_json or (query, preset, run_directory) != (None, None, None):
            raise KosumiError("--markdown cannot be combined with WORD, --preset, --run or --json")
        print(format_settings_markdown())
        return
    choice = choose_preset({}) if preset is None and run_directory is None else None
    config = _load_config(choice.name if choice else preset, run_directory)
    settings = describe_settings(type(config))
    if query is not None:
        settings = find_settings(query, settings)
    if choice is not None and not as_json:
        print(choice, file=sys.stderr)
    print(format_settings_json(settings, config) if as_json else format_settings(settings, config))


def _load_config(preset: str | None, run_directory: Path | None) -> "Config":
    from kosumi.config.loading import read_preset
    from kosumi.config.schema import Config
    from kosumi.run.directory import RunDirectory

    if run_directory is None:
        assert preset is not None
        return Config().with_overrides(read_preset(preset))
    if preset is not None:
        raise KosumiError("--preset and --run are mutually exclusive")
    run = RunDirectory.open_existing(run_directory)
    return run.apply_growth(run.load_config())
