"""The `kosumi gtp` command."""

import sys
from typing import Annotated

from typer import Option

from kosumi.cli.options import Backend, LevelNumber, ModelPath, Rules, Seed, Threads


def serve_gtp(
    model: ModelPath = None,
    level: LevelNumber = 10,
    visits: Annotated[
        int | None,
        Option(
            "--visits",
            min=1,
            max=1_000_000,
            help="Maximum search visits per move. Default: no limit with a clock, 800 without.",
        ),
    ] = None,
    rules: Rules = "chinese",
    resign: Annotated[
        bool, Option("--resign/--no-resign", help="Resign when the win rate falls below 2%.")
    ] = True,
    ponder: Annotated[
        bool, Option("--ponder/--no-ponder", help="Search during the opponent's turn.")
    ] = False,
    name: Annotated[
        str,
        Option(
            "--name",
            metavar="TEXT",
            help="Name to report. Lizzie shows score and ownership if it starts with KataGo.",
        ),
    ] = "Kosumi",
    threads: Threads = 1,
    backend: Backend = "auto",
    seed: Seed = None,
) -> None:
    """Run a Go Text Protocol (GTP) engine on standard input and output."""
    from go_engine.gtp.protocol import Channel
    from go_engine.gtp.server import GtpServer
    from go_engine.play.levels import Level
    from go_engine.play.session import GameSession, SessionOptions
    from go_engine.rules.rule_sets import parse_rules
    from kosumi.api import load

    options = SessionOptions(parse_rules(rules), visits, resign, ponder, level=Level(level, seed))
    session = GameSession(load(model, backend=backend, threads=threads, seed=seed), options)
    # With sys.stdin itself, the interpreter would wait at exit for the thread that is reading it.
    input_stream = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    GtpServer(session, Channel(input_stream, sys.stdout), name).serve()
