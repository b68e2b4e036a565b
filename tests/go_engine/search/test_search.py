import functools

import numpy as np
import pytest

from evaluator.match import MatchScore, generate_openings, play_games
from go_engine.common.errors import KosumiError
from go_engine.inference.backend import Prediction
from go_engine.inference.factory import load_backend
from go_engine.network.features import AFTER_PASS, CAPTURES
from go_engine.rules.board import BLACK, REPETITION, WHITE, check_legality, get_cell, get_opponent
from go_engine.rules.coordinates import from_gtp
from go_engine.rules.game import Game
from go_engine.search import root
from go_engine.search.searcher import MoveRestriction, Searcher
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import EXPANDED, MASKED, NO_NODE, ROOT
from tests.support.boards import (
    get_move_mask,
    parse_diagram,
    play_random_game,
    predict_uniform,
    swap_colours,
)
from tests.support.search import (
    create_searcher,
    get_paths,
    run_search,
)

parametrize_algorithm = pytest.mark.parametrize(
    "algorithm", [{}, {"gumbel": True, "q_scale": 1.0}], ids=["puct", "gumbel"]
)


def get_policy_target(searcher):
    target = np.empty(searcher.board_size**2 + 1, np.float32)
    root.fill_policy_target(searcher.get_tree(0), searcher.params.search, target)
    return target


def sum_priors(tree, index):
    """Return the total prior of a node's moves, with or without a child."""
    total = tree.unexpanded_priors[index].clip(0).sum()
    child = tree.nodes[index].first_child
    while child != NO_NODE:
        total += tree.nodes[child].prior
        child = tree.nodes[child].next_sibling
    return total


def has_superko_point(game):
    return any(
        check_legality(game.board, game.history, get_cell(row, column)) == REPETITION
        for row, column in np.ndindex(game.size, game.size)
    )


def compute_minimax_scores(game, depth):
    """Return each move's score for the player to move, if the game ends after `depth` plies."""
    scores = {}
    for move in np.flatnonzero(get_move_mask(game)).tolist():
        next_game = game.copy()
        next_game.play(move)
        if depth == 1 or next_game.is_over:
            scores[move] = next_game.margin() * (1 if game.to_move == BLACK else -1)
        else:
            scores[move] = -max(compute_minimax_scores(next_game, depth - 1).values())
    return scores


@functools.cache
def create_forced_win(seed):
    """Return a game that Black can win by half a point in three plies, and the winning moves."""
    game = Game(5, 0, play_random_game(5, 20, seed).placed_stones())
    scores = compute_minimax_scores(game, 3)
    game.komi = max(scores.values()) - 0.5
    return game, [move for move, score in scores.items() if score > game.komi]


class FaultyBackend:
    """Predicts uniformly, except that call number `faulty_call` passes through `inject_fault`."""

    def __init__(self, inject_fault, faulty_call=3, has_score=False):
        self._score_width = 2 if has_score else 0
        self._inject_fault = inject_fault
        self._faulty_call = faulty_call
        self._call_count = 0

    def __call__(self, planes):
        ownership = np.zeros((len(planes), planes.shape[2] ** 2), np.float32)
        score = np.zeros((len(planes), self._score_width), np.float32)
        prediction = predict_uniform(planes)._replace(ownership=ownership, score=score)
        self._call_count += 1
        if self._call_count == self._faulty_call:
            self._inject_fault(prediction)
        return prediction


@parametrize_algorithm
@pytest.mark.parametrize("leaves_per_tree", [1, 4])
@pytest.mark.parametrize("transform", [lambda game: game, swap_colours], ids=["black", "white"])
def test_finds_forced_wins_with_uniform_network(algorithm, leaves_per_tree, transform):
    problems = [create_forced_win(seed) for seed in range(8)]
    assert sum(len(winning_moves) == 1 for _, winning_moves in problems) >= 3
    for game, winning_moves in problems:
        searcher = create_searcher(
            leaves_per_tree=leaves_per_tree, move_cap=3, visits=20_000, **algorithm
        )
        assert run_search(searcher, transform(game)) in winning_moves
        assert max(candidate.value for candidate in searcher.get_root_moves(0)) > 0.5


