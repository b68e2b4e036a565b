"""Checkpoints keep the keys and the optimizer parameter order of release 0.18."""

import contextlib
import io
import json

import numpy as np
import pytest
import torch

from kosumi.config.schema import Config
from kosumi.model_loading import load_model
from kosumi.run.startup import RunRequest, open_run
from learner.trainer import Trainer
from replay.buffer import ReplayBuffer
from tests.compatibility.reference import (
    REFERENCE_MODELS,
    REFERENCE_RUN,
    assert_has_keys,
    assert_has_values,
    read_archive,
    read_reference,
)

EXPECTED_PARAMETER_ORDER = read_reference("optimizer-parameters")
[REFERENCE_CHECKPOINT] = (REFERENCE_RUN / "checkpoints").iterdir()


def read_checkpoint(source):
    members = read_archive(source)
    state = torch.load(io.BytesIO(members["tensors.pt"]), weights_only=True)
    return json.loads(members["header.json"]), state


def read_trainer_checkpoint(trainer):
    return read_checkpoint(io.BytesIO(trainer.create_checkpoint().to_bytes()))


def create_trainer(model_name, overrides):
    return Trainer(
        load_model(REFERENCE_MODELS / model_name), Config().with_overrides(overrides).learner
    )


def test_stored_checkpoint_restores_and_trains(stored_run):
    expected_header, expected_state = read_checkpoint(REFERENCE_CHECKPOINT)
    with open_run(RunRequest(stored_run, None, {})) as start:
        run, config = start.run, start.config
    assert (start.problems, start.changes) == ([], {})
    trainer = Trainer(start.best_model, config.learner, checkpoint=run.recover_checkpoint())
    header, state = read_trainer_checkpoint(trainer)
    assert_has_values(header, expected_header)
    for key in ("network", "average"):
        torch.testing.assert_close(state[key], expected_state[key], rtol=0, atol=0)
    for key, expected in expected_state["optimiser"].items():
        actual = state["optimiser"][key]
        torch.testing.assert_close(actual["state"], expected["state"], rtol=0, atol=0)

    buffer = ReplayBuffer(
        run.games_directory, config.model, config.replay, np.random.SeedSequence(0)
    )
    with contextlib.closing(buffer):
        trainer.train(buffer.sample(config.learner.batch).decode())
    header, state = read_trainer_checkpoint(trainer)
    assert header["steps"] == expected_header["steps"] + 1
    # A renamed state key would leave the restored momentum unused, and so unchanged.
    before, after = (x["optimiser"]["muon"]["state"][0] for x in (expected_state, state))
    assert not torch.equal(before["velocity"], after["velocity"])


def test_new_checkpoint_has_the_same_keys(finished_run):
    path = max((finished_run.run.path / "checkpoints").glob("*.checkpoint"))
    header, state = read_checkpoint(path)
    expected_header, expected_state = read_checkpoint(REFERENCE_CHECKPOINT)
    assert_has_keys(header, expected_header)
    assert_has_values(header, {"format": "kosumi-checkpoint", "version": 1})
    assert path.name == f"{header['steps']:012}.checkpoint"
    assert state.keys() >= {"network", "average", "optimiser"}
    for key, expected in expected_state["optimiser"].items():
        assert_has_keys(state["optimiser"][key]["state"][0], expected["state"][0])


def test_sgd_and_gradient_scaler_keep_their_keys():
    overrides = {"learner.optimiser.method": "sgd", "learner.precision": "float16"}
    _, state = read_trainer_checkpoint(create_trainer("plain.kosumi", overrides))
    assert state["optimiser"].keys() >= {"sgd", "scaler"}


@pytest.mark.parametrize("method", ["muon", "sgd"])
@pytest.mark.parametrize("model_name", EXPECTED_PARAMETER_ORDER)
def test_state_dict_keys_and_optimizer_parameter_order(model_name, method, monkeypatch):
    """Optimizer state is stored by index, so reordering assigns it to the wrong parameters."""
    optimizers = []
    add_param_group = torch.optim.Optimizer.add_param_group

    def record_optimizer(optimizer, group):
        optimizers.append(optimizer)
        add_param_group(optimizer, group)

    monkeypatch.setattr(torch.optim.Optimizer, "add_param_group", record_optimizer)
    trainer = create_trainer(model_name, {"learner.optimiser.method": method})
    names = {parameter: name for name, parameter in trainer.network.named_parameters()}
    actual = [[names[x] for x in optimizer.param_groups[0]["params"]] for optimizer in optimizers]
    expected = EXPECTED_PARAMETER_ORDER[model_name]
    assert actual == [expected[key] for key in {"muon": ["muon", "adam"], "sgd": ["sgd"]}[method]]

    _, state = read_trainer_checkpoint(trainer)
    with np.load(io.BytesIO(read_archive(REFERENCE_MODELS / model_name)["weights.npz"])) as weights:
        assert list(state["network"]) == list(state["average"]) == list(weights)
