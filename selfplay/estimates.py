"""Reads a completed search's estimates for one move, from Black's perspective."""

from go_engine.common.jit import jit
from go_engine.rules.board import BLACK
from go_engine.search.tree import NO_NODE, ROOT, Tree, find_child, get_mean_utility


@jit
def estimate_move(tree: Tree, move: int) -> tuple[float, float]:
    """Return Black's mean utility after `move`, and Black's mean lead without komi.

    An unvisited move gets the root's estimates.
    """
    board = tree.root.board
    child = find_child(tree, ROOT, move)
    node = tree.nodes[ROOT if child == NO_NODE else child]
    is_black_to_move_at_node = (board.to_move == BLACK) == (child == NO_NODE)
    sign = 1 if is_black_to_move_at_node else -1
    return sign * get_mean_utility(node), sign * node.score_sum / node.visits + board.komi
