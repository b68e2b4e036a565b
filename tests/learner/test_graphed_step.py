"""Verification of the learner's CUDA graphs and their fallback, with mock graphs."""

import io
import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from learner.graphed_step import GraphedPass, GraphedUpdate
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from tests.support.games import create_samples, create_small_model


def create_trainer(create_replay=None, **settings):
    """Return a CPU trainer that replays with `create_replay(eager_pass, captured_inputs)`."""
    settings = {"batch": 32, "precision": "float32"} | settings
    trainer = Trainer(create_small_model(), LearnerSettings(**settings))

    def capture(eager_pass, inputs):
        eager_pass(*inputs)  # the warm-up changes the gradients and batch norm's statistics
        return create_replay(eager_pass, inputs)

    if create_replay is not None:
        trainer._graphed_pass = GraphedPass(trainer.network, trainer._run_eager_pass, capture)
    return trainer


def assert_trains_like_eager(trainer):
    eager_trainer = create_trainer()
    samples = create_samples(4 * 32)
    assert trainer.train(samples) == eager_trainer.train(samples)
    torch.testing.assert_close(
        trainer.network.state_dict(), eager_trainer.network.state_dict(), rtol=0, atol=0
    )


def raise_cuda_error(*arguments):
    raise RuntimeError("mock CUDA error")


def replay_stale_inputs(eager_pass, captured_inputs):
    return lambda *inputs: eager_pass(*captured_inputs)


def replay_with_nan(eager_pass, captured_inputs):
    return lambda *inputs: eager_pass(*inputs, loss_weight=math.nan)


def test_verified_graph_is_replayed_and_verification_has_no_side_effects(caplog):
    replayed_batches = []

    def create_replay(eager_pass, captured_inputs):
        def replay(*inputs):
            replayed_batches.append(inputs)
            return eager_pass(*inputs)

        return replay

    assert_trains_like_eager(create_trainer(create_replay))
    assert len(replayed_batches) == 3
    assert not caplog.records


@pytest.mark.parametrize(
    ("create_replay", "reason"),
    [
        pytest.param(raise_cuda_error, "mock CUDA error", id="capture-error"),
        pytest.param(lambda *_: raise_cuda_error, "mock CUDA error", id="replay-error"),
        pytest.param(replay_stale_inputs, "L2 error of its gradients", id="stale-inputs"),
        pytest.param(replay_with_nan, "gradients is nan", id="nan"),
    ],
)
def test_faulty_graph_falls_back_without_changing_training(create_replay, reason, caplog):
    assert_trains_like_eager(create_trainer(create_replay))
    [warning] = caplog.messages
    assert "falling back to eager torch" in warning
    assert reason in warning


def test_loss_scale_overflow_postpones_verification():
    trainer = create_trainer(replay_stale_inputs, precision="float16", loss={"value_weight": 1e5})
    trainer.train(create_samples(3 * 32))
    assert not trainer._graphed_pass.uses_fallback
    assert not trainer._graphed_pass._verified


def create_trainer_pair(method, capture):
    """Return an eager trainer, and one whose update is graphed. The rates change at every step."""
    settings = {
        "averaging": 0.1,
        "averaging_growth": 1,
        # AdamW amplifies rounding errors, so its rates are exact in float32.
        "optimiser": {"method": method, "adam_rate": 2**-8},
        "schedule": {"easing_floor": 1, "drop_every": 1, "drop_factor": 0.75},
    }
    eager, graphed = (create_trainer(**settings) for _ in range(2))
    optimizer = graphed._optimizer
    for component in optimizer._optimizers.values():
        # As on CUDA, the gradients keep their addresses.
        component.zero_grad = lambda zero_grad=component.zero_grad, **_: zero_grad(False)
    weights = [*graphed._weights, *graphed._ema_weights]
    graphed._graphed_update = GraphedUpdate(weights, optimizer, graphed._run_eager_update, capture)
    return eager, graphed


def assert_reach_same_checkpoint(*trainers):
    states = []
    for trainer in trainers:
        trainer.train(create_samples(6 * 32))
        states.append(torch.load(io.BytesIO(trainer.create_checkpoint().tensors)))
    groups = [[part.pop("param_groups") for part in x["optimiser"].values()] for x in states]
    assert groups[0] == groups[1]
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


def record_operations(function, inputs):
    """Mock a capture. Like a CUDA graph, the replay has fixed addresses and runs no Python."""
    operations = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            assert operation is not torch.ops.aten._local_scalar_dense.default, "reads the device"
            result = operation(*args, **kwargs or {})
            operations.append((operation, args, kwargs or {}, result))
            return result

    [static_input] = [tensor.clone() for tensor in inputs]
    with Recorder():
        function(static_input)

    @torch.no_grad()
    def replay(new_input):
        static_input.copy_(new_input)
        for operation, args, kwargs, recorded_result in operations:
            if operation.namespace == "aten" and not operation.is_view:
                results = tree_leaves(operation(*args, **kwargs))
                for destination, result in zip(tree_leaves(recorded_result), results, strict=True):
                    if destination is not result:
                        destination.copy_(result)

    return replay


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
def test_replayed_update_follows_changing_rates(method, caplog):
    eager, graphed = create_trainer_pair(method, record_operations)
    assert_reach_same_checkpoint(eager, graphed)
    assert graphed._graphed_update._verified
    assert not caplog.records


def capture_then_raise(function, inputs):
    function(*inputs)
    raise_cuda_error()


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
@pytest.mark.parametrize(
    ("capture", "reason"),
    [
        pytest.param(capture_then_raise, "mock CUDA error", id="capture-error"),
        pytest.param(lambda *_: lambda _: None, "L2 error of its weight update", id="empty-graph"),
    ],
)
def test_faulty_update_graph_falls_back_without_changing_training(method, capture, reason, caplog):
    assert_reach_same_checkpoint(*create_trainer_pair(method, capture))
    [warning] = caplog.messages
    assert "falling back to eager torch" in warning
    assert reason in warning
