"""The `kosumi play` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import Backend, LevelNumber, ModelPath, Rules, Seed, Visits

if TYPE_CHECKING:
    from go_engine.play.session import GameSession

_DEFAULT_BOARD_SIZE = 9
_AREA_SCORING_KOMI = 7.5
_TERRITORY_SCORING_KOMI = 6.5
_HANDICAP_GAME_KOMI = 0.5


def play_game(
    context: Context,
    model: ModelPath = None,
    level: LevelNumber = 10,
    board_size: Annotated[
        int,
        Option("--size", help="Board size. Default: 9, or the only size that the model supports."),
    ] = 0,
    colour: Annotated[
        Literal["black", "white"], Option("--colour", help="The colour that you play.")
    ] = "black",
    komi: Annotated[
        float | None,
        Option(
            "--komi",
            help="Points added to White's score. Default: 7.5, 6.5 under Japanese and Korean "
            "rules, or 0.5 with handicap.",
        ),
    ] = None,
    handicap: Annotated[
        int, Option("--handicap", min=0, help="Number of handicap stones for Black.")
    ] = 0,
    rules: Rules = "chinese",
    record_path: Annotated[
        Path | None,
        Option(
            "--load",
            metavar="FILE",
            help="Continue an SGF, NGF or GIB record. By default you play the side to move, with "
            "the record's rules and komi.",
        ),
    ] = None,
    move_number: Annotated[
        int | None,
        Option("--move", min=1, help="With --load, start before the move with this number."),
    ] = None,
    visits: Visits = 800,
    backend: Backend = "auto",
    seed: Seed = None,
) -> None:
    """Play a game against a model in the terminal."""
    if record_path is None and move_number is not None:
        raise KosumiError("--move needs --load FILE")
    if record_path is not None and (board_size or handicap):
        raise KosumiError("--size and --handicap cannot be used with --load: the record sets them")
    from rich.console import Console

    from go_engine.play.levels import Level
    from go_engine.play.session import GameSession, SessionOptions
    from go_engine.rules.colours import COLOURS_BY_GTP_NAME
    from go_engine.rules.rule_sets import parse_rules
    from kosumi.api import load
    from kosumi.cli.views.terminal_game import TerminalGame, load_record

    options = SessionOptions(parse_rules(rules), visits, level=Level(level, seed))
    user_colour = COLOURS_BY_GTP_NAME[colour]
    console = Console()
    with console.status("Loading. The first start compiles kernels, for about a minute..."):
        session = GameSession(load(model, backend=backend, seed=seed), options)
        if record_path is None:
            _start_new_game(session, board_size, handicap)
        else:
            load_record(session, record_path, move_number)
            if not _is_given(context, "colour"):
                user_colour = session.game.to_move
            if _is_given(context, "rules"):
                session.set_rules(options.rules)
        if komi is not None:
            session.game.komi = komi
        session.warm_up()
    # Backspace can leave part of a multibyte character in a terminal's input.
    sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
    TerminalGame(session, user_colour, console).run()


def _start_new_game(session: "GameSession", board_size: int, handicap: int) -> None:
    """Start a game with the default komi. A `board_size` of 0 selects the default size."""
    from go_engine.rules.game import Game
    from go_engine.rules.handicap import get_free_handicap_points

    spec = session.engine.spec
    if not board_size:
        board_size = _DEFAULT_BOARD_SIZE if spec.supports_size(_DEFAULT_BOARD_SIZE) else spec.size
    has_territory_scoring = session.options.rules.has_territory_scoring
    komi = _TERRITORY_SCORING_KOMI if has_territory_scoring else _AREA_SCORING_KOMI
    session.start_game(Game(board_size), komi=_HANDICAP_GAME_KOMI if handicap else komi)
    area = board_size * board_size
    if handicap >= area:
        raise KosumiError(
            f"--handicap must be less than {area} on {board_size}x{board_size}, not {handicap}"
        )
    if handicap > 1:
        session.start_handicap_game(get_free_handicap_points(board_size, handicap))


def _is_given(context: Context, parameter_name: str) -> bool:
    source = context.get_parameter_source(parameter_name)
    return source is not None and source.name == "COMMANDLINE"