@parametrize_algorithm
@pytest.mark.parametrize("colour", [BLACK, WHITE])
@pytest.mark.parametrize("lead", [0.5, -0.5])
def test_passes_after_a_pass_only_when_winning(algorithm, colour, lead):
    komi = -lead if colour == BLACK else lead
    game = parse_diagram(". X . O .\n" * 5, get_opponent(colour), komi=komi)
    game.play("pass")
    move = run_search(create_searcher(visits=200, **algorithm), game)
    assert (move == game.pass_move) == (lead > 0)


@parametrize_algorithm
def test_search_beats_raw_policy(small_model, algorithm):
    def create_player(visits):
        return Searcher(
            load_backend(small_model),
            small_model.spec,
            SearchSettings(visits=visits, **algorithm | {"q_scale": 0.15}),
            board_size=7,
            slot_count=20,
            seed=np.random.SeedSequence(visits),
        )

    openings = generate_openings(20, 7, 8.5, np.random.default_rng(0))
    results = play_games(create_player(48), create_player(1), openings, 20)
    assert MatchScore.from_results(results).wins >= 14


@pytest.mark.parametrize(("lcb_coefficient", "expected_child"), [(0, 0), (0.4, 1), (4, 0)])
def test_lcb_prefers_higher_utility_given_enough_visits(lcb_coefficient, expected_child):
    searcher = create_searcher(
        visits=4, caution=lcb_coefficient, untried_penalty=0, exploration=100
    )
    run_search(searcher, Game(5))
    children = searcher.get_tree(0).nodes[1:4]
    children["visits"] = 100, 25, 9
    children["utility_sum"] = -children["visits"] * [0.1, 0.2, 0.9]
    assert (children["parent"] == ROOT).all()
    expected_move = children["move"][expected_child]
    assert searcher.select_move(0) == expected_move
    assert searcher.get_root_moves(0)[0].move == expected_move


def test_leaf_symmetry_is_inverted_in_the_policy():
    distinct_inputs = set()

    def predict_captures(planes):
        prediction = predict_uniform(planes)
        prediction.policy[:, :-1] = 9 * planes[:, CAPTURES].reshape(len(planes), -1)
        distinct_inputs.add(planes.tobytes())
        return prediction

    game = Game(5)
    for vertex in ("A5", "B5", "B4", "E2"):
        game.play(vertex)
    moves = {
        run_search(create_searcher(predict_captures, seed=seed, visits=1), game)
        for seed in range(50)
    }
    assert moves == {from_gtp("C5", 5)}
    assert len(distinct_inputs) == 8


def test_every_path_in_a_deep_tree_obeys_superko():
    superko_node_count = 0
    for seed in range(8):
        game = play_random_game(5, 400, seed)
        while len(game.moves) > 1 and get_move_mask(game).sum() < 5:
            game.undo()
        searcher = create_searcher(visits=1500, seed=seed)
        run_search(searcher, game)
        tree = searcher.get_tree(0)
        games = {(): game}
        for index, path in get_paths(tree).items():
            if path:
                games[path] = games[path[:-1]].copy()
                games[path].play(path[-1])
            if tree.nodes[index].state == EXPANDED:
                is_selectable = tree.unexpanded_priors[index] != MASKED
                assert not (is_selectable & ~get_move_mask(games[path])).any()
                superko_node_count += has_superko_point(games[path])
    assert superko_node_count > 0


@pytest.mark.parametrize("leaves_per_tree", [1, 8])
def test_tree_reuse_keeps_oldest_nodes_and_normalized_priors(small_model, leaves_per_tree):
    searcher = create_searcher(load_backend(small_model), 7, leaves_per_tree, visits=120)
    searcher.max_reused_nodes = 25
    game = Game(7)
    tree = searcher.get_tree(0)
    for _ in range(20):
        move = run_search(searcher, game)
        assert tree.nodes[ROOT].visits == 120
        assert not tree.nodes[: tree.root.node_count]["in_flight_count"].any()
        subtree_visits = [
            (path[1:], tree.nodes[index].visits)
            for index, path in get_paths(tree).items()
            if path[:1] == (move,)
        ]
        game.play(move)
        searcher.set_position(0, game)
        reused_visits = {path: tree.nodes[index].visits for index, path in get_paths(tree).items()}
        assert reused_visits == dict(subtree_visits[:25])
        for index in range(tree.root.node_count):
            if tree.nodes[index].state == EXPANDED:
                assert sum_priors(tree, index) == pytest.approx(1, abs=1e-4)


