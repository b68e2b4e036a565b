"""The search tree, stored as flat arrays, and the operations that modify it.

Only the root stores a board; each simulation replays its moves from there. A node's statistics
are from the perspective of the player to move *at* that node, so its parent negates them. A
child's index is always greater than its parent's.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Float64, Int32, Struct, UInt64
from go_engine.common.jit import inline, jit
from go_engine.common.memory import copy_elements
from go_engine.rules.board import MAX_MOVES, MAX_POLICY_SIZE, NO_MOVE, WHITE, Board, play_move
from go_engine.search.rng import RngState
from go_engine.search.settings import MAX_CONSIDERED_MOVES, SearchSettings

ROOT = 0
NO_NODE = -1
MASKED = -np.inf  # the logit or prior of a move that cannot be selected

_TABLE_ENTRIES_PER_NODE = 4
_MAX_TABLE_SIZE = 2**18  # bounds the time to clear a table between moves

# Node states. Most nodes remain leaves, so the softmax is deferred until a node is expanded.
NEW = 0  # not yet submitted for evaluation
PENDING = 1  # submitted, and waiting for the network
EVALUATED = 2  # its row of `unexpanded_priors` holds logits
EXPANDED = 3  # its row of `unexpanded_priors` holds probabilities
TERMINAL = 4  # the game is over, so the rules score it


class ValueBias(Struct):
    """The observed error of the raw utility, for one node or summed over a bucket of nodes."""

    weighted_error: Float32
    weight: Float32


class Transposition(Struct):
    """The statistics of the most visited node with `position_key`."""

    position_key: UInt64
    visits: Int32
    utility: Float32


class Node(Struct):
    state: Int32
    move: Int32  # the move from the parent to this node
    parent: Int32
    first_child: Int32
    next_sibling: Int32
    best_unexpanded_move: Int32  # the highest-prior move without a child, or NO_MOVE
    visits: Int32
    in_flight_count: Int32  # simulations through this node that are waiting for the network
    prior: Float32
    raw_utility: Float32  # the utility of this node's own evaluation
    utility_sum: Float64
    value_sum: Float64
    score_sum: Float64
    # The state of the corrections to the utility, if they are enabled.
    position_key: UInt64
    bucket_index: Int32
    bias: ValueBias
    raw_squared_score: Float32  # the final score's second moment, by this node's own evaluation


class RootState(Struct):
    """A tree's root position and the state of its current search."""

    board: Board
    history: Annotated[Array, np.uint64, MAX_MOVES + 1]  # position hashes, for superko
    rng: RngState
    cache_salt: UInt64  # trees share cached evaluations only if this is equal
    temperature_factor: Float32  # multiplies the policy temperature when the root is evaluated
    has_restrictions: Bool
    # [colour, move]: the move is masked while the board's move count is below this value.
    restricted_until: Annotated[Array, np.int16, WHITE + 1, MAX_POLICY_SIZE]
    node_count: Int32
    remaining_simulations: Int32  # not yet started
    is_prepared: Bool  # whether the fields below are initialized for the current search
    priors: Annotated[Array, np.float32, MAX_POLICY_SIZE]  # of all moves, with or without a child
    # The state of Gumbel sequential halving.
    considered_moves: Annotated[Array, np.int32, MAX_CONSIDERED_MOVES]  # best first
    noisy_logits: Annotated[Array, np.float32, MAX_POLICY_SIZE]
    considered_count: Int32
    visits_per_round: Int32
    remaining_in_round: Int32


class Tree(NamedTuple):
    """A view of one tree of a BatchedTree.

    `unexpanded_priors[node, move]` is a logit while the node is EVALUATED and a probability once
    it is EXPANDED. It is MASKED if the move is not allowed or already has a child.
    """

    root: RootState
    nodes: Array  # [capacity] of Node
    unexpanded_priors: Array  # [capacity, area + 1]
    ownership: Array  # [capacity, area or 0] of int8; see ownership.py
    bias_buckets: Array  # [table_size] of ValueBias, or [0] if disabled
    transpositions: Array  # [table_size] of Transposition, or [0] if disabled


class BatchedTree(NamedTuple):
    roots: Array  # [tree_count] of RootState
    nodes: Array  # [tree_count, capacity] of Node
    unexpanded_priors: Array  # [tree_count, capacity, area + 1]
    ownership: Array  # [tree_count, capacity, area or 0]
    bias_buckets: Array  # [tree_count, table_size or 0] of ValueBias
    transpositions: Array  # [tree_count, table_size or 0] of Transposition


