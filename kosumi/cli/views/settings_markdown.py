"""The generator of docs/settings.md."""

from collections.abc import Iterator, Sequence

from go_engine.search.settings import SearchSettings
from kosumi.config.reference import SettingInfo, TableInfo, describe_tables
from kosumi.config.schema import Config, FlatSettings
from kosumi.config.values import format_value

_INTRODUCTION = """\
# Settings

A run starts from these defaults, then applies a [preset](presets.md) or a TOML file, then each
`--set KEY=VALUE`. A key is the table's name and the setting's name, joined by a dot.

```sh
kosumi config                        # every setting, with the values of the default preset
kosumi config "learning rate"        # search the keys and descriptions
kosumi config --preset agz20 --json  # a preset's values
kosumi config --run runs/fast9       # a run's values
kosumi train --run runs/wide --set model.network.channels=64 --set 'selfplay.smaller_boards=[7]'
```

A value is TOML, but a string needs no quotes, and `none` clears an optional setting. An integer
may be written `100000`, `100_000` or `1e5`, but not with a decimal point.

Elo figures have 95% intervals, and come from small networks trained on two CPU cores. The
intervals cover the match, and not the variation between training runs.

This page is generated from the docstrings of the settings classes. After changing one, run
`kosumi config --markdown > docs/settings.md`."""


def format_settings_markdown() -> str:
    """Return the reference page. The search tables share one section, with a column for each."""
    defaults = Config().to_flat_dict()
    tables = list(describe_tables(Config))
    search_tables = [table for table in tables if table.settings_class is SearchSettings]
    blocks = [_INTRODUCTION]
    for table in tables:
        if table not in search_tables:
            blocks += _format_section(table, defaults)
    blocks += _format_search_section(search_tables, defaults)
    return "\n\n".join(blocks)


def _format_section(table: TableInfo, defaults: FlatSettings) -> Iterator[str]:
    yield f"## `{table.key}`\n\n{table.description}" if table.key else "## Top level"
    rows = [
        _format_cells(setting.key.removeprefix(f"{table.key}."), [setting], defaults)
        for setting in table.settings
    ]
    yield _format_table(["Default"], rows)


def _format_search_section(tables: Sequence[TableInfo], defaults: FlatSettings) -> Iterator[str]:
    yield "## `search`\n\nThese tables have the same settings, with different defaults:"
    yield "\n".join(f"- `{table.key}`: {table.description}" for table in tables)
    rows = [
        _format_cells(uses[0].name, uses, defaults)
        for uses in zip(*(table.settings for table in tables), strict=True)
    ]
    yield _format_table([f"`{table.key.removesuffix('.search')}`" for table in tables], rows)


def _format_cells(name: str, uses: Sequence[SettingInfo], defaults: FlatSettings) -> list[str]:
    """Return the row for one setting, with a default for each table in `uses`."""
    default_cells = (
        f"`{format_value(defaults[use.key])}`" if use.is_settable else "" for use in uses
    )
    setting = uses[0]
    return [f"`{name}`", *default_cells, setting.type_name, setting.range, setting.description]


def _format_table(default_headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    headings = ["Setting", *default_headings, "Type", "Range", "Description"]
    lines = [headings, ["---"] * len(headings), *rows]
    escaped_lines = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped_lines)
