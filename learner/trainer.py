"""The learner role, which trains the network and exports candidate models."""

import contextlib
import copy
import io
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.inference.cuda_graph import GraphStream
from go_engine.model_io.conversion import to_model, to_network
from go_engine.model_io.model_file import Model
from go_engine.network.dual_network import move_to_device, to_network_input
from go_engine.network.equivariance import WeightTying
from go_engine.network.shape import NetworkShape
from learner.batch import Batch
from learner.checkpoint import NO_CHECKPOINT, Checkpoint
from learner.distributed import RendezvousStore, join_process_group
from learner.graphed_step import GraphedPass, GraphedUpdate
from learner.loss import compute_loss_terms
from learner.memory import estimate_max_batch_size, measure_activation_bytes
from learner.optimizers import OptimizerGroup
from learner.precision import prepare_trunks, resolve_precision
from learner.pruning import get_block_weights
from learner.settings import LearnerSettings
from replay.samples import Samples


class Trainer:
    """Trains a network, and maintains the exponential moving average (EMA) of its weights.

    The initial weights are those of `checkpoint` if it has tensors, and otherwise of `model`.
    """

    def __init__(
        self,
        model: Model,
        settings: LearnerSettings,
        device: str = "cpu",
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> None:
        self._spec = model.spec
        self._settings = settings
        self._device = torch.device(device)
        self.precision = resolve_precision(settings.precision, self._device)

        self.network = to_network(model)
        move_to_device(self.network, self._device)
        self._ema_network = copy.deepcopy(self.network).requires_grad_(False)
        prepare_trunks(self.network, self._device, self.precision, settings.recompute)
        self._training_module: nn.Module = self.network.train()  # or its data-parallel wrapper
        self._weights = _get_float_tensors(self.network)
        self._ema_weights = _get_float_tensors(self._ema_network)
        self._zero_masks: list[tuple[Tensor, Tensor]] = []
        self._weight_tying = None
        if model.spec.network.has_tied_weights:
            self._weight_tying = WeightTying(dict(self.network.named_parameters()))
        self._optimizer = OptimizerGroup(
            self.network, settings.optimiser, scale_loss=self.precision == torch.float16
        )

        self.train_state = checkpoint.train_state
        if checkpoint.tensors:
            self._load_tensors(checkpoint.tensors)

        self.bytes_per_sample = measure_activation_bytes(self.network, model.spec)
        max_batch_size = settings.micro_batch or estimate_max_batch_size(
            self.bytes_per_sample, self._device
        )
        self.micro_batch_size = min(max_batch_size, settings.batch)
        self._graphed_pass = self._create_graphed_pass(max_batch_size)
        self._graphed_update = self._create_graphed_update()

    def start_rendezvous(self, address: str) -> int:
        """Start the rendezvous store on `address`, and return its port. Only rank 0 calls this."""
        self._rendezvous_store = RendezvousStore(address)
        return self._rendezvous_store.port

    def init_process_group(self, rank: int, address: str, port: int) -> None:
        """Wait for the other ranks. Every later step averages its gradients with theirs."""
        world_size = self._settings.ranks
        self._training_module = join_process_group(self.network, rank, world_size, address, port)

    def freeze_zero_weights(self) -> None:
        """Keep the block weights that are now 0 at 0 in every later step."""
        self._zero_masks = [(weight, weight == 0) for weight in get_block_weights(self.network)]
        self._graphed_update = self._create_graphed_update()  # an old graph would omit the masks

    def train(
        self,
        samples: Samples | Iterable[Samples],
        freeze_batch_norm: bool = False,
        lr_factor: float = 1,
    ) -> dict[str, float]:
        """Take one optimizer step per batch in `samples`, and return the mean of each loss term.

        Args:
            samples: The samples for one or more steps of `settings.batch` each, or an iterable
                of such parts, which is consumed as the steps need them.
            freeze_batch_norm: Whether to use batch norm's running statistics without updating them.
                A run on several board sizes needs this, because each size has different
                statistics and a model stores only one set.
            lr_factor: A multiplier for the scheduled learning rates.

        Raises:
            KosumiError: if a loss term or a weight is not finite.
        """
        if self.network.training == freeze_batch_norm:
            self.network.train(not freeze_batch_norm)
        sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self._device))
        sample_count = 0
        for part in [samples] if isinstance(samples, Samples) else samples:
            sample_count += part.batch_size
            for batch in Batch.from_samples(part, self._device).split(self._settings.batch):
                self._take_step(batch, lr_factor, sums)
        self._require_finite(*sums.values())
        return {name: total.item() / sample_count for name, total in sums.items()}

    @torch.no_grad()
    def evaluate_loss(self, samples: Samples) -> dict[str, float]:
        """Return the mean of each loss term for the EMA weights, in evaluation mode."""
        means: dict[str, float] = defaultdict(float)
        for batch in Batch.from_samples(samples, self._device).split_evenly(self.micro_batch_size):
            for name, term in self._compute_loss_terms(self._ema_network, batch).items():
                means[name] += term.item() * (batch.batch_size / samples.batch_size)
        return dict(means)

    def export_model(self, calibration_planes: Array) -> Model:
        """Return the EMA weights as a model, with an INT8 graph calibrated on those planes."""
        self._require_finite()
        return to_model(self._ema_network, self._spec, calibration_planes)

    def create_checkpoint(self) -> Checkpoint:
        self._require_finite()
        state = {key: component.state_dict() for key, component in self._get_components().items()}
        buffer = io.BytesIO()
        torch.save(state, buffer)
        shape = NetworkShape.from_architecture(self._spec.network)
        return Checkpoint(self.train_state, buffer.getvalue(), shape)

    def _load_tensors(self, tensors: bytes) -> None:
        # Each component moves its own state to the device.
        state = torch.load(io.BytesIO(tensors), "cpu", weights_only=True)
        for key, component in self._get_components().items():
            component.load_state_dict(state[key])

    def _get_components(self) -> dict[str, nn.Module | OptimizerGroup]:
        """Return the stateful objects by their checkpoint keys."""
        return {"network": self.network, "average": self._ema_network, "optimiser": self._optimizer}

    def _create_graphed_pass(self, max_batch_size: int) -> GraphedPass | None:
        """Return a graphed pass if the network is small enough for kernel launches to dominate."""
        settings = self._settings
        if self._device.type != "cuda" or settings.ranks > 1 or settings.recompute:
            return None
        # A graph has its own memory pool, so the device must hold two passes.
        if 2 * settings.batch > max_batch_size:
            return None
        return GraphedPass(self.network, self._run_eager_pass, GraphStream().capture)

    def _create_graphed_update(self) -> GraphedUpdate | None:
        # The loss scaler waits for the device, to decide whether to skip a step.
        if self._graphed_pass is None or self._optimizer.scaler.is_enabled():
            return None
        weights = [*self._weights, *self._ema_weights]
        return GraphedUpdate(
            weights, self._optimizer, self._run_eager_update, GraphStream().capture
        )

    def _take_step(self, batch: Batch, lr_factor: float, loss_sums: dict[str, Tensor]) -> None:
        """Train on `batch`, and add each loss term, summed over the samples, to `loss_sums`."""
        micro_batches = batch.split_evenly(self.micro_batch_size)
        for micro_batch in micro_batches:
            batch_fraction = micro_batch.batch_size / batch.batch_size
            with self._set_gradient_sync(micro_batch is micro_batches[-1]):
                terms = self._accumulate_gradients(micro_batch, batch_fraction)
            for name, term in terms.items():
                loss_sums[name].add_(term, alpha=micro_batch.batch_size)
        self._apply_gradients(lr_factor)

    def _set_gradient_sync(self, enabled: bool) -> contextlib.AbstractContextManager[None]:
        """Return a context in which a backward pass averages over the ranks only if `enabled`."""
        if enabled or not isinstance(self._training_module, DistributedDataParallel):
            return contextlib.nullcontext()
        return self._training_module.no_sync()

    def _accumulate_gradients(self, batch: Batch, loss_weight: float) -> dict[str, Tensor]:
        if self._graphed_pass is None:
            return self._run_eager_pass(*batch, loss_weight=loss_weight)
        return self._graphed_pass(batch)  # graphed batches are never split, so the weight is 1

    def _run_eager_pass(self, *batch_fields: Tensor, loss_weight: float = 1) -> dict[str, Tensor]:
        terms = self._compute_loss_terms(self._training_module, Batch(*batch_fields))
        loss = loss_weight * torch.stack(list(terms.values())).sum()
        self._optimizer.scaler.scale(loss).backward()
        return {name: term.detach() for name, term in terms.items()}

    def _compute_loss_terms(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        outputs = network(to_network_input(batch.planes, self._device))
        return compute_loss_terms(outputs, batch, network.parameters(), self._settings.loss)

    def _apply_gradients(self, lr_factor: float) -> None:
        settings = self._settings
        step = self.train_state.steps
        if self._graphed_pass is not None and self._graphed_pass.uses_fallback:
            self._graphed_update = None  # another capture is unsafe after a failed one
        update = self._graphed_update or self._run_eager_update
        update(lr_factor * settings.schedule.get_lr_factor(step), settings.get_ema_weight(step))
        self.train_state = self.train_state.advance(1, settings)

    @torch.no_grad()
    def _run_eager_update(self, lr_factor: float | Tensor, ema_weight: float | Tensor) -> None:
        if self._weight_tying is not None:
            gradients = (weight.grad for weight in self.network.parameters())
            self._weight_tying.project([gradient for gradient in gradients if gradient is not None])
        self._optimizer.step(lr_factor)
        for weight, is_zero in self._zero_masks:
            weight.masked_fill_(is_zero, 0)
        coefficients: list[Any] = [ema_weight] * len(self._weights)
        torch._foreach_lerp_(self._ema_weights, self._weights, coefficients)

    def _require_finite(self, *losses: Tensor) -> None:
        # A weight that is not finite makes its average so, in the same step.
        if not nn.utils.get_total_norm([*losses, *self._ema_weights]).isfinite():
            optimizer = self._settings.optimiser
            raise KosumiError(
                f"the loss or the weights are no longer finite at step {self.train_state.steps} "
                f"and were not saved: resume with learner.optimiser.{optimizer.rate_field} below "
                f"{optimizer.trunk_rate:g}"
            )


def _get_float_tensors(network: nn.Module) -> list[Tensor]:
    """Return the parameters and batch norm's running statistics."""
    tensors = [*network.parameters(), *network.buffers()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]
