"""Selects and loads an inference backend."""

from typing import get_args

from go_engine.common.validation import check_choice, check_integer
from go_engine.inference.backend import Backend, BackendName
from go_engine.inference.devices import get_default_device, require_usable_gpu
from go_engine.model_io.model_file import Model

_MAX_THREAD_COUNT = 1024


def load_backend(model: Model, name: BackendName = "auto", threads: int = 1) -> Backend:
    """Load `model` into the backend `name`, which uses `threads` CPU threads per batch.

    With `auto`, a model that has only its ONNX graph and no float weights runs on `int8`.

    Raises:
        KosumiError: if an argument is invalid or the requested device is unusable.
    """
    check_choice("backend", name, get_args(BackendName))
    thread_count = check_integer("threads", threads, 1, _MAX_THREAD_COUNT)
    name = "int8" if name == "auto" and not model.weights else resolve_backend(name)
    if name == "cuda":
        require_usable_gpu()
    # The imports are local so that each backend loads only its own library.
    if name == "int8":
        from go_engine.inference.onnx_backend import OnnxBackend

        return OnnxBackend(model, thread_count)
    from go_engine.inference.torch_backend import TorchBackend

    return TorchBackend(model, name, thread_count)


def resolve_backend(name: BackendName) -> BackendName:
    """Return `name`, with `auto` replaced by `cuda` if a GPU is usable and otherwise by `int8`."""
    if name != "auto":
        return name
    return "cuda" if get_default_device() == "cuda" else "int8"


def runs_on_cpu(name: BackendName) -> bool:
    return resolve_backend(name) in ("int8", "cpu")
