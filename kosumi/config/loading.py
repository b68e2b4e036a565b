"""Reading of settings from presets, TOML files and `--set` options."""

import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from go_engine.common.errors import KosumiError
from kosumi.config.schema import FlatSettings, flatten_tables
from kosumi.config.values import parse_toml

DEFAULT_PRESET = "fast9"
_MAX_FILE_BYTES = 2**20
_PRESET_DIRECTORY = resources.files("kosumi") / "presets"


def list_presets() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in _PRESET_DIRECTORY.iterdir())


def read_preset(name: str) -> FlatSettings:
    if name not in list_presets():
        raise KosumiError(f"unknown preset {name!r}: choose from {', '.join(list_presets())}")
    return _parse_settings((_PRESET_DIRECTORY / f"{name}.toml").read_bytes(), name)


def read_settings_file(path: Path) -> FlatSettings:
    """Return the settings in a TOML file, merged over the preset that its `preset` key names."""
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise KosumiError(f"settings file {path} is too long: the limit is {_MAX_FILE_BYTES} bytes")
    return _parse_settings(content, str(path))


def parse_assignments(assignments: Sequence[str]) -> FlatSettings:
    """Parse `KEY=VALUE` strings. Each value is TOML, `none`, or otherwise an unquoted string."""
    settings: FlatSettings = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise KosumiError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            settings.update(flatten_tables({key: parse_toml(f"value = {text}")["value"]}))
        except (tomllib.TOMLDecodeError, RecursionError):
            settings[key] = None if text.lower() == "none" else text
    return settings


def _parse_settings(content: bytes, source_name: str) -> FlatSettings:
    try:
        # Some Windows editors add a byte order mark, which utf-8-sig removes.
        settings = dict(flatten_tables(parse_toml(content.decode("utf-8-sig"))))
    except UnicodeDecodeError as error:
        raise KosumiError(f"{source_name} is not encoded in UTF-8, which TOML requires") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise KosumiError(f"{source_name} is not valid TOML: {error}") from error
    if "preset" in settings:
        preset_settings = read_preset(settings.pop("preset"))
        return preset_settings | settings
    return settings