def test_virtual_loss_fills_a_batch_from_one_tree():
    batch_sizes = []

    def predict_and_record(planes):
        batch_sizes.append(len(planes))
        return predict_uniform(planes)

    run_search(create_searcher(predict_and_record, 9, leaves_per_tree=8, visits=81), Game(9))
    assert batch_sizes == [1] + [8] * 10


def test_gumbel_visit_schedule_and_policy_target_match_the_paper(small_model):
    settings = {"gumbel": True, "considered_moves": 8, "q_scale": 1.5, "varied_moves": 9}
    searcher = create_searcher(load_backend(small_model), 9, visits=17, **settings)
    move = run_search(searcher, Game(9))
    tree = searcher.get_tree(0)
    children = [node for node in tree.nodes[1 : tree.root.node_count] if node.parent == ROOT]
    assert sorted(child.visits for child in children) == [1, 1, 1, 1, 2, 2, 4, 4]
    assert move in [child.move for child in children if child.visits == 4]

    priors = tree.root.priors[:82].astype(float)
    moves = [child.move for child in children]
    utilities = [-child.utility_sum / child.visits for child in children]
    mean_utility = np.average(utilities, weights=priors[moves])
    completed_utilities = np.full(82, (tree.nodes[ROOT].raw_utility + 16 * mean_utility) / 17)
    completed_utilities[moves] = utilities
    expected = priors * np.exp((50 + 4) * 1.5 * completed_utilities)
    np.testing.assert_allclose(
        get_policy_target(searcher), expected / expected.sum(), rtol=1e-3, atol=1e-7
    )


@pytest.mark.parametrize(("move_count", "expected_temperature"), [(0, 3.0), (5, 2.1), (10, 1.65)])
def test_gumbel_root_temperature_decays_after_the_opening(move_count, expected_temperature):
    """All Q-values are equal, so only the temperature changes the visited moves' priors."""
    logits = np.linspace(3, -3, 26, dtype=np.float32)

    def predict_fixed_policy(planes):
        prediction = predict_uniform(planes)
        prediction.policy[:] = logits
        return prediction

    game = Game(5)
    for move in range(move_count):
        game.play(2 * move)
    searcher = create_searcher(
        predict_fixed_policy,
        visits=5,
        considered_moves=4,
        gumbel=True,
        policy_temperature=1,
        root_temperature=1.2,
        opening_temperature_factor=2.5,
    )
    run_search(searcher, game)
    expected = searcher.get_tree(0).root.priors[:26].copy()
    moves = [candidate.move for candidate in searcher.get_root_moves(0)]
    assert len(moves) == 4
    weights = expected[moves] ** (1 / expected_temperature)
    expected[moves] = expected[moves].sum() * weights / weights.sum()
    np.testing.assert_allclose(get_policy_target(searcher), expected, rtol=1e-3)


def test_puct_policy_target_and_sampled_moves_follow_visit_counts(small_model):
    searcher = create_searcher(load_backend(small_model), 9, visits=201, varied_moves=1)
    run_search(searcher, Game(9))
    visit_fractions = np.zeros(82)
    for candidate in searcher.get_root_moves(0):
        visit_fractions[candidate.move] = candidate.visits / 200
    np.testing.assert_allclose(get_policy_target(searcher), visit_fractions, atol=1e-6)
    move_counts = np.bincount([searcher.select_move(0) for _ in range(4000)], minlength=82)
    np.testing.assert_allclose(move_counts / 4000, visit_fractions, atol=0.03)