def create_batched_tree(
    tree_count: int,
    capacity: int,
    board_size: int,
    settings: SearchSettings,
    seed: np.random.SeedSequence,
    ownership_size: int,
) -> BatchedTree:
    """Allocate `tree_count` trees of up to `capacity` nodes, each with its own random stream.

    `ownership_size` is the board's area if the nodes store ownership, and otherwise 0.
    """
    roots = RootState.zeros(tree_count)
    roots["rng"]["state"] = seed.generate_state(tree_count, np.uint64)
    roots["temperature_factor"] = 1
    unexpanded_priors = np.zeros((tree_count, capacity, board_size**2 + 1), np.float32)
    table_size = min(_TABLE_ENTRIES_PER_NODE * capacity, _MAX_TABLE_SIZE)
    return BatchedTree(
        roots,
        Node.zeros(tree_count, capacity),
        unexpanded_priors,
        np.zeros((tree_count, capacity, ownership_size), np.int8),
        ValueBias.zeros(tree_count, table_size if settings.subtree_value_bias else 0),
        Transposition.zeros(tree_count, table_size if settings.share_transpositions else 0),
    )


def get_node_bytes(board_size: int) -> int:
    """Return the memory of one node, with its float32 priors and int8 ownership."""
    return Node.dtype.itemsize + 4 * (board_size**2 + 1) + board_size**2


@inline
def get_tree(trees: BatchedTree, index: int) -> Tree:
    return Tree(
        trees.roots[index],
        trees.nodes[index],
        trees.unexpanded_priors[index],
        trees.ownership[index],
        trees.bias_buckets[index],
        trees.transpositions[index],
    )


@jit
def reset_tree(tree: Tree) -> None:
    """Replace all nodes with an unevaluated root at the same position."""
    tree.root.node_count = 0
    tree.root.remaining_simulations = 0
    _rebuild_bias_buckets(tree)
    for index in range(len(tree.transpositions)):
        tree.transpositions[index].visits = 0
    _add_node(tree, NO_NODE, NO_MOVE, 1.0)


@jit
def begin_search(tree: Tree, simulation_count: int) -> None:
    """Schedule `simulation_count` simulations, limited by the tree's free capacity.

    An unevaluated root gets one additional simulation, which evaluates it.
    """
    free_node_count = len(tree.nodes) - tree.root.node_count
    is_root_new = tree.nodes[ROOT].state == NEW
    tree.root.remaining_simulations = min(simulation_count, free_node_count) + is_root_new
    tree.root.is_prepared = False


@jit
def is_searching(tree: Tree) -> bool:
    return tree.root.remaining_simulations > 0 or tree.nodes[ROOT].in_flight_count > 0


@jit
def has_ownership(tree: Tree) -> bool:
    return tree.ownership.shape[1] > 0


@jit
def get_mean_utility(node: Node) -> float:
    return node.utility_sum / node.visits


@jit
def find_child(tree: Tree, parent: int, move: int) -> int:
    """Return the index of the child of `parent` for `move`, or NO_NODE."""
    child = tree.nodes[parent].first_child
    while child != NO_NODE and tree.nodes[child].move != move:
        child = tree.nodes[child].next_sibling
    return child


@jit
def add_child(tree: Tree, parent: int, move: int) -> int:
    """Create the child of the EXPANDED node `parent` for `move`, and return its index."""
    child = _add_node(tree, parent, move, tree.unexpanded_priors[parent, move])
    tree.unexpanded_priors[parent, move] = MASKED
    if move == tree.nodes[parent].best_unexpanded_move:
        tree.nodes[parent].best_unexpanded_move = argmax(tree.unexpanded_priors[parent])
    return child


@jit
def expand_node(tree: Tree, index: int) -> None:
    """Convert the node's logits to priors if it is EVALUATED; otherwise do nothing."""
    node = tree.nodes[index]
    if node.state == EVALUATED:
        node.best_unexpanded_move = softmax(tree.unexpanded_priors[index])
        node.state = EXPANDED


@jit
def argmax(values: Array) -> int:
    """Return the index of the first maximum, or NO_MOVE if all `values` are MASKED."""
    best_index, max_value = NO_MOVE, MASKED
    for index in range(len(values)):
        if values[index] > max_value:
            best_index, max_value = index, values[index]
    return best_index


