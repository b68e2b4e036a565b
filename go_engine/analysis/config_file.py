"""Reads KataGo's configuration files, which clients pass to every analysis engine."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import Field

from go_engine.analysis.schema import AnalysisSettings
from go_engine.common.errors import KosumiError

_MAX_BYTES = 2**20


class ServerConfig(AnalysisSettings):
    """The default settings of queries, and options for clients with a fixed command line."""

    threads: int | None = Field(None, ge=1, le=1024)


def load_config(paths: Iterable[Path], overrides: Iterable[str]) -> ServerConfig:
    """Return the settings in the files `paths`, then in `overrides`, which are `KEY=VALUE,...`.

    Other keys are ignored, because most of KataGo's have no equivalent.
    """
    assignments = [line.partition("#")[0] for path in paths for line in _read_lines(path)]
    assignments += [assignment for text in overrides for assignment in text.split(",")]
    pairs = (assignment.partition("=") for assignment in assignments)
    fields = {key.strip(): value.strip() or None for key, _, value in pairs}
    try:
        return ServerConfig.parse(fields)
    except KosumiError as error:
        raise KosumiError(f"in the configuration, {error}") from error


def _read_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise KosumiError(f"configuration file {path} is over the limit of {_MAX_BYTES} bytes")
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").splitlines()
