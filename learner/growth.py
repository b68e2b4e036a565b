"""Grows the learner's whole state: the weights, their moving average and the optimizer state."""

import dataclasses
import io
from typing import Any

import torch
from torch import Tensor

from go_engine.model_io.conversion import create_random_network, get_weights, to_network
from go_engine.model_io.model_file import Model
from go_engine.network.architecture import Architecture
from go_engine.network.calibration import generate_random_planes, get_calibration_count
from go_engine.network.dual_network import DualNetwork
from go_engine.network.growth import StateDict, embed_weights, locate_old_entries
from go_engine.network.shape import NetworkShape, check_growth
from go_engine.network.spec import ModelSpec
from learner.checkpoint import Checkpoint
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.optimizers import group_parameters

# The ranks and the moving average must all get the same new weights.
_SEED = 0


def grow_model(model: Model, architecture: Architecture) -> Model:
    """Return a model with `architecture` and the same outputs. If it grew, it has no ONNX graph.

    Raises:
        KosumiError: if the network cannot grow into `architecture`.
    """
    if architecture == model.spec.network:
        return model
    check_growth(model.spec.network, architecture)
    spec = model.spec.model_copy(update={"network": architecture})
    network = _grow_network(to_network(model).state_dict(), spec)
    return dataclasses.replace(model, spec=spec, weights=get_weights(network), graph=b"")


def grow_checkpoint(checkpoint: Checkpoint, spec: ModelSpec) -> Checkpoint:
    """Return `checkpoint` for the network of `spec`, which is the same size or larger."""
    shape = NetworkShape.from_architecture(spec.network)
    if not checkpoint.tensors or checkpoint.shape == shape:
        return checkpoint
    state = torch.load(io.BytesIO(checkpoint.tensors), "cpu", weights_only=True)
    old_weights = state["network"]
    network = _grow_network(old_weights, spec)
    state["network"] = network.state_dict()
    state["average"] = _grow_network(state["average"], spec).state_dict()
    # The checkpoint's optimizer may not be the one that the settings now select.
    for method in OPTIMIZER_METHODS:
        for key, group in group_parameters(network, method).items():
            if key in state["optimiser"]:
                _grow_optimizer_state(state["optimiser"][key], old_weights, group)
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return Checkpoint(checkpoint.train_state, buffer.getvalue(), shape)


def _grow_network(weights: StateDict, spec: ModelSpec) -> DualNetwork:
    network = create_random_network(spec, _SEED)
    planes = generate_random_planes(spec, get_calibration_count(spec.size), _SEED)
    embed_weights(weights, network, spec.network.block_type, torch.tensor(planes).float())
    return network


def _grow_optimizer_state(
    optimizer_state: dict[str, Any], old_weights: StateDict, parameters: StateDict
) -> None:
    """Convert an optimizer's state dict in place, to that for `parameters`.

    State is stored by parameter index. New blocks shift the indices, and start without state.
    """
    new_indices = {name: index for index, name in enumerate(parameters)}
    old_names = [name for name in parameters if name in old_weights]
    grown_states = {}
    for old_index, state in optimizer_state["state"].items():
        name = old_names[old_index]
        is_old = locate_old_entries(old_weights, name, parameters[name])
        grown_states[new_indices[name]] = {
            key: value if value.ndim == 0 else _grow_moment(key, value, is_old)
            for key, value in state.items()
        }
    optimizer_state["state"] = grown_states
    optimizer_state["param_groups"][0]["params"] = list(new_indices.values())


def _grow_moment(key: str, moment: Tensor, is_old: Tensor) -> Tensor:
    # Adam's bias correction has expired, so a second moment of 0 would give up to 6 times the step.
    fill_value = moment.mean().item() if key == "exp_avg_sq" else 0.0
    return torch.full(is_old.shape, fill_value).masked_scatter_(is_old, moment)
