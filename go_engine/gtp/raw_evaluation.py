"""KataGo's `kata-raw-nn` command, from which LizzieYzy draws its policy and ownership maps."""

from go_engine.common.arrays import Array
from go_engine.gtp.arguments import ArgumentReader, GtpSyntaxError
from go_engine.play.session import GameSession
from go_engine.rules.board import WHITE
from go_engine.rules.symmetry import SYMMETRY_COUNT

_SYMMETRY_NAMES = [str(symmetry) for symmetry in range(SYMMETRY_COUNT)]


def handle_raw_evaluation(session: GameSession, arguments: ArgumentReader) -> str:
    """Return the network's output without search. Each symmetry reports the mean of all eight."""
    requested_name = arguments.read_word().lower()
    arguments.expect_end()
    names = [name for name in _SYMMETRY_NAMES if requested_name in (name, "all")]
    if not names:
        raise GtpSyntaxError
    text = _format_evaluation(session)
    return "\n".join(f"symmetry {name}\n{text}" for name in names)


def _format_evaluation(session: GameSession) -> str:
    game = session.game
    evaluation = session.engine.evaluate(game)
    white_sign = 1 if game.to_move == WHITE else -1
    white_winrate = (1 + white_sign * evaluation.value) / 2
    lines = [f"whiteWin {white_winrate:.6f}", f"whiteLoss {1 - white_winrate:.6f}", "noResult 0"]
    if evaluation.score is not None:
        lines.append(f"whiteLead {white_sign * evaluation.score:.3f}")
    lines += ["policy", *_format_rows(evaluation.policy[:-1].reshape(game.size, game.size))]
    lines.append(f"policyPass {evaluation.policy[-1]:.6f}")
    if evaluation.ownership is not None:
        lines += ["whiteOwnership", *_format_rows(white_sign * evaluation.ownership)]
    return "\n".join(lines)


def _format_rows(grid: Array) -> list[str]:
    return [" ".join(f"{value:.6f}" for value in row) for row in grid]
