"""The Typer application, and the entry point that prints each user error as one line."""

import signal
import sys
from typing import Annotated

import typer

from go_engine.common.errors import KosumiError, format_error
from kosumi.cli.commands import (
    ablate,
    analysis,
    config,
    distill,
    exchange,
    games,
    gtp,
    init,
    match,
    play,
    pretrain,
    prune,
    report,
    review,
    rollback,
    status,
    stop,
    tournament,
    train,
)
from kosumi.cli.commands.bench import suite

_USAGE_ERROR_STATUS = 2
_COMMANDS_WITH_EXTERNAL_ENGINES = {"match", "tournament", "bench"}

app = typer.Typer(
    help="Train a Go player from random weights by self-play, and play against it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("train")(train.run_training)
app.command("config")(config.show_config)
app.command("status")(status.show_status)
app.command("stop")(stop.stop_run)
app.command("rollback")(rollback.roll_back)
app.command("report")(report.write_report)
app.command("games")(games.export_games)
app.command("gtp")(gtp.serve_gtp)
app.command("analysis")(analysis.serve_analysis)
app.command("review")(review.review_record)
app.command("play")(play.play_game)
app.command("match")(match.run_match)
app.command("tournament")(tournament.run_tournament)
app.command("init")(init.initialize_model)
app.command("export")(exchange.export_model)
app.command("import")(exchange.import_model)
app.command("prune")(prune.prune_model)
app.command("distill")(distill.distill_model)
app.command("pretrain")(pretrain.pretrain_model)
app.command("ablate")(ablate.run_ablation)
app.add_typer(suite.app, name="bench")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib import metadata

        print(f"kosumi {metadata.version('kosumi')}")
        raise typer.Exit


@app.callback()
def _prepare_command(
    context: typer.Context,
    show_version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that precede the command name, and handle SIGTERM."""
    # SIGTERM's default action would skip the cleanup that kills the engines.
    if context.invoked_subcommand in _COMMANDS_WITH_EXTERNAL_ENGINES:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def main() -> None:
    try:
        sys.exit(app(prog_name="kosumi", standalone_mode=False))
    except typer.TyperException as error:  # a usage error, or the help for an empty command line
        print(error.format_message(), file=sys.stderr)
        sys.exit(_USAGE_ERROR_STATUS)
    except (KosumiError, OSError) as error:
        sys.exit(f"kosumi: {format_error(error)}")
    except ModuleNotFoundError as error:  # the player install omits the training libraries
        sys.exit(
            f"kosumi: this command needs the Python module {error.name}, which is not installed: "
            "run `pip install .` in the Kosumi checkout for the full install"
        )
