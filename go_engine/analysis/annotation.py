"""Adds a review to the record that it was made from."""

from collections.abc import Iterable

from go_engine.analysis.review import Estimate, GameReview, ReviewedMove
from go_engine.analysis.sgf_tree import SgfNode
from go_engine.rules.board import get_opponent
from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import to_gtp, to_sgf

_MOVE_ANNOTATIONS = {"BM", "DO", "IT", "TE"}  # SGF allows one of these in a node
_SETUP_PROPERTIES = {"AB", "AW", "AE"}


def annotate_record(root: SgfNode, review: GameReview, mistakes: Iterable[ReviewedMove]) -> None:
    """Add each move's estimate to the main line of `root`, and a variation for each mistake."""
    board_size = review.final_position.size
    main_line = list(root.iterate_main_line())
    # The index in `main_line` of each move. A nonstandard node can hold several.
    indices = [index for index, node in enumerate(main_line) for _ in range(_count_moves(node))]
    _set_winrate(root, review.initial_estimate)
    for move, index in zip(review.moves, indices, strict=True):
        _set_winrate(main_line[index], move.estimate)
        main_line[index].append_comment(f"Kosumi: {move.estimate}.")
    for move in mistakes:
        index = indices[move.number - 1]
        node = main_line[index]
        node.append_comment(_describe_mistake(move, board_size))
        if _MOVE_ANNOTATIONS.isdisjoint(node.properties):
            node.properties["BM"] = ["1"]
        # Otherwise the parent node is not the position before the move.
        if index > 0 and _count_moves(node) == 1 and _SETUP_PROPERTIES.isdisjoint(node.properties):
            _add_variation(main_line[index - 1], move, board_size)


def _count_moves(node: SgfNode) -> int:
    return sum(len(node.properties.get(letter, ())) for letter in COLOUR_LETTERS.values())


def _set_winrate(node: SgfNode, estimate: Estimate) -> None:
    node.properties["SBKV"] = [f"{100 * estimate.winrate:.1f}"]  # Sabaki plots this property


def _describe_mistake(move: ReviewedMove, board_size: int) -> str:
    loss = f"{move.winrate_lost:.0%} in win rate"
    if move.points_lost is not None:
        loss = f"{move.points_lost:.1f} points and {loss}"
    played, best = (to_gtp(point, board_size) for point in (move.point, move.best_line[0]))
    return f"{played} lost {loss}. Better: {best}."


def _add_variation(parent: SgfNode, move: ReviewedMove, board_size: int) -> None:
    node, colour = parent, move.colour
    for point in move.best_line:
        node = node.add_child()
        node.properties[COLOUR_LETTERS[colour]] = [to_sgf(point, board_size)]
        colour = get_opponent(colour)
    played = to_gtp(move.point, board_size)
    parent.children[-1].append_comment(f"Kosumi prefers this to {played}.")
