"""The learner as a role that the driver can name without importing torch."""

from typing import NamedTuple

from go_engine.inference.devices import get_default_device
from go_engine.model_io.model_file import Model
from go_engine.network.architecture import Architecture
from learner.checkpoint import Checkpoint
from learner.loader import SampleLoader
from learner.settings import LearnerSettings
from replay.samples import PackedSamples


class ValidationResult(NamedTuple):
    fresh_losses: dict[str, float]
    trained_losses: dict[str, float]
    policy_flatness: float  # of the fresh samples


class LearnerRole:
    """Decodes packed samples, and delegates to a `Trainer` on the actor's device."""

    def __init__(
        self,
        model: Model,
        architecture: Architecture,
        settings: LearnerSettings,
        checkpoint: Checkpoint,
        thread_count: int,
    ) -> None:
        """Train `architecture`, to which `model` and `checkpoint` grow if they are smaller."""
        from learner.growth import grow_checkpoint, grow_model
        from learner.trainer import Trainer

        model = grow_model(model, architecture)
        checkpoint = grow_checkpoint(checkpoint, model.spec)
        self._trainer = Trainer(model, settings, get_default_device(), checkpoint)
        self._loader = SampleLoader(settings.batch, thread_count)

    def start_rendezvous(self, address: str) -> int:
        return self._trainer.start_rendezvous(address)

    def init_process_group(self, rank: int, address: str, port: int) -> None:
        self._trainer.init_process_group(rank, address, port)

    def train(
        self, samples: PackedSamples, freeze_batch_norm: bool, lr_factor: float
    ) -> dict[str, float]:
        return self._trainer.train(self._loader.decode_ahead(samples), freeze_batch_norm, lr_factor)

    def validate(self, fresh: PackedSamples, trained: PackedSamples) -> ValidationResult:
        fresh_samples = fresh.decode()
        return ValidationResult(
            self._trainer.evaluate_loss(fresh_samples),
            self._trainer.evaluate_loss(trained.decode()),
            fresh_samples.compute_policy_flatness(),
        )

    def export_model(self, calibration: PackedSamples) -> Model:
        return self._trainer.export_model(calibration.decode().planes)

    def create_checkpoint(self) -> Checkpoint:
        return self._trainer.create_checkpoint()
