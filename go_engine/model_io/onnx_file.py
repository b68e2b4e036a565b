"""A model as a standalone ONNX file, whose metadata holds the spec that is needed to play it."""

import json
from pathlib import Path

import onnx

from go_engine.common.errors import KosumiError
from go_engine.common.formats import Format, convert_parse_errors
from go_engine.model_io.model_file import Model
from go_engine.network.spec import ModelSpec

FORMAT = Format("ONNX export", 2)
_METADATA_KEY = "kosumi"
_MAX_FILE_BYTES = 2**31  # protobuf's limit
_TAIL_BYTES = 2**20  # the metadata follows the graph


def write_onnx(graph: bytes, spec: ModelSpec) -> bytes:
    """Return the serialized ONNX `graph` with `spec` as its metadata."""
    proto = onnx.load_from_string(graph)
    header = json.dumps(FORMAT.add_header(spec.model_dump()))
    onnx.helper.set_model_props(proto, {_METADATA_KEY: header})
    return proto.SerializeToString()


def read_onnx(path: Path) -> Model:
    """Read the output of `write_onnx` as a model that has a graph but no trainable weights.

    Raises:
        KosumiError: if the file is not a valid export.
    """
    _check_file(path)
    content = path.read_bytes()
    with convert_parse_errors(f"{path} is corrupt, or is not from kosumi export"):
        metadata_entries = onnx.load_from_string(content).metadata_props
        metadata = {entry.key: entry.value for entry in metadata_entries}
        header = FORMAT.strip_header(json.loads(metadata[_METADATA_KEY]), path)
        return Model(ModelSpec.model_validate(header), weights={}, graph=content)


def _check_file(path: Path) -> None:
    """Reject an oversized or foreign file without reading all of it."""
    if (byte_count := path.stat().st_size) > _MAX_FILE_BYTES:
        raise KosumiError(
            f"{path} has {byte_count:,} bytes, but the limit for ONNX is {_MAX_FILE_BYTES:,}"
        )
    with path.open("rb") as file:
        file.seek(max(0, byte_count - _TAIL_BYTES))
        if f"kosumi-{FORMAT.kind}".encode() not in file.read():
            raise KosumiError(
                f"{path} is corrupt, or is not from kosumi export: "
                f"it has no {_METADATA_KEY!r} metadata to describe its input planes"
            )
