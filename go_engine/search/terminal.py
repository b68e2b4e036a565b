"""Detects and scores the positions at which a simulation ends without the network."""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import BLACK, MAX_MOVES, Board, get_komi_for_mover
from go_engine.rules.scoring import score_area
from go_engine.search.backup import backup_value, compute_utility
from go_engine.search.ownership import store_final_ownership
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import TERMINAL, Tree, has_ownership


@jit
def is_terminal(board: Board, move_cap: int) -> bool:
    return board.consecutive_pass_count >= 2 or board.move_count >= min(move_cap, MAX_MOVES)


@jit
def compute_final_score(board: Board, scratch_owners: Array) -> float:
    """Return the area score, including komi, for the player to move."""
    black_lead = score_area(board, scratch_owners)
    return float(black_lead if board.to_move == BLACK else -black_lead) + get_komi_for_mover(board)


@jit
def backup_terminal(
    tree: Tree, node_index: int, board: Board, scratch_owners: Array, settings: SearchSettings
) -> None:
    score = compute_final_score(board, scratch_owners)
    value = np.sign(score)
    utility = compute_utility(value, score, settings.score_weight, board.width)
    tree.nodes[node_index].state = TERMINAL
    if has_ownership(tree):
        store_final_ownership(scratch_owners, board.width, tree.ownership[node_index])
    backup_value(tree, node_index, value, score, 0.0, utility, settings)
