import numpy as np
import onnx
from onnx import numpy_helper

from go_engine.model_io.conversion import to_network
from go_engine.model_io.onnx_export import export_float_graph, export_int8_graph
from go_engine.network.calibration import generate_random_planes


def read_initializers(graph):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}


def test_rounding_errors_of_each_int8_filter_cancel(small_model):
    network, spec = to_network(small_model), small_model.spec
    planes = generate_random_planes(spec, 4, seed=0)
    tensors = read_initializers(onnx.load_from_string(export_int8_graph(network, spec, planes)))
    error_sums = []
    for name, kernel in read_initializers(export_float_graph(network, spec)).items():
        if kernel.shape[2:] == (3, 3):
            values = tensors[f"{name}_quantized"].T.astype(float) - tensors[f"{name}_zero_point"]
            errors = values - kernel.T / tensors[f"{name}_scale"]
            assert np.abs(errors).max() <= 1
            error_sums += errors.sum((0, 1, 2)).tolist()
    assert len(error_sums) == (1 + 2 * 6) * 32
    # Rounding each of a filter's 288 weights to the nearest integer gives 4.9.
    assert np.std(error_sums) < 1
