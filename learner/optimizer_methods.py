"""The table of optimizers. This module does not import torch, so that settings can read it."""

from typing import NamedTuple


class OptimizerType(NamedTuple):
    class_path: str  # "module:name" of a `torch.optim.Optimizer`
    hyperparameters: dict[str, str]  # the `OptimizerSettings` field for each; "lr" is required
    is_fused: bool = False  # whether to pass `fused=True`


_SGD = OptimizerType("torch.optim:SGD", {"lr": "rate", "momentum": "momentum"})
_MUON = OptimizerType(
    "learner.muon:Muon", {"lr": "rate", "momentum": "momentum", "weight_decay": "muon_decay"}
)
_ADAMW = OptimizerType(
    "torch.optim:AdamW", {"lr": "adam_rate", "weight_decay": "adam_decay"}, is_fused=True
)

OPTIMIZER_METHODS: dict[str, dict[str, OptimizerType]] = {
    "muon": {"muon": _MUON, "adam": _ADAMW},
    "sgd": {"sgd": _SGD},
    "adamw": {"adamw": _ADAMW},
}
"""The optimizers of each `learner.optimiser.method`, by checkpoint keys that no two methods share.

If a method has two, the first updates the trunk's matrices and the second all other parameters.
"""
