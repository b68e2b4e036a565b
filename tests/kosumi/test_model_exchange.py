"""Tests of ONNX export, and of Leela Zero export and import."""

import codecs
import gzip
import re
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy.special import softmax

from go_engine.common.errors import KosumiError
from go_engine.inference import graph_check
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import to_network
from go_engine.network.calibration import generate_random_planes
from go_engine.rules.coordinates import to_gtp
from kosumi import model_exchange
from kosumi.bench.baselines import compare_with_leela_zero
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from kosumi.model_loading import load_model
from learner.trainer import Trainer
from replay.dataset import GameDataset
from tests.support.boards import ALPHAGO, create_small_spec, encode_game, play_random_game
from tests.support.games import (
    create_model_with_batch_statistics,
    create_small_model,
    generate_games,
)
from tests.support.gtp import InProcessClient
from tests.support.programs import SMALL_MODEL_PATH, invoke_cli, require_program

# (move count, seed) of random games. They cover both colours to move, histories shorter and
# longer than eight moves, and captures.
RANDOM_GAMES = [(1, 0), (4, 1), (37, 2), (120, 3), (301, 4)]


def export_model(model, format_name, output_path):
    model_path = output_path.with_name("source")
    model.save(model_path)
    invoke_cli("export", model_path, "--format", format_name, "--out", output_path)
    return output_path


def predict_policy_and_value(model, game):
    planes = encode_game(game, model.spec.network.plane_count)[None]
    policy_logits, value, *_ = load_backend(model, "cpu")(planes)
    return softmax(policy_logits[0]), value[0]


def train_small_model():
    model = create_small_model(19, blocks=2, **ALPHAGO)
    config = Config().with_overrides(
        read_preset("agz20") | {"learner.batch": 16, "learner.optimiser.rate": 0.001}
    )
    games = generate_games(model, 10, search={"visits": 2}, move_cap=0.5)
    rng = np.random.default_rng(0)
    trainer = Trainer(model, config.learner)
    batch = GameDataset(games, 19, config.replay).sample_indices(16, rng).to_samples(17)
    for _ in range(30):
        trainer.train(batch)
    return trainer.export_model(batch.planes)


def generate_random_weight_file(version):
    """Return a 1-block, 8-channel Leela Zero file, written without Kosumi's exporter."""
    rng = np.random.default_rng(0)

    def generate_convolution(fan_in, output_count):
        weights = rng.normal(0, 1 / fan_in**0.5, fan_in * output_count)
        means = rng.normal(0, 0.2, output_count)
        biases = rng.uniform(0.5, 1, output_count)
        variances = rng.uniform(0.5, 2, output_count)
        return weights, biases, means, variances

    def generate_linear(fan_in, output_count, gain=1):
        weights = rng.normal(0, gain / fan_in**0.5, fan_in * output_count)
        return weights, rng.normal(0, 0.1, output_count)

    trunk = [generate_convolution(input_count * 9, 8) for input_count in (18, 8, 8)]
    policy_head = [generate_convolution(8, 2), generate_linear(722, 362, gain=2)]
    value_head = [generate_convolution(8, 1), generate_linear(361, 256), generate_linear(256, 1)]
    layers = trunk + policy_head + value_head
    lines = [" ".join(map(str, tensor)) for layer in layers for tensor in layer]
    return "\n".join([str(version), *lines, ""])


def run_leela_zero_heatmap(weights_path, game):
    """Return Leela Zero's policy, in thousandths, and its win rate."""
    moves = [f"play {' bw'[colour]} {to_gtp(point, 19)}" for colour, point in game.moves]
    options = ["--cpu-only", "--gtp", "--threads", "1", "--weights", weights_path]
    process = subprocess.run(
        [require_program("leelaz"), *options],
        input="\n".join([*moves, "heatmap", "quit", ""]),
        capture_output=True,
        text=True,
        check=True,
    )
    board_policy, pass_policy, win_rate = re.search(
        r"((?:(?: *\d+){19} \n){19})pass: (\d+)\nwinrate: ([\d.]+)", process.stderr
    ).groups()
    return np.array([*board_policy.split(), pass_policy], int), float(win_rate)


def assert_matches_leela_zero(weights_path, model):
    for move_count, seed in RANDOM_GAMES:
        game = play_random_game(19, move_count, seed)
        policy, value = predict_policy_and_value(model, game)
        thousandths, win_rate = run_leela_zero_heatmap(weights_path, game)
        policy[:-1][game.stones.ravel() > 0] = 0
        # Leela Zero truncates the policy to thousandths, and prints the win rate to six decimals.
        assert np.abs(1000 * policy - thousandths - 0.5).max() < 0.501
        assert win_rate == pytest.approx((1 + value) / 2, abs=2e-6)
        assert len(set(thousandths)) > 4


def add_bom_and_crlf(content):
    return codecs.BOM_UTF8 + content.replace(b"\n", b" \r\n") + b"\r\n"


@pytest.fixture(scope="module")
def random_model():
    return create_model_with_batch_statistics(7, blocks=2, **ALPHAGO)


@pytest.fixture(scope="module")
def small_weights(random_model):
    return model_exchange.export_leela_zero(random_model, compress=False)


