"""Root selection from Danihelka et al., "Policy improvement by planning with Gumbel" (2022).

The Gumbel-top-k trick samples a few moves without replacement. Sequential halving then visits them
in rounds, and drops the worse half after each. This improves the policy even with very few
simulations.
"""

import math

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.search.rng import sample_gumbel
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import (
    MASKED,
    NO_NODE,
    ROOT,
    Tree,
    add_child,
    find_child,
    get_mean_utility,
    softmax,
)

_VISIT_OFFSET = 50  # c_visit in the paper
_MIN_PRIOR = 1e-30


@jit
def begin_sequential_halving(tree: Tree, settings: SearchSettings, add_noise: bool) -> None:
    """Select the moves to consider, and divide the remaining simulations among the rounds."""
    root = tree.root
    max_count = max(1, min(settings.considered_moves, root.remaining_simulations))
    root.considered_count = _select_top_moves(tree, settings, max_count, add_noise)
    round_count = max(1, math.ceil(math.log2(root.considered_count)))
    root.visits_per_round = root.remaining_simulations // round_count
    _begin_round(tree)


@jit
def select_child(tree: Tree, settings: SearchSettings) -> int:
    """Return the root's child to visit next, creating it if necessary.

    Returns NO_NODE at the end of a round while any of its simulations is in flight.
    """
    root = tree.root
    if root.remaining_in_round == 0:
        if tree.nodes[ROOT].in_flight_count > 0:
            return NO_NODE
        _sort_considered_moves(tree, settings)
        if root.considered_count > 2:
            root.considered_count = (root.considered_count + 1) // 2
        _begin_round(tree)
    # A round visits the considered moves round-robin, starting with the best.
    move = root.considered_moves[-root.remaining_in_round % root.considered_count]
    child = find_child(tree, ROOT, move)
    return add_child(tree, ROOT, move) if child == NO_NODE else child


@jit
def select_move(tree: Tree, settings: SearchSettings) -> int:
    """Return the highest-scoring move of the last round."""
    _sort_considered_moves(tree, settings)
    return tree.root.considered_moves[0]


@jit
def fill_policy_target(tree: Tree, settings: SearchSettings, target: Array) -> None:
    """Fill `target`, [area + 1], with the improved policy, softmax(logits + sigma(completed Q)).

    The completed Q-value of a visited move is its mean utility. For all other moves it is the mixed
    utility, which is subtracted throughout so that their logits need no update.

    The root temperature applies only among the visited moves. Otherwise, every training iteration
    would move probability to the hundreds of bad moves that the search never refutes.
    """
    utility_scale = _compute_utility_scale(tree, settings)
    mixed_utility = _compute_mixed_utility(tree)
    temperature = _compute_root_temperature(tree, settings)
    logit_offset = _compute_logit_offset(tree, temperature)
    for move in range(len(target)):
        prior = tree.root.priors[move]
        target[move] = MASKED if prior == MASKED else _to_logit(prior)
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:
        child = tree.nodes[index]
        advantage = -get_mean_utility(child) - mixed_utility
        logit = target[child.move] / temperature + logit_offset
        target[child.move] = logit + utility_scale * advantage
        index = child.next_sibling
    softmax(target)


@jit
def _to_logit(prior: float) -> float:
    return math.log(max(prior, _MIN_PRIOR))


@jit
def _compute_root_temperature(tree: Tree, settings: SearchSettings) -> float:
    board = tree.root.board
    opening_weight = math.pow(0.5, board.move_count / board.width)
    opening_factor = 1 + (settings.opening_temperature_factor - 1) * opening_weight
    return settings.root_temperature * opening_factor


@jit
def _compute_logit_offset(tree: Tree, temperature: float) -> float:
    """Return the offset that preserves the visited moves' total prior under `temperature`."""
    prior_sum = tempered_sum = _MIN_PRIOR
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:
        logit = _to_logit(tree.nodes[index].prior)
        prior_sum += math.exp(logit)
        tempered_sum += math.exp(logit / temperature)
        index = tree.nodes[index].next_sibling
    return math.log(prior_sum / tempered_sum)


@jit
def _select_top_moves(tree: Tree, settings: SearchSettings, max_count: int, add_noise: bool) -> int:
    """Fill `considered_moves` with up to `max_count` moves by noisy logit, and return the count."""
    root = tree.root
    temperature = _compute_root_temperature(tree, settings)
    count = 0
    for move in range(tree.unexpanded_priors.shape[1]):
        if root.priors[move] == MASKED:
            continue
        noise = sample_gumbel(root.rng) if add_noise else 0.0
        noisy_logit = _to_logit(root.priors[move]) / temperature + noise
        root.noisy_logits[move] = noisy_logit
        index = count
        while index > 0 and noisy_logit > root.noisy_logits[root.considered_moves[index - 1]]:
            if index < max_count:
                root.considered_moves[index] = root.considered_moves[index - 1]
            index -= 1
        if index < max_count:
            root.considered_moves[index] = move
        count = min(count + 1, max_count)
    return count


@jit
def _begin_round(tree: Tree) -> None:
    root = tree.root
    visits_per_move = max(1, root.visits_per_round // root.considered_count)
    root.remaining_in_round = root.considered_count * visits_per_move


@jit
def _compute_utility_scale(tree: Tree, settings: SearchSettings) -> float:
    """Return the slope of the paper's sigma transform, (c_visit + max visits) * c_scale."""
    max_visits = 0
    child = tree.nodes[ROOT].first_child
    while child != NO_NODE:
        max_visits = max(max_visits, tree.nodes[child].visits)
        child = tree.nodes[child].next_sibling
    return (_VISIT_OFFSET + max_visits) * settings.q_scale


@jit
def _compute_mixed_utility(tree: Tree) -> float:
    """Return v_mix: the root's raw utility mixed with its children's prior-weighted mean."""
    visits = 0
    prior_sum = _MIN_PRIOR
    weighted_utility_sum = 0.0
    index = tree.nodes[ROOT].first_child
    while index != NO_NODE:
        child = tree.nodes[index]
        visits += child.visits
        prior_sum += child.prior
        weighted_utility_sum -= child.prior * get_mean_utility(child)
        index = child.next_sibling
    return (tree.nodes[ROOT].raw_utility + visits * weighted_utility_sum / prior_sum) / (1 + visits)


@jit
def _score_move(tree: Tree, move: int, utility_scale: float) -> float:
    """Return gumbel + logit + sigma(Q) for `move`, or MASKED if it is unvisited."""
    child = find_child(tree, ROOT, move)
    if child == NO_NODE:
        return MASKED
    return tree.root.noisy_logits[move] - utility_scale * get_mean_utility(tree.nodes[child])


@jit
def _sort_considered_moves(tree: Tree, settings: SearchSettings) -> None:
    """Sort the considered moves by descending score, with a stable insertion sort."""
    moves = tree.root.considered_moves
    utility_scale = _compute_utility_scale(tree, settings)
    for start in range(1, tree.root.considered_count):
        score = _score_move(tree, moves[start], utility_scale)
        index = start
        while index > 0 and score > _score_move(tree, moves[index - 1], utility_scale):
            moves[index - 1], moves[index] = moves[index], moves[index - 1]
            index -= 1
