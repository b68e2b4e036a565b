"""Creates, steps and checkpoints the optimizers that `learner.optimiser.method` selects."""

import pkgutil
from typing import Any

import torch
from torch import Tensor, nn

from go_engine.network.dual_network import DualNetwork
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.settings import OptimizerSettings


class OptimizerGroup:
    """The optimizers that `settings.method` selects, and their loss scaler.

    Hyperparameters are read from `settings` at every step, so they override a checkpoint's.
    `scale_loss` is needed in float16, where small gradients otherwise underflow.
    """

    def __init__(self, network: DualNetwork, settings: OptimizerSettings, scale_loss: bool) -> None:
        self._settings = settings
        self._optimizers = _create_optimizers(network, settings.method)
        self._device = network.plane_scale.device
        self.scaler = torch.GradScaler(self._device.type, enabled=scale_loss)

    def step(self, lr_factor: float | Tensor) -> None:
        """Apply the gradients with each learning rate times `lr_factor`, and clear them.

        A CUDA graph can capture any step but the first, if `lr_factor` is a scalar on the device
        and the loss is not scaled.
        """
        self.set_hyperparameters(lr_factor)
        for optimizer in self._optimizers.values():
            self.scaler.step(optimizer)
            # CUDA graphs hold the gradients' addresses.
            optimizer.zero_grad(set_to_none=self._device.type == "cpu")
        self.scaler.update()

    def set_hyperparameters(self, lr_factor: float | Tensor) -> None:
        is_capturing = self._device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        for key, optimizer_type in OPTIMIZER_METHODS[self._settings.method].items():
            optimizer = self._optimizers[key]
            [group] = optimizer.param_groups
            for name, setting in optimizer_type.hyperparameters.items():
                group[name] = getattr(self._settings, setting)
            group["lr"] = group["lr"] * lr_factor
            if "capturable" in group:
                group["capturable"] = is_capturing  # torch warns if this is set outside a capture
            if isinstance(optimizer, torch.optim.SGD):
                # Only the fused kernel reads a rate on the device. It cannot be the default: it
                # leaves the momentum uninitialized if the loss scaler skips the first step.
                group["fused"] = isinstance(lr_factor, Tensor) or None

    def get_mutable_tensors(self) -> list[Tensor]:
        """Return what `step` modifies besides the weights: their gradients and its own state."""
        return [
            tensor
            for optimizer in self._optimizers.values()
            for weight in optimizer.param_groups[0]["params"]
            for tensor in (weight.grad, *optimizer.state.get(weight, {}).values())
            if tensor is not None
        ]

    def state_dict(self) -> dict[str, Any]:
        state = {key: optimizer.state_dict() for key, optimizer in self._optimizers.items()}
        return state | ({"scaler": self.scaler.state_dict()} if self.scaler.is_enabled() else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore each component that is in `state`. After a change of method, momentum is 0."""
        for key, optimizer in self._optimizers.items():
            if key in state:
                _load_optimizer_state(optimizer, state[key])
        if "scaler" in state:
            self.scaler.load_state_dict(state["scaler"])


def group_parameters(network: DualNetwork, method: str) -> dict[str, dict[str, nn.Parameter]]:
    """Return each optimizer's named parameters, by its checkpoint key, in their stored order."""
    keys = list(OPTIMIZER_METHODS[method])
    groups: dict[str, dict[str, nn.Parameter]] = {key: {} for key in keys}
    for name, weight in network.named_parameters():
        groups[keys[0] if "trunk." in name and _is_matrix(weight) else keys[-1]][name] = weight
    return groups


def _create_optimizers(network: DualNetwork, method: str) -> dict[str, torch.optim.Optimizer]:
    """Return the optimizers by their checkpoint keys."""
    optimizers = {}
    for key, parameters in group_parameters(network, method).items():
        optimizer_type = OPTIMIZER_METHODS[method][key]
        optimizer_class = pkgutil.resolve_name(optimizer_type.class_path)
        options = {"fused": True} if optimizer_type.is_fused else {}
        optimizers[key] = optimizer_class(list(parameters.values()), **options)
    return optimizers


def _load_optimizer_state(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Load `state`, but not its choice of kernels or its memory layout."""
    kernel_options = {key: optimizer.defaults.get(key) for key in ("foreach", "fused")}
    groups = [group | kernel_options for group in state["param_groups"]]
    optimizer.load_state_dict(state | {"param_groups": groups})
    # Fused kernels require each parameter's strides.
    for weight, moments in optimizer.state.items():
        for key, moment in moments.items():
            if moment is not None and moment.ndim > 0:
                moments[key] = torch.empty_like(weight).copy_(moment)


def _is_matrix(weight: Tensor) -> bool:
    """Return whether `weight` is a matrix, or a 3x3 convolution that is not depthwise."""
    return weight.ndim == 2 or (weight.shape[2:] == (3, 3) and weight.shape[1] > 1)
