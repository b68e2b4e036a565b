"""The `kosumi analysis` command. It also takes KataGo's flags, which have a single dash."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from kosumi.cli.options import Backend, SearchThreads, Seed, resolve_thread_count

_KATAGO_NETWORK_SUFFIXES = (".bin", ".bin.gz")


def serve_analysis(
    model: Annotated[
        Path | None,
        Option(
            "--model",
            "-model",
            metavar="MODEL",
            help="Model file or run directory. Default, and in place of a KataGo network "
            "(*.bin.gz): the bundled model.",
        ),
    ] = None,
    visits: Annotated[
        int | None,
        Option("--visits", min=1, help="Visits for a query without maxVisits. Default: 500."),
    ] = None,
    threads: SearchThreads = None,
    backend: Backend = "auto",
    seed: Seed = None,
    config_paths: Annotated[
        list[Path] | None,
        Option("--config", "-config", metavar="FILE", help="KataGo configuration file."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--override-config",
            "-override-config",
            metavar="KEY=VALUE,...",
            help="Settings that replace those of the configuration file.",
        ),
    ] = None,
    quit_without_waiting: Annotated[
        bool,
        Option(
            "--quit-without-waiting",
            "-quit-without-waiting",
            help="At the end of the input, terminate the pending queries.",
        ),
    ] = False,
    # Some versions of KaTrain pass these two, which have no effect.
    human_model: Annotated[str | None, Option("-human-model", hidden=True)] = None,
    analysis_threads: Annotated[int | None, Option("-analysis-threads", hidden=True)] = None,
) -> None:
    """Run KataGo's JSON analysis protocol on standard input and output, for KaTrain and Ogatak."""
    from go_engine.analysis.config_file import load_config
    from go_engine.analysis.server import AnalysisServer
    from kosumi.api import Game, load

    visit_overrides = [f"maxVisits={visits}"] if visits else []
    config = load_config(config_paths or [], [*(overrides or []), *visit_overrides])
    if model and model.name.endswith(_KATAGO_NETWORK_SUFFIXES):
        print(f"{model} is for KataGo, so Kosumi uses its bundled model", file=sys.stderr)
        model = None
    thread_count = resolve_thread_count(threads or config.threads)
    engine = load(model, backend=backend, threads=thread_count, seed=seed)
    # KaTrain and Ogatak look for these words. The first search loads or compiles the kernels.
    print("Kosumi is starting", file=sys.stderr)
    engine.search_batch([Game(engine.spec.size)], visits=1)
    print("Started, ready to begin handling requests", file=sys.stderr)
    server = AnalysisServer(engine, config, sys.stdout.buffer)
    server.serve(sys.stdin.buffer, waits_for_queue=not quit_without_waiting)
