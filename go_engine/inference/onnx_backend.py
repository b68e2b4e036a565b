"""INT8 inference on the CPU, from a model's ONNX graph.

ONNX Runtime runs the graph, unless the faster kernels in `arm` support both it and the CPU.
"""

from collections.abc import Callable, Sequence

import numpy as np
import onnxruntime

from go_engine.common.arrays import Array
from go_engine.common.errors import CorruptFileError
from go_engine.inference.arm.trunk import ArmTrunk, has_i8mm_support
from go_engine.inference.backend import InferenceFn, Prediction
from go_engine.model_io.model_file import Model
from go_engine.network.architecture import Architecture

# A host program may have imported the library before `go_engine` could disable its telemetry.
onnxruntime.disable_telemetry_events()

type _GraphFn = Callable[[Array], Sequence[Array]]  # thread-safe; maps planes to the outputs


class OnnxBackend:
    def __init__(self, model: Model, thread_count: int) -> None:
        self._thread_count = thread_count
        self.load_weights(model)

    def __call__(self, planes: Array) -> Prediction:
        outputs = self._run_graph(planes)
        _validate_outputs(outputs, self._architecture, planes)
        return Prediction.from_outputs(*outputs)

    def create_runners(self, thread_count: int, max_batch_size: int) -> list[InferenceFn]:
        return [self] * thread_count

    def load_weights(self, model: Model) -> None:
        try:
            run_on_arm = _load_arm_kernels(model, self._thread_count)
            self._run_graph = run_on_arm or _load_session(model, self._thread_count)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise CorruptFileError(f"the model's ONNX graph is corrupt: {error}") from error
        self._architecture = model.spec.network


def _validate_outputs(outputs: Sequence[Array], architecture: Architecture, planes: Array) -> None:
    """Reject outputs that `architecture` does not give. The search does not check bounds."""
    batch_size, area = len(planes), planes.shape[-1] ** 2
    expected_shapes = [(batch_size, area + 1), (batch_size,)]
    if architecture.predicts_ownership:
        expected_shapes.append((batch_size, area))
    if architecture.predicts_score:
        expected_shapes.append((batch_size, 2))
    shapes = [output.shape for output in outputs]
    if shapes != expected_shapes:
        raise CorruptFileError(
            f"the model's ONNX graph is corrupt: its outputs have shapes {shapes}, "
            f"expected {expected_shapes}"
        )


def _load_session(model: Model, thread_count: int) -> _GraphFn:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Threads that spin between batches would take cores from the other roles.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.graph, options, ["CPUExecutionProvider"])
    [input_name] = (graph_input.name for graph_input in session.get_inputs())
    return lambda planes: session.run(None, {input_name: planes.astype(np.float32)})


def _load_arm_kernels(model: Model, thread_count: int) -> _GraphFn | None:
    """Return None if the kernels do not support the CPU or the graph."""
    if not has_i8mm_support():
        return None
    # These modules import `onnx`, which other CPUs do not need.
    from go_engine.inference.arm.graph import QuantizedGraph
    from go_engine.inference.arm.heads import ArmHeads

    graph = QuantizedGraph(model)
    if not graph.is_supported:
        return None
    trunk = ArmTrunk(model.spec.network, graph.extract_trunk(), thread_count)
    heads = ArmHeads(model.spec, graph.extract_heads())

    def run_graph(planes: Array) -> Sequence[Array]:
        planes = np.ascontiguousarray(planes, np.int8)
        return heads(planes, trunk(planes))

    return run_graph
