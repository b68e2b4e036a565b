"""The dimensions in which a network can grow. This module does not import torch."""

from dataclasses import asdict, dataclass
from typing import Self

from go_engine.common.errors import KosumiError
from go_engine.network.architecture import Architecture


@dataclass(frozen=True)
class NetworkShape:
    """The fields have the names of those in `Architecture`, and are stored keys."""

    blocks: int
    channels: int
    head_units: int

    @classmethod
    def from_architecture(cls, architecture: Architecture) -> Self:
        return cls(architecture.blocks, architecture.channels, architecture.head_units)

    def __str__(self) -> str:
        return f"{self.blocks}x{self.channels} with {self.head_units} head units"


def grow_architecture(architecture: Architecture, *min_shapes: NetworkShape | None) -> Architecture:
    """Return `architecture`, with each dimension that can grow at least as in every shape given."""
    sizes = asdict(NetworkShape.from_architecture(architecture))
    for shape in filter(None, min_shapes):
        for name, size in asdict(shape).items():
            if _can_grow(architecture, name):
                sizes[name] = max(sizes[name], size)
    return architecture.model_copy(update=sizes)


def check_growth(source: Architecture, target: Architecture) -> None:
    """Raise KosumiError unless `source` can grow into `target` and keep its outputs."""
    dimensions = asdict(NetworkShape.from_architecture(source))
    for (name, old), (_, new) in zip(source, target, strict=True):
        if new == old:
            continue
        if name not in dimensions:
            reason = "only blocks, channels and head_units can grow"
        elif new < old:
            reason = "a network cannot shrink"
        elif not _can_grow(source, name):
            reason = f"with block = {source.block!r}, new {name} would change the outputs"
        else:
            continue
        raise KosumiError(
            f"model.network.{name} cannot change from {old} to {new} ({reason}): "
            "transfer the model with kosumi distill, or start another run with "
            f"kosumi train --run NEW --set model.network.{name}={new}"
        )


def _can_grow(architecture: Architecture, dimension: str) -> bool:
    if dimension == "blocks":
        return bool(architecture.block_type.residual_parameters)
    return dimension != "channels" or architecture.block_type.can_widen
