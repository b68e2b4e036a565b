"""Exports models as ONNX or Leela Zero weights, and imports Leela Zero weights."""

import dataclasses
import gzip

import numpy as np
import torch

from go_engine.common.arrays import Array
from go_engine.inference.graph_check import replace_inaccurate_graph
from go_engine.model_io import leela_zero
from go_engine.model_io.conversion import to_model, to_network
from go_engine.model_io.leela_zero_file import WeightFile
from go_engine.model_io.model_file import Model
from go_engine.model_io.onnx_export import export_float_graph, export_int8_graph
from go_engine.model_io.onnx_file import write_onnx
from go_engine.network.calibration import generate_game_planes, get_calibration_count
from go_engine.network.spec import ModelSpec
from go_engine.play.engine import Engine
from go_engine.rules.game import Game


def export_onnx(model: Model) -> bytes:
    """Return an ONNX file of `model` in float32."""
    graph = export_float_graph(to_network(model), model.spec)
    return write_onnx(graph.SerializeToString(), model.spec)


def export_int8(model: Model, calibration_model: Model) -> bytes:
    """Return an ONNX file of `model` with an int8 trunk.

    The activation ranges come from games played by `calibration_model`.
    """
    position_count = 2 * get_calibration_count(model.spec.size)
    planes = _generate_calibration_planes(model.spec, calibration_model, position_count)
    return write_onnx(export_int8_graph(to_network(model), model.spec, planes), model.spec)


def export_leela_zero(model: Model, compress: bool) -> bytes:
    """Return a Leela Zero weight file of `model`, gzipped if `compress` is true."""
    content = leela_zero.write_weights(to_network(model), model.spec)
    return gzip.compress(content, compresslevel=6) if compress else content


def import_leela_zero(weight_file: WeightFile, calibration_model: Model) -> Model:
    """Convert a Leela Zero weight file to a model.

    The ONNX graph is quantized on games played by `calibration_model`. If the quantization
    error is too large, the graph stays in float32.
    """
    network = leela_zero.build_network(weight_file)
    spec = weight_file.spec
    planes = _generate_calibration_planes(spec, calibration_model, get_calibration_count(spec.size))
    model = to_model(network, spec, planes)
    float_graph = replace_inaccurate_graph(model, planes[::3], "cpu", torch.get_num_threads())
    return dataclasses.replace(model, graph=float_graph or model.graph)


def _generate_calibration_planes(
    spec: ModelSpec, calibration_model: Model, position_count: int
) -> Array:
    """Return positions from games whose moves are sampled from `calibration_model`'s policy.

    A small model plays a realistic game at once, whereas a large network would take minutes.
    """
    engine = Engine(calibration_model, "int8")
    rng = np.random.default_rng(0)

    def sample_move(game: Game, move_mask: Array) -> int:
        # The offset keeps the sum positive if the policy is 0 for every allowed move.
        weights = (engine.evaluate(game).policy + 1e-9) * move_mask
        return int(rng.choice(len(weights), p=weights / weights.sum()))

    return generate_game_planes(spec, position_count, sample_move)