@jit
def softmax(values: Array) -> int:
    """Convert logits to probabilities in place and return the argmax. MASKED stays MASKED."""
    best_index = argmax(values)
    max_logit = values[best_index]
    total = np.float32(0)
    for index in range(len(values)):
        if values[index] != MASKED:
            values[index] = math.exp(values[index] - max_logit)
            total += values[index]
    for index in range(len(values)):
        values[index] /= total
    return best_index


@jit
def advance_root(tree: Tree, move: int, max_node_count: int) -> None:
    """Play `move` at the root, and reuse up to `max_node_count` nodes of its subtree."""
    play_move(tree.root.board, tree.root.history, move)
    child = find_child(tree, ROOT, move)
    if child == NO_NODE or max_node_count < 1 or tree.nodes[child].state == TERMINAL:
        reset_tree(tree)
    else:
        _keep_subtree(tree, child, max_node_count)


@jit
def _add_node(tree: Tree, parent: int, move: int, prior: float) -> int:
    index = tree.root.node_count
    tree.root.node_count += 1
    node = tree.nodes[index]
    node.state = NEW
    node.move = move
    node.prior = prior
    node.visits = node.in_flight_count = 0
    node.utility_sum = node.value_sum = node.score_sum = 0.0
    node.bucket_index = 0
    node.bias.weighted_error = node.bias.weight = 0.0
    _link_node(tree, index, parent)
    return index


@jit
def _link_node(tree: Tree, index: int, parent: int) -> None:
    """Make node `index` the first child of `parent`, with no children of its own."""
    node = tree.nodes[index]
    node.parent = parent
    node.first_child = node.next_sibling = NO_NODE
    if parent != NO_NODE:
        node.next_sibling = tree.nodes[parent].first_child
        tree.nodes[parent].first_child = index


@jit
def _keep_subtree(tree: Tree, new_root: int, max_node_count: int) -> None:
    """Compact the oldest `max_node_count` nodes of a subtree to the front of the arrays."""
    nodes = tree.nodes
    kept_count = _assign_new_indices(tree, new_root, max_node_count)
    for index in range(new_root, tree.root.node_count):
        new_index = nodes[index].first_child
        if new_index != NO_NODE:
            nodes[new_index] = nodes[index]
            _link_node(tree, new_index, nodes[new_index].parent)
            for move in range(tree.unexpanded_priors.shape[1]):
                tree.unexpanded_priors[new_index, move] = tree.unexpanded_priors[index, move]
            copy_elements(tree.ownership[index], tree.ownership[new_index], tree.ownership.shape[1])
    tree.root.node_count = kept_count
    tree.root.remaining_simulations = 0
    _rebuild_bias_buckets(tree)


@jit
def _rebuild_bias_buckets(tree: Tree) -> None:
    """Sum the bias of the tree's nodes by bucket, which removes that of dropped nodes."""
    buckets = tree.bias_buckets
    if len(buckets) == 0:
        return
    for index in range(len(buckets)):
        buckets[index].weighted_error = buckets[index].weight = 0.0
    for index in range(tree.root.node_count):
        node = tree.nodes[index]
        buckets[node.bucket_index].weighted_error += node.bias.weighted_error
        buckets[node.bucket_index].weight += node.bias.weight


@jit
def _assign_new_indices(tree: Tree, new_root: int, max_node_count: int) -> int:
    """Select the nodes that `_keep_subtree` keeps, and return their count.

    Kernels cannot allocate, so `first_child` temporarily holds each node's new index, or NO_NODE
    if the node is dropped. The move to a dropped child of a kept node becomes unexpanded again.
    """
    nodes = tree.nodes
    node_count = tree.root.node_count
    for index in range(node_count):
        nodes[index].first_child = NO_NODE
    nodes[new_root].first_child = ROOT
    nodes[new_root].parent = NO_NODE
    kept_count = 1
    for index in range(new_root + 1, node_count):
        node = nodes[index]
        parent = nodes[node.parent]
        if parent.first_child == NO_NODE:
            continue
        if kept_count < max_node_count:
            node.first_child = kept_count
            node.parent = parent.first_child
            kept_count += 1
        else:
            tree.unexpanded_priors[node.parent, node.move] = node.prior
            parent.best_unexpanded_move = argmax(tree.unexpanded_priors[node.parent])
    return kept_count
