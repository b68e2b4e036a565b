"""Settings with their values and descriptions, as text or JSON."""

import json
import shutil
import textwrap
from collections.abc import Sequence

from kosumi.config.reference import ITEM_MARKER, SettingInfo
from kosumi.config.schema import Config, FlatSettings
from kosumi.config.values import format_value

_MAX_LINE_WIDTH = 100
_INDENT = " " * 4


def format_settings(settings: Sequence[SettingInfo], config: Config) -> str:
    """Return one paragraph per setting, which starts with `key = value`."""
    values = config.to_flat_dict()
    width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH)
    wrapper = textwrap.TextWrapper(width, _INDENT, _INDENT, break_on_hyphens=False)
    paragraphs = []
    for setting in settings:
        constraints = (
            f"{setting.type_name}: {setting.range}" if setting.range else setting.type_name
        )
        value = format_value(_get_value(setting, values))
        paragraphs.append(
            f"{setting.key} = {value}  ({constraints})\n{wrapper.fill(setting.description)}"
        )
    return "\n\n".join(paragraphs)


def format_settings_json(settings: Sequence[SettingInfo], config: Config) -> str:
    values = config.to_flat_dict()
    entries = {
        setting.key: {
            "value": _get_value(setting, values),
            "type": setting.type_name,
            "range": setting.range or None,
            "description": setting.description,
        }
        for setting in settings
    }
    return json.dumps(entries, indent=2)


def _get_value(setting: SettingInfo, values: FlatSettings) -> object:
    """Return the setting's value. For a key such as `stages[].size`, return one per item."""
    if setting.is_settable:
        return values[setting.key]
    list_key = setting.key.partition(ITEM_MARKER)[0]
    return [item[setting.name] for item in values[list_key]]
