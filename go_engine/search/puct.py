"""PUCT selection as in AlphaGo Zero: visit the move that maximizes Q + U.

U = c_puct * P * sqrt(N) / (1 + n), where P is the move's prior, n is its visit count, and N is the
parent's visit count.
"""

import math

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import NO_MOVE
from go_engine.search.rng import sample_log_gamma, sample_uniform
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import (
    MASKED,
    NO_NODE,
    PENDING,
    ROOT,
    Node,
    Tree,
    add_child,
    argmax,
    find_child,
    get_mean_utility,
    softmax,
)

_MIN_LCB_VISIT_FRACTION = 0.15  # relative to the most visited move


@jit
def select_child(tree: Tree, parent: int, settings: SearchSettings) -> int:
    """Return the child of `parent` with the highest PUCT score, creating it if necessary.

    Returns NO_NODE if every allowed move leads to a PENDING child.
    """
    node = tree.nodes[parent]
    exploration_scale = settings.exploration * math.sqrt(node.visits + node.in_flight_count)
    best_child, best_score = NO_NODE, -math.inf
    index = node.first_child
    while index != NO_NODE:
        child = tree.nodes[index]
        if child.state != PENDING:
            # Virtual loss: each simulation in flight counts as a loss until it is backed up.
            visits = child.visits + child.in_flight_count
            utility = -(child.utility_sum + child.in_flight_count) / visits
            score = utility + exploration_scale * child.prior / (1 + visits)
            if score > best_score:
                best_child, best_score = index, score
        index = child.next_sibling
    # Unexpanded moves share one first-play urgency (FPU), so only the highest prior can win.
    move = node.best_unexpanded_move
    if move != NO_MOVE:
        fpu = get_mean_utility(node) * settings.untried_at_parent - settings.untried_penalty
        if fpu + exploration_scale * tree.unexpanded_priors[parent, move] > best_score:
            return add_child(tree, parent, move)
    return best_child


@jit
def add_dirichlet_noise(tree: Tree, settings: SearchSettings) -> None:
    """Mix Dirichlet noise into `root.priors`, and update the copies that selection reads."""
    root = tree.root
    unexpanded_priors = tree.unexpanded_priors[ROOT]
    noise = root.noisy_logits[: len(unexpanded_priors)]  # scratch space until Gumbel fills it
    for move in range(len(noise)):
        is_allowed = root.priors[move] != MASKED
        noise[move] = sample_log_gamma(root.rng, settings.dirichlet_alpha) if is_allowed else MASKED
    softmax(noise)  # normalized Gamma samples have a Dirichlet distribution
    for move in range(len(noise)):
        if root.priors[move] != MASKED:
            root.priors[move] += settings.dirichlet_weight * (noise[move] - root.priors[move])
        if unexpanded_priors[move] != MASKED:
            unexpanded_priors[move] = root.priors[move]
    tree.nodes[ROOT].best_unexpanded_move = argmax(unexpanded_priors)
    child = tree.nodes[ROOT].first_child
    while child != NO_NODE:
        tree.nodes[child].prior = root.priors[tree.nodes[child].move]
        child = tree.nodes[child].next_sibling


@jit
def get_visit_rank(child: Node) -> float:
    """Return a sort key that orders moves by visits and breaks ties by utility."""
    return child.visits - get_mean_utility(child) / 4


@jit
def select_most_visited_move(tree: Tree) -> int:
    """Return the most visited root move, or the highest-prior move if none has a visit."""
    best_move, best_rank = tree.nodes[ROOT].best_unexpanded_move, -math.inf
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:
        child = tree.nodes[index]
        rank = get_visit_rank(child)
        if rank > best_rank:
            best_move, best_rank = child.move, rank
        index = child.next_sibling
    return best_move


@jit
def sample_move(tree: Tree) -> int:
    """Sample a root move in proportion to visits; without visits, return the highest-prior move."""
    move = tree.nodes[ROOT].best_unexpanded_move
    total_visits = 0
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:  # weighted reservoir sampling
        child = tree.nodes[index]
        total_visits += child.visits
        if sample_uniform(tree.root.rng) * total_visits < child.visits:
            move = child.move
        index = child.next_sibling
    return move


@jit
def select_lcb_move(tree: Tree, lcb_coefficient: float) -> int:
    """Return the well-visited root move with the highest lower confidence bound (LCB) on utility.

    Visit counts lag behind what the search has just found, and the bound does not. An
    `lcb_coefficient` of 0 selects the most visited move.
    """
    best_move = select_most_visited_move(tree)
    index = tree.nodes[ROOT].first_child
    if lcb_coefficient == 0 or index == NO_NODE:
        return best_move
    min_visits = _MIN_LCB_VISIT_FRACTION * tree.nodes[find_child(tree, ROOT, best_move)].visits
    best_bound = -math.inf
    while index != NO_NODE:
        child = tree.nodes[index]
        bound = -get_mean_utility(child) - lcb_coefficient / math.sqrt(child.visits)
        if child.visits >= min_visits and bound > best_bound:
            best_move, best_bound = child.move, bound
        index = child.next_sibling
    return best_move


@jit
def fill_policy_target(tree: Tree, target: Array) -> None:
    """Fill `target`, [area + 1], with the visit distribution, or the priors if there is none."""
    for move in range(len(target)):
        target[move] = MASKED if tree.root.priors[move] == MASKED else 0
    total_visits = 0
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:
        child = tree.nodes[index]
        target[child.move] = child.visits
        total_visits += child.visits
        index = child.next_sibling
    for move in range(len(target)):
        target[move] = target[move] / total_visits if total_visits else tree.root.priors[move]
