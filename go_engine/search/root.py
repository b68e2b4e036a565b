"""Dispatches the operations at the root to PUCT or Gumbel. Interior nodes always use PUCT."""

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.search import gumbel, puct
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import NO_NODE, ROOT, Tree, expand_node


@jit
def select_child(tree: Tree, settings: SearchSettings) -> int:
    """Return the root's child to visit next, or NO_NODE to wait for pending evaluations."""
    _prepare_root(tree, settings)
    if settings.gumbel:
        return gumbel.select_child(tree, settings)
    return puct.select_child(tree, ROOT, settings)


@jit
def select_move(tree: Tree, settings: SearchSettings) -> int:
    """Return the move to play. The root must be evaluated, with no simulation in flight."""
    _prepare_root(tree, settings)
    if settings.gumbel:
        return gumbel.select_move(tree, settings)
    if _should_sample_move(tree, settings):
        return puct.sample_move(tree)
    return puct.select_lcb_move(tree, settings.caution)


@jit
def fill_policy_target(tree: Tree, settings: SearchSettings, target: Array) -> None:
    """Fill `target`, [area + 1], with the search policy. Moves not allowed get MASKED."""
    _prepare_root(tree, settings)
    if settings.gumbel:
        gumbel.fill_policy_target(tree, settings, target)
    else:
        puct.fill_policy_target(tree, target)


@jit
def _should_sample_move(tree: Tree, settings: SearchSettings) -> bool:
    return tree.root.board.move_count < settings.varied_moves


@jit
def _prepare_root(tree: Tree, settings: SearchSettings) -> None:
    """Collect the root's priors and sample its noise, once per search."""
    root = tree.root
    if root.is_prepared:
        return
    root.is_prepared = True
    expand_node(tree, ROOT)
    for move in range(tree.unexpanded_priors.shape[1]):
        root.priors[move] = tree.unexpanded_priors[ROOT, move]
    child = tree.nodes[ROOT].first_child
    while child != NO_NODE:
        root.priors[tree.nodes[child].move] = tree.nodes[child].prior
        child = tree.nodes[child].next_sibling
    if settings.dirichlet_weight > 0:
        puct.add_dirichlet_noise(tree, settings)
    if settings.gumbel:
        gumbel.begin_sequential_halving(tree, settings, _should_sample_move(tree, settings))
