"""One-line messages for unknown keys and invalid values."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from go_engine.common.settings import Settings
from kosumi.config.lookup import suggest_setting
from kosumi.config.reference import describe_settings
from kosumi.config.values import format_value

_MAX_QUOTED_LENGTH = 120
_LIST_SYNTAX_ERRORS = {"tuple_type", "model_type"}


def format_unknown_key(key: str, settings_class: type[Settings]) -> str:
    settings = describe_settings(settings_class)
    if any(setting.key.startswith(f"{key}.") for setting in settings):
        return f"{key} is a table, not a setting: `kosumi config {key}` lists its settings"
    message = f"unknown setting {_truncate(repr(key))}"
    suggestion = suggest_setting(key, settings)
    if suggestion is None:
        return f"{message}: `kosumi config WORD` searches the settings"
    message += f": did you mean {suggestion.key}?"
    if suggestion.example is not None:
        message += f" It is a list, such as {format_value(suggestion.example)}"
    return message


def format_invalid_value(
    error: ValidationError, overrides: Mapping[str, Any], settings_class: type[Settings]
) -> str:
    """Describe the first failure in `error`, and quote the value if it comes from `overrides`."""
    failure = error.errors()[0]
    location = "".join(
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in failure["loc"]
    ).removeprefix(".")
    key = location.partition("[")[0]
    subject = f"{key} = {_truncate(format_value(overrides[key]))}" if key in overrides else key
    reason = failure["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    if failure["type"] in _LIST_SYNTAX_ERRORS:
        examples = {setting.key: setting.example for setting in describe_settings(settings_class)}
        reason = f"expected a list, such as {format_value(examples[key])}"
    elif location != key:
        reason = f"{_truncate(location)}: {reason}"
    return f"invalid setting {subject}: {reason}"


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}..."