def test_dirichlet_noise_is_mixed_into_root_priors_by_weight():
    searcher = create_searcher(visits=2, dirichlet_weight=0.25, dirichlet_alpha=0.03)
    run_search(searcher, Game(5))
    priors = searcher.get_tree(0).root.priors[:26]
    assert priors.sum() == pytest.approx(1)
    assert priors.min() == pytest.approx(0.75 / 26)
    assert priors.max() > 0.1


@pytest.mark.parametrize("output_name", Prediction._fields)
@pytest.mark.parametrize("non_finite", [-np.inf, np.inf, np.nan])
@pytest.mark.parametrize("flat_index", [0, -1], ids=["first", "last"])
def test_one_non_finite_element_raises_and_names_the_output(output_name, non_finite, flat_index):
    def inject_fault(prediction):
        assert len(prediction.value) == 4
        output = getattr(prediction, output_name)
        (output[:, 0] if output_name == "score" else output).flat[flat_index] = non_finite

    backend = FaultyBackend(inject_fault, has_score=output_name == "score")
    searcher = create_searcher(backend, leaves_per_tree=4, visits=30)
    with pytest.raises(
        KosumiError, match=f"NaN or infinity for {output_name} on a board of size 5"
    ):
        run_search(searcher, Game(5))


@parametrize_algorithm
@pytest.mark.parametrize("non_finite", [-np.inf, np.inf, np.nan])
def test_tree_stays_valid_after_entirely_non_finite_outputs(algorithm, non_finite):
    def inject_fault(prediction):
        for output in prediction:
            output.fill(non_finite)

    game = play_random_game(5, 20)
    searcher = create_searcher(FaultyBackend(inject_fault, faulty_call=1), visits=30, **algorithm)
    with pytest.raises(KosumiError, match="policy and value and ownership"):
        run_search(searcher, game)
    assert get_move_mask(game)[searcher.select_move(0)]


def fill_value_with_nan(prediction):
    prediction.value.fill(np.nan)


def raise_backend_error(_):
    raise KosumiError("backend failure")


@parametrize_algorithm
@pytest.mark.parametrize("inject_fault", [fill_value_with_nan, raise_backend_error])
def test_set_position_discards_the_tree_of_a_failed_search(algorithm, inject_fault):
    game = play_random_game(5, 20)
    searcher = create_searcher(FaultyBackend(inject_fault), visits=30, **algorithm)
    tree = searcher.get_tree(0)
    with pytest.raises(KosumiError):
        run_search(searcher, game)
    searcher.set_position(0, game)
    assert tree.root.node_count == 1
    assert tree.nodes[ROOT].visits == 0
    assert get_move_mask(game)[run_search(searcher, game)]
    assert tree.nodes[ROOT].visits == 30


def test_restrictions_apply_only_to_their_depth_and_search():
    searcher = create_searcher(visits=400)
    game = Game(5)
    restrictions = [
        MoveRestriction(BLACK, range(1, 26), depth=1),
        MoveRestriction(WHITE, range(2, 26), depth=2),
    ]
    searcher.set_position(0, game, restrictions)
    searcher.begin_search(0)
    while searcher.step():
        pass
    paths = [path for path in get_paths(searcher.get_tree(0)).values() if len(path) == 3]
    assert {path[:2] for path in paths} == {(0, 1)}
    assert len(paths) > 5
    run_search(searcher, game)
    assert len(searcher.get_root_moves(0)) > 5


@pytest.mark.parametrize(("tries_winning_pass", "expects_pass"), [(True, False), (False, True)])
def test_winning_pass_prior_prevents_a_losing_pass(tries_winning_pass, expects_pass):
    def predict_first_pass_only(planes):
        prediction = predict_uniform(planes)
        prediction.policy[:, -1] = np.where(planes[:, AFTER_PASS, 0, 0], -9, 3)
        return prediction

    searcher = create_searcher(
        predict_first_pass_only,
        visits=400,
        tries_winning_pass=tries_winning_pass,
        policy_temperature=1,
    )
    game = Game(5, komi=7.5)
    assert (run_search(searcher, game) == game.pass_move) == expects_pass