def test_exported_weights_give_same_outputs_in_leela_zero(tmp_path):
    model = train_small_model()
    assert_matches_leela_zero(export_model(model, "leela-zero", tmp_path / "weights.gz"), model)


@pytest.mark.parametrize("version", [1, 2])
def test_imported_weights_give_same_outputs_as_leela_zero(tmp_path, version):
    weights_path = tmp_path / "weights.txt"
    weights_path.write_text(generate_random_weight_file(version))
    invoke_cli("import", weights_path, "--out", tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert_matches_leela_zero(weights_path, model)
    assert_matches_leela_zero(export_model(model, "leela-zero", tmp_path / "exported.txt"), model)


@pytest.mark.parametrize(
    "encode", [bytes, gzip.compress, add_bom_and_crlf], ids=["plain", "gzip", "bom_and_crlf"]
)
def test_leela_zero_round_trip_preserves_outputs(tmp_path, random_model, small_weights, encode):
    (tmp_path / "weights").write_bytes(encode(small_weights))
    imported_model = load_model(tmp_path / "weights")
    for move_count in (3, 20):
        game = play_random_game(7, move_count)
        actual_outputs = predict_policy_and_value(imported_model, game)
        expected_outputs = predict_policy_and_value(random_model, game)
        for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_import_keeps_float_graph_if_quantization_error_is_too_large(
    tmp_path, small_weights, monkeypatch
):
    (tmp_path / "weights").write_bytes(small_weights)
    assert b"QuantizeLinear" in load_model(tmp_path / "weights").graph
    monkeypatch.setattr(graph_check, "_MAX_VALUE_ERROR", 0)
    assert b"QuantizeLinear" not in load_model(tmp_path / "weights").graph


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: content[: len(content) // 2], "lines of weights"),
        (lambda content: gzip.compress(content)[:-50], "ended before"),
        (lambda content: b"3" + content[1:], "version line is '3'"),
        (lambda content: content.replace(b"\n", b"\nx ", 1), "line 2 is not all numbers"),
        (lambda content: content.replace(b"\n", b"\nnan ", 1), "not finite"),
        (lambda content: content.replace(b"\n", b"\n1 ", 1), "line 2 has 1297 numbers, not 1296"),
        (lambda _: b"1\n" * 10**6, "over 100 blocks"),
        (lambda _: b"1" + b"\n" * 10**6, "over 3,272 lines"),
        (lambda _: gzip.compress(b"1\n" + b"0 " * 10**7), "line 2 has over"),
        (
            lambda _: gzip.compress(b"1\n" + (b"0 " * 10**5 + b"\n") * 100),
            "over 100 times its size",
        ),
        (lambda _: b"1\n" + (b"0 " * 50 + b"\n") * 26, "line 6 has 50 numbers, not 22500"),
    ],
)
def test_error_for_corrupt_weights_names_cause(tmp_path, small_weights, corrupt, message):
    (tmp_path / "weights").write_bytes(corrupt(small_weights))
    with pytest.raises(KosumiError, match=message):
        load_model(tmp_path / "weights")


def test_leela_zero_export_rejects_unsupported_architecture(tmp_path):
    with pytest.raises(KosumiError, match=r"planes=tactical, heads=pooled.*distill"):
        invoke_cli("export", SMALL_MODEL_PATH, "--format", "leela-zero", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("format_name", "tolerance"), [("onnx", 1e-4), ("onnx-int8", 0.15)])
def test_onnx_export_matches_torch_and_loads_for_inference_only(
    small_model, tmp_path, format_name, tolerance
):
    path = export_model(small_model, format_name, tmp_path / "exported")
    onnx.checker.check_model(path)
    planes = generate_random_planes(small_model.with_size(9).spec, 16, 0).astype(np.float32)
    output_names = ["policy", "value", "ownership"]
    onnx_outputs = onnxruntime.InferenceSession(path).run(output_names, {"planes": planes})
    with torch.no_grad():
        torch_outputs = to_network(small_model)(torch.tensor(planes)).apply_activations()
    for actual, expected in zip(onnx_outputs, torch_outputs, strict=True):
        rms_error = (torch.tensor(actual) - expected).square().mean().sqrt()
        assert rms_error < tolerance * expected.std()

    match_output = invoke_cli(
        "match", path, "random", "--size", 7, "--games", 2, "--visits", 8, "--sgf", tmp_path
    )
    assert "won 2, lost 0" in match_output
    client = InProcessClient(load_model(path), visits=8)
    assert re.fullmatch(r"[A-J]\d", client.send_command("genmove b"))
    client.close()
    with pytest.raises(KosumiError, match="supports only inference"):
        invoke_cli("export", path, "--out", tmp_path / "reexported")


@pytest.mark.parametrize(
    ("byte_count", "message"), [(None, "not from kosumi export"), (999, "corrupt")]
)
def test_onnx_file_without_metadata_or_truncated_is_rejected(
    small_model, tmp_path, byte_count, message
):
    (tmp_path / "model").write_bytes(small_model.graph[:byte_count])
    with pytest.raises(KosumiError, match=message):
        load_model(tmp_path / "model")


@pytest.mark.slow
def test_benchmark_runs_same_weights_in_kosumi_and_leela_zero():
    metrics = compare_with_leela_zero(
        require_program("leelaz"), create_small_spec(19, **ALPHAGO), 0.5
    )
    assert min(metrics.values()) > 0
