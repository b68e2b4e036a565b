"""JSON documents with a format header and a checksum."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from go_engine.common.errors import CorruptFileError, KosumiError
from go_engine.common.formats import Format, convert_parse_errors

_CHECKSUM_KEY = "checksum"
_CHECKSUM_PREFIX = "crc32:"


def encode_document(
    file_format: Format, fields: Mapping[str, Any], indent: int | None = None
) -> bytes:
    document = file_format.add_header(fields)
    return json.dumps(
        document | {_CHECKSUM_KEY: _compute_checksum(document)}, indent=indent
    ).encode()


def decode_document(file_format: Format, content: bytes, source: object) -> dict[str, Any]:
    """Return the fields that `encode_document` stored. Releases before 0.20 wrote no checksum.

    Raises:
        CorruptFileError: if `content` is invalid. The message names `source`.
        KosumiError: if it is an intact document of another format, or of a newer version.
    """
    with convert_parse_errors(f"{source} is corrupt"):
        document = json.loads(content)
        checksum = document.pop(_CHECKSUM_KEY, None)
    if checksum == _compute_checksum(document):
        return file_format.strip_header(document, source)
    try:
        fields = file_format.strip_header(document, source)
    except KosumiError as error:
        raise CorruptFileError(str(error)) from None
    # The prefix remains if the key itself is corrupt.
    if checksum is not None or _CHECKSUM_PREFIX.encode() in content:
        raise CorruptFileError(f"{source} is corrupt: its checksum does not match")
    return fields


def _compute_checksum(document: Mapping[str, Any]) -> str:
    """The checksum covers the values, so it survives a change of whitespace or key order."""
    return f"{_CHECKSUM_PREFIX}{zlib.crc32(json.dumps(document, sort_keys=True).encode()):08x}"
