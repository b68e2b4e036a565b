"""`kosumi bench`, which runs the speed suite or one of the subcommands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from go_engine.common.errors import KosumiError
from kosumi.cli.commands.bench import components, play, training
from kosumi.cli.commands.bench.options import Seconds, limit_threads
from kosumi.cli.options import AsJson
from kosumi.cli.views.bench import print_suite

app = typer.Typer()
for module in (components, play, training):
    app.add_typer(module.app)


def _create_file_option(flag: str, help_text: str) -> typer.models.OptionInfo:
    return Option(flag, metavar="PATH", exists=True, dir_okay=False, help=help_text)


@app.callback(invoke_without_command=True)
def run_all_benchmarks(
    context: typer.Context,
    katago_program: Annotated[
        Path | None, _create_file_option("--katago", "A KataGo executable to compare with.")
    ] = None,
    katago_model: Annotated[
        Path | None, _create_file_option("--katago-model", "A 6x96 network for --katago.")
    ] = None,
    leela_zero_program: Annotated[
        Path | None, _create_file_option("--leelaz", "A Leela Zero executable to compare with.")
    ] = None,
    seconds: Seconds = 2,
    as_json: AsJson = False,
) -> None:
    """Measure speed and memory. Use an idle machine.

    Without a subcommand, benchmark every component on one core, and compare with KataGo and
    Leela Zero if their paths are given.
    """
    if context.invoked_subcommand is not None:
        return
    if (katago_program is None) != (katago_model is None):
        raise KosumiError("--katago and --katago-model must be given together")
    limit_threads(1)
    from kosumi.bench.suite import BaselineEngines, run_suite
    from kosumi.cli.views.progress import track_progress

    if leela_zero_program is not None:
        leela_zero_program = leela_zero_program.absolute()  # a bare name would be looked up on PATH
    baselines = BaselineEngines(katago_program, katago_model, leela_zero_program)
    print_suite(run_suite(baselines, seconds, track_progress), as_json)
