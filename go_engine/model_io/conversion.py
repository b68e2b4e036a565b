"""Conversion between a stored `Model` and a torch network."""

import torch

from go_engine.common.arrays import Array
from go_engine.common.errors import CorruptFileError
from go_engine.model_io.model_file import Model
from go_engine.model_io.onnx_export import export_int8_graph
from go_engine.network.calibration import generate_random_planes, get_calibration_count
from go_engine.network.dual_network import DualNetwork
from go_engine.network.spec import ModelSpec


def to_network(model: Model) -> DualNetwork:
    """Return a network in evaluation mode with a copy of the weights of `model`.

    Raises:
        KosumiError: if `model` has no weights, or they do not match its architecture.
    """
    model.require_weights()
    network = DualNetwork(model.spec.network, model.spec.size)
    try:
        network.load_state_dict(
            {name: torch.tensor(array) for name, array in model.weights.items()}
        )
    except RuntimeError as error:
        raise CorruptFileError(
            f"the model's weights do not match its architecture ({model.spec.network})"
        ) from error
    return network.eval()


def to_model(network: DualNetwork, spec: ModelSpec, calibration_planes: Array) -> Model:
    """Return a model with a copy of the weights of `network` and a new int8 graph.

    The graph is accurate on positions like `calibration_planes`, [batch, planes, size, size].
    """
    return Model(spec, get_weights(network), export_int8_graph(network, spec, calibration_planes))


def get_weights(network: DualNetwork) -> dict[str, Array]:
    """Return a copy of the state dict of `network` as NumPy arrays."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in network.state_dict().items()}


def create_random_model(spec: ModelSpec, seed: int) -> Model:
    """Return an untrained model, calibrated on positions from random play."""
    calibration_planes = generate_random_planes(spec, get_calibration_count(spec.size) // 4, seed)
    return to_model(create_random_network(spec, seed), spec, calibration_planes)


def create_random_network(spec: ModelSpec, seed: int) -> DualNetwork:
    """Return a network initialized from `seed`, leaving the state of torch's CPU RNG unchanged."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return DualNetwork(spec.network, spec.size)
