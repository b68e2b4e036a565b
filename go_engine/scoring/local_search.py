"""Monte Carlo tree search with RAVE, for the area score of one fight.

It finds the forced sequences that plain playouts miss, in zones too large for an exact search.
"""

import math
from typing import Annotated

import numpy as np

from go_engine.common.arrays import Array, Float32, Int32, Int64, Struct
from go_engine.common.jit import jit
from go_engine.rules.board import BLACK, BORDER, CELL_COUNT, EMPTY, NEIGHBOUR_OFFSETS, WHITE, Board
from go_engine.scoring.fights import Fight
from go_engine.scoring.playouts import Ownership, count_passes, play_to_end
from go_engine.scoring.tactics import NO_CELL, copy_position, is_playable, play_cell
from go_engine.search.rng import RngState

_MIN_SIMULATIONS = 100
_MAX_SIMULATIONS = 10_000
_SIMULATION_OVERHEAD = 10  # in cells of a zone
_MAX_DEPTH = 64
_EXPANSION_VISITS = 3
_NODES_PER_SIMULATION = 8
_EXPLORATION = 0.15
_RAVE_EQUIVALENT_VISITS = 300


class _Node(Struct):
    """Rewards are the share of the zone, from 0 to 1, for the player who moved into the node."""

    cell: Int32
    first_child: Int32
    child_count: Int32
    visits: Int32
    reward_sum: Float32
    rave_visits: Int32
    rave_reward_sum: Float32


class _SearchState(Struct):
    start: Board
    board: Board
    rng: RngState
    node_count: Int64
    path: Annotated[Array, np.int64, _MAX_DEPTH]  # node indices, from the root
    first_players: Annotated[Array, np.uint8, CELL_COUNT]  # see `play_to_end`
    owner_counts: Annotated[Array, np.int64, WHITE + 1, CELL_COUNT]


def refine_ownership(ownership: Ownership, fights: list[Fight], budget: int) -> Ownership:
    """Return `ownership` with the `owned` fractions in each of `fights` replaced by a search's.

    Each fight gets simulations in proportion to its stake. One costs `budget` the size of its zone.
    """
    owned = ownership.owned.copy()
    total_cost = sum((len(fight.zone) + _SIMULATION_OVERHEAD) * fight.stake for fight in fights)
    for fight in fights:
        simulation_count = min(_MAX_SIMULATIONS, int(budget * fight.stake / total_cost / 2))
        if simulation_count >= _MIN_SIMULATIONS:
            results = [_search_fight(fight, colour, simulation_count) for colour in (BLACK, WHITE)]
            owned[:, fight.zone] = np.mean(results, axis=0)[:, fight.zone]
    return ownership._replace(owned=owned)


def _search_fight(fight: Fight, first_colour: int, simulation_count: int) -> Array:
    """Return the `owned` fractions over the second half of the simulations, with a fixed seed."""
    state = _SearchState.new()
    state.node_count = 1
    copy_position(fight.board, state.start)
    state.start.to_move = first_colour
    nodes = _Node.zeros(_NODES_PER_SIMULATION * simulation_count)
    for _ in range(2):
        state.owner_counts.fill(0)
        _run_simulations(state, nodes, fight.zone, simulation_count // 2)
    return state.owner_counts / (simulation_count // 2)


@jit
def _run_simulations(state: _SearchState, nodes: Array, zone: Array, count: int) -> None:
    board = state.board
    for _ in range(count):
        copy_position(state.start, board)
        state.first_players.fill(EMPTY)
        depth = index = pass_count = 0
        cell = ko_cell = NO_CELL
        while pass_count < 2 and depth < _MAX_DEPTH - 1:
            node = nodes[index]
            if node.child_count == 0 and not _expand(state, nodes, node, zone, ko_cell):
                play_to_end(board, zone, cell, ko_cell, state.first_players, state.rng)
                break
            depth += 1
            index = state.path[depth] = _select_child(nodes, node)
            cell = int(np.int64(nodes[index].cell))
            pass_count = count_passes(pass_count, cell, ko_cell)
            _, ko_cell = play_cell(board, cell)
        _back_up(state, nodes, depth, _score_zone(state, zone))


@jit
def _expand(state: _SearchState, nodes: Array, node: _Node, zone: Array, ko_cell: int) -> bool:
    """Add the pass and the playable cells as children, if `node` has enough visits and they fit."""
    if node.visits < _EXPANSION_VISITS or state.node_count + len(zone) >= len(nodes):
        return False
    node.first_child = state.node_count
    node.child_count = 1
    for cell in zone:
        if is_playable(state.board, cell, ko_cell):
            nodes[node.first_child + node.child_count].cell = cell
            node.child_count += 1
    state.node_count += node.child_count
    return True


@jit
def _select_child(nodes: Array, parent: _Node) -> int:
    best_index = 0
    best_value = -math.inf
    log_visits = math.log(parent.visits)
    for index in range(parent.first_child, parent.first_child + parent.child_count):
        child = nodes[index]
        rave_weight = child.rave_visits / (1 + child.rave_visits / _RAVE_EQUIVALENT_VISITS)
        rave_reward = child.rave_reward_sum / max(child.rave_visits, 1)
        # The optimistic prior of one visit makes the search try every move.
        reward_sum = 1 + child.reward_sum + rave_weight * rave_reward
        value = reward_sum / (1 + child.visits + rave_weight)
        value += _EXPLORATION * math.sqrt(log_visits / (1 + child.visits))
        if value > best_value:
            best_index, best_value = index, value
    return best_index


@jit
def _score_zone(state: _SearchState, zone: Array) -> float:
    """Count the owner of each cell of `zone`, and return Black's share of them."""
    stones = state.board.stones
    black_lead = 0
    for cell in zone:
        owner = stones[cell]
        if owner == EMPTY:
            for offset in NEIGHBOUR_OFFSETS:
                owner |= stones[cell + offset] * (stones[cell + offset] != BORDER)
        if owner in (BLACK, WHITE):
            state.owner_counts[owner, cell] += 1
            black_lead += 1 if owner == BLACK else -1
    return (1 + black_lead / len(zone)) / 2


@jit
def _back_up(state: _SearchState, nodes: Array, leaf_depth: int, black_reward: float) -> None:
    """Update the nodes on the path, and their siblings whose move the same colour played later."""
    for depth in range(leaf_depth, 0, -1):
        colour = BLACK + (state.start.to_move + depth) % 2
        reward = black_reward if colour == BLACK else 1 - black_reward
        node = nodes[state.path[depth]]
        node.visits += 1
        node.reward_sum += reward
        state.first_players[node.cell] = colour
        parent = nodes[state.path[depth - 1]]
        # The first child is the pass, which every playout ends with.
        for index in range(parent.first_child + 1, parent.first_child + parent.child_count):
            if state.first_players[nodes[index].cell] == colour:
                nodes[index].rave_visits += 1
                nodes[index].rave_reward_sum += reward
    nodes[0].visits += 1
