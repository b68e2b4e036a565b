"""The `kosumi init` command."""

from typing import Annotated

from typer import Option

from kosumi.cli.options import DEFAULT_PRESET_HELP, Assignments, OutputFile, Seed, resolve_seed


def initialize_model(
    output_path: OutputFile,
    preset: Annotated[
        str | None,
        Option("--preset", metavar="NAME", help=f"Preset for the model. {DEFAULT_PRESET_HELP}"),
    ] = None,
    assignments: Assignments = None,
    seed: Seed = None,
) -> None:
    """Create a model with random weights."""
    from go_engine.common.files import prepare_new_file
    from kosumi.config.default_preset import choose_preset
    from kosumi.config.loading import parse_assignments, read_preset
    from kosumi.config.schema import Config

    overrides = parse_assignments(assignments or [])
    choice = None
    if preset is None:
        choice = choose_preset(overrides)
        preset = choice.name
    config = Config().with_overrides(read_preset(preset) | overrides)
    prepare_new_file(output_path)
    if choice is not None:
        print(choice)

    # This imports torch, so invalid arguments are rejected first.
    from go_engine.model_io.conversion import create_random_model

    create_random_model(config.model, resolve_seed(seed)).save(output_path)
    print(f"Wrote {output_path}")
