"""Resolves a MODEL argument: a model file, an ONNX export, Leela Zero weights or a run."""

import codecs
from pathlib import Path

from go_engine.common.errors import KosumiError
from go_engine.common.files import list_numbered_files
from go_engine.model_io.leela_zero_file import GZIP_MAGIC, read_weight_file
from go_engine.model_io.model_file import SUFFIX, Model

MODELS_DIRECTORY = "models"
BUNDLED_MODEL = Path(__file__).with_name(f"bundled{SUFFIX}")

_ONNX_MAGIC = b"\x08"  # the protobuf tag of `ir_version`, the first field


def find_model(path: Path | None) -> Path:
    """Return the file that `path` refers to.

    None refers to the bundled model, and a run directory to its best model.
    """
    if path is None:
        return BUNDLED_MODEL
    if not path.is_dir():
        return path
    model_paths = list_numbered_files(path / MODELS_DIRECTORY, SUFFIX)
    if not model_paths:
        raise KosumiError(f"{path} is neither a model file nor a run directory with a model")
    return model_paths[-1]


def load_model(path: Path | None) -> Model:
    """Load the file that `find_model` returns, detecting its format from its first bytes."""
    path = find_model(path)
    if not path.is_file():
        raise KosumiError(f"there is no model file at {path}")
    with path.open("rb") as file:
        prefix = file.read(8)
    # The imports are deferred, so that loading a model file imports neither onnx nor torch.
    if prefix.startswith(_ONNX_MAGIC):
        from go_engine.model_io.onnx_file import read_onnx

        return read_onnx(path)
    is_gzip = prefix.startswith(GZIP_MAGIC)
    has_version_line = prefix.removeprefix(codecs.BOM_UTF8).lstrip()[:1].isdigit()
    if is_gzip or has_version_line:
        weight_file = read_weight_file(path)
        from kosumi.model_exchange import import_leela_zero

        return import_leela_zero(weight_file, Model.load(BUNDLED_MODEL))
    return Model.load(path)
