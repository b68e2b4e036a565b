"""Checks a model's INT8 graph against its weights."""

import contextlib

import numpy as np
from scipy.special import softmax

from go_engine.common.arrays import Array
from go_engine.common.errors import CorruptFileError
from go_engine.inference.backend import BackendName, Prediction
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import to_network
from go_engine.model_io.model_file import Model
from go_engine.model_io.onnx_export import export_float_graph

# Limits on the mean quantization error.
_MAX_POLICY_ERROR = 0.1  # total variation distance
_MAX_VALUE_ERROR = 0.05


def replace_inaccurate_graph(
    model: Model, planes: Array, reference_backend: BackendName, thread_count: int
) -> bytes | None:
    """Return a float32 graph if the graph of `model` fails on `planes`, and otherwise None.

    It fails if it does not run, or if its outputs differ from those of `reference_backend`.
    """
    expected = load_backend(model, reference_backend, thread_count)(planes)
    with contextlib.suppress(CorruptFileError):
        if _is_accurate(load_backend(model, "int8", thread_count)(planes), expected):
            return None
    return export_float_graph(to_network(model), model.spec).SerializeToString()


def _is_accurate(actual: Prediction, expected: Prediction) -> bool:
    policy_difference = softmax(expected.policy, axis=1) - softmax(actual.policy, axis=1)
    policy_error = (np.abs(policy_difference).sum(axis=1) / 2).mean()
    value_error = np.abs(expected.value - actual.value).mean()
    return bool(policy_error < _MAX_POLICY_ERROR and value_error < _MAX_VALUE_ERROR)
