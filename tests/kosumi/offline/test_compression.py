"""Distillation and pruning on a run's games."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import softmax

from go_engine.common.errors import KosumiError
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import create_random_model, to_network
from go_engine.network.blocks import PlainBlock
from go_engine.network.calibration import generate_random_planes
from go_engine.network.features import KOMI, TACTICAL_PLANE_COUNT
from kosumi.model_loading import load_model
from kosumi.run.startup import RunRequest, open_run
from learner.distillation import adapt_games_to_teacher
from learner.pruning import get_block_weights, remove_channels
from replay.dataset import GameDataset, read_newest_games
from replay.settings import ReplaySettings
from tests.support.boards import ALPHAGO, NO_MOVE_FILTER, create_small_spec, encode_game
from tests.support.games import create_model_with_batch_statistics, get_small_games
from tests.support.programs import invoke_cli, read_directory_tree

COMMON_OPTIONS = "--set", "learner.batch=32", "--seed", 0


def compute_policy_distance(run, student):
    """Return the mean total variation distance from the teacher's policy on held-out games."""
    dataset = GameDataset(read_newest_games(run.games_directory, 60), 5, ReplaySettings())
    indices = dataset.sample_indices(200, np.random.default_rng(1), held_out=True)

    def predict_policy(model):
        samples = indices.to_samples(model.spec.network.plane_count)
        logits = load_backend(model)(samples.planes).policy
        return softmax(np.where(samples.move_mask, logits, -np.inf), axis=1)

    return np.abs(predict_policy(student) - predict_policy(load_model(run.path))).sum(1).mean() / 2


@pytest.mark.parametrize(
    "student_options",
    [("--set", "model.network.blocks=1"), ("--preset", "agz9", "--set", "model.network.blocks=2")],
    ids=["smaller", "other planes and heads"],
)
def test_student_learns_teacher_policy_and_can_start_a_run(
    run_with_games, tmp_path, student_options
):
    student_path = tmp_path / "student"
    options = "--steps", 300, *student_options, *COMMON_OPTIONS
    invoke_cli("distill", run_with_games.path, "--out", student_path, *options)
    student = load_model(student_path)
    initial_distance = compute_policy_distance(run_with_games, create_random_model(student.spec, 0))
    assert compute_policy_distance(run_with_games, student) < 0.9 * initial_distance
    with open_run(RunRequest(tmp_path / "next", None, {"model.size": 5}, student_path)) as context:
        assert context.config.model.network == student.spec.network


def test_teacher_inputs_use_its_own_move_filter_and_komi():
    run_spec = create_small_spec()
    teacher_spec = create_small_spec(**ALPHAGO).model_copy(update={"candidates": NO_MOVE_FILTER})
    record = next(iter(adapt_games_to_teacher(get_small_games(), run_spec, teacher_spec, run_spec)))
    dataset = GameDataset([record] * 10, 5, ReplaySettings())
    indices = dataset.sample_indices(1, np.random.default_rng(0))._replace(
        indices=np.arange(len(record.moves)), symmetries=np.zeros_like(record.moves, int)
    )
    samples = indices.to_samples(TACTICAL_PLANE_COUNT)
    game = dataclasses.replace(record, moves=record.moves[:0]).to_game()
    for planes, move_mask, move in zip(
        samples.planes, samples.move_mask, record.moves.tolist(), strict=True
    ):
        assert (planes == encode_game(game)).all()
        assert move_mask[-1]
        assert abs(planes[KOMI, 0, 0]) == 15  # half-points
        game.play(move)


def test_held_out_games_are_excluded_from_training():
    # Each game's komi identifies it in the samples.
    games = [
        dataclasses.replace(game, komi=index) for index, game in enumerate(get_small_games()[:30])
    ]
    dataset = GameDataset(games, 5, ReplaySettings())
    rng = np.random.default_rng(0)

    def sample_game_indices(held_out):
        samples = dataset.sample_indices(2000, rng, held_out).to_samples(TACTICAL_PLANE_COUNT)
        return set(abs(samples.planes[:, KOMI, 0, 0]) // 2)

    assert sample_game_indices(held_out=False) == set(range(30)) - {9, 19, 29}
    assert sample_game_indices(held_out=True) == {9, 19, 29}


@pytest.mark.parametrize(
    "architecture", [{"pooling_every": 2}, ALPHAGO, {"block": "plain", "separate_value": True}]
)
def test_removing_dead_channels_preserves_outputs(architecture):
    model = create_model_with_batch_statistics(7, blocks=2, **architecture)
    network = to_network(model)
    planes = torch.tensor(generate_random_planes(model.spec, 8, 0)).float()

    def zero_activations(layer, channels):
        layer.norm.weight[channels] = 0
        layer.norm.bias[channels] = -1

    with torch.no_grad():
        for subnetwork in network.get_subnetworks():
            zero_activations(subnetwork.trunk[0], [1, 4, 6])
            blocks = [layer for layer in subnetwork.trunk if isinstance(layer, PlainBlock)]
            for index, block in enumerate(blocks):
                zero_activations(block.first, [index, 3, 7])
                zero_activations(block.second, [1, 4, 6])
        expected = network(planes).apply_activations()
        pruned_network, pruned_spec = remove_channels(network, model.spec, 5)
        torch.testing.assert_close(pruned_network(planes).apply_activations(), expected)
    assert pruned_spec.network.channels == 5


def test_fine_tuning_keeps_sparsity_and_recovers_accuracy(run_with_games, tmp_path):
    def prune_model(step_count):
        output_path = tmp_path / str(step_count)
        options = "--channels", 16, "--sparsity", 0.5, "--steps", step_count, *COMMON_OPTIONS
        invoke_cli("prune", run_with_games.path, "--out", output_path, *options)
        return load_model(output_path)

    initial_distance = compute_policy_distance(run_with_games, prune_model(1))
    tuned_model = prune_model(100)
    for weight in get_block_weights(to_network(tuned_model)):
        assert len(weight) == 16
        assert (weight == 0).float().mean() == 0.5
    assert compute_policy_distance(run_with_games, tuned_model) < 0.8 * initial_distance


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("prune --channels 999", "has only"),
        ("distill --set selfplay.cpu_games=3", "no effect"),
        ("distill --set learner.bacth=3", "learner.batch"),
    ],
)
def test_invalid_request_raises_and_writes_nothing(
    run_with_games, tmp_path, command, expected_message
):
    with pytest.raises(KosumiError, match=expected_message):
        invoke_cli(*command.split(), run_with_games.path, "--out", tmp_path / "out")
    assert not read_directory_tree(tmp_path)
