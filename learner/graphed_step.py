"""The two halves of a training step as CUDA graphs, with verification and an eager fallback."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence

import torch
from torch import Tensor, nn

from learner.batch import Batch
from learner.optimizers import OptimizerGroup

logger = logging.getLogger(__name__)

type CaptureFn[Output] = Callable[[Callable[..., Output], Sequence[Tensor]], Callable[..., Output]]
"""Returns a function that replays the given one, as `GraphStream.capture` does."""

type LossTerms = dict[str, Tensor]

# The maximum L2 error of a graph's result, relative to its norm. In bfloat16, another choice of
# kernels can change the gradients by several percent. A faulty graph gives about 1.
_TOLERANCE = 0.2


class _VerifiedGraphs[Output](ABC):
    """Runs a function that modifies tensors in place through one graph per key.

    The first call with a key is captured. The second, which has other inputs and weights, is also
    replayed to verify the graph. Both get their eager results, and later calls are only replayed.
    If a capture or a verification fails, every later call runs eagerly.
    """

    _result_name: str

    def __init__(self, function: Callable[..., Output], capture: CaptureFn[Output]) -> None:
        self._function = function
        self._capture = capture
        self._unverified: dict[Hashable, Callable[..., Output]] = {}
        self._verified: dict[Hashable, Callable[..., Output]] = {}
        self.uses_fallback = False

    @abstractmethod
    def _save_state(self) -> Callable[[], None]:
        """Return a function that undoes the side effects of the next calls."""

    @abstractmethod
    def _read_result(self) -> Tensor:
        """Return a vector of what the calls since `_save_state` computed."""

    def _run(self, key: Hashable, inputs: Sequence[Tensor]) -> Output:
        if key in self._verified:
            return self._verified[key](*inputs)
        replayed_result = None if self.uses_fallback else self._try_graph(key, inputs)
        output = self._function(*inputs)
        if replayed_result is not None:
            self._verify_graph(key, replayed_result, self._read_result())
        return output

    def _try_graph(self, key: Hashable, inputs: Sequence[Tensor]) -> Tensor | None:
        """Capture the graph, or replay it and return its result, then undo all side effects."""
        restore_state = self._save_state()
        try:
            if key in self._unverified:
                self._unverified[key](*inputs)
                return self._read_result()
            self._unverified[key] = self._capture(self._function, inputs)
        except Exception as error:  # torch's errors have no narrower base class
            self._fall_back(f"it raised {error!r}")
        finally:
            restore_state()
        return None

    def _verify_graph(self, key: Hashable, actual: Tensor, expected: Tensor) -> None:
        expected_norm = expected.norm()
        if not expected_norm.isfinite():
            return  # the loss scale can overflow in float16, so verify with the next call
        error = (actual - expected).norm().item()
        tolerance = _TOLERANCE * expected_norm.item()
        if error <= tolerance:
            self._verified[key] = self._unverified.pop(key)
        else:
            self._fall_back(
                f"L2 error of its {self._result_name} is {error:.3g}, tolerance is {tolerance:.3g}"
            )

    def _fall_back(self, reason: str) -> None:
        logger.warning(
            "the learner's CUDA graph for the %s failed, falling back to eager torch: %s",
            self._result_name,
            reason,
        )
        self.uses_fallback = True
        self._unverified.clear()
        self._verified.clear()


class GraphedPass(_VerifiedGraphs[LossTerms]):
    """The forward and backward pass, with one graph per batch shape and training mode.

    `eager_pass` takes the fields of a `Batch`, accumulates its gradients and returns the losses.
    """

    _result_name = "gradients"

    def __init__(
        self,
        network: nn.Module,
        eager_pass: Callable[..., LossTerms],
        capture: CaptureFn[LossTerms],
    ) -> None:
        super().__init__(eager_pass, capture)
        self._network = network

    def __call__(self, batch: Batch) -> LossTerms:
        """Compute the gradients of `batch`, which must be zero beforehand.

        The returned loss terms are valid until the next call.
        """
        return self._run((self._network.training, batch.planes.shape), batch)

    def _save_state(self) -> Callable[[], None]:
        restore_buffers = _save_tensors(list(self._network.buffers()))

        def restore_state() -> None:
            self._network.zero_grad(set_to_none=False)
            restore_buffers()

        return restore_state

    def _read_result(self) -> Tensor:
        return _flatten_tensors(weight.grad for weight in self._network.parameters())


class GraphedUpdate(_VerifiedGraphs[None]):
    """The optimizer's step and the update of the weight average, as one graph.

    `eager_update(lr_factor, ema_weight)` takes floats or scalar tensors. It may modify only
    `weights` and the optimizer's tensors.
    """

    _result_name = "weight update"

    def __init__(
        self,
        weights: list[Tensor],
        optimizer: OptimizerGroup,
        eager_update: Callable[..., None],
        capture: CaptureFn[None],
    ) -> None:
        # A float would be a constant in the graph, so the two rates are its input.
        super().__init__(lambda rates: eager_update(*rates.to(weights[0].device)), capture)
        self._weights = weights
        self._optimizer = optimizer
        self._eager_update = eager_update
        self._is_first_call = True
        self._saved_weights = torch.empty(0)

    def __call__(self, lr_factor: float, ema_weight: float) -> None:
        if self._is_first_call or self.uses_fallback:
            self._is_first_call = False  # this call allocates the optimizer's state
            self._eager_update(lr_factor, ema_weight)
            return
        self._run(None, [torch.tensor([lr_factor, ema_weight], dtype=torch.float32)])
        self._optimizer.set_hyperparameters(lr_factor)  # a checkpoint stores them as floats

    def _save_state(self) -> Callable[[], None]:
        self._saved_weights = _flatten_tensors(self._weights)
        return _save_tensors([*self._weights, *self._optimizer.get_mutable_tensors()])

    def _read_result(self) -> Tensor:
        return _flatten_tensors(self._weights) - self._saved_weights


def _save_tensors(tensors: list[Tensor]) -> Callable[[], None]:
    """Return a function that restores the current values of `tensors`, in place."""
    copies = [tensor.detach().clone() for tensor in tensors]

    def restore_tensors() -> None:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.detach().copy_(copy)

    return restore_tensors


def _flatten_tensors(tensors: Iterable[Tensor | None]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors if tensor is not None])
