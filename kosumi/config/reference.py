"""The type, range and description of every setting, derived from the settings classes.

Descriptions are the docstrings below the fields. They are parsed on demand, because pydantic's
`use_attribute_docstrings` would parse the source files whenever any command starts.
"""

import ast
import functools
import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard, get_args

from go_engine.common.settings import Settings

ITEM_MARKER = "[]"
"""Marks the keys of a table in a list, as in `stages[].size`."""

_TYPE_NAMES = {"number": "float", "object": "table"}
_BOUND_OPERATORS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
}

type _JsonSchema = dict[str, Any]


class SettingInfo(NamedTuple):
    key: str  # dotted
    type_name: str
    range: str  # empty if every value of the type is valid
    description: str
    example: object  # None unless the setting is a list

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def is_settable(self) -> bool:
        """False for a key of a table in a list, which can be set only as part of the list."""
        return ITEM_MARKER not in self.key


class TableInfo(NamedTuple):
    key: str  # dotted, and empty for the root
    description: str
    settings_class: type[Settings]
    settings: list[SettingInfo]  # excludes nested tables


def describe_tables(
    settings_class: type[Settings], key: str = "", description: str = ""
) -> Iterator[TableInfo]:
    """Yield the table `settings_class`, then its nested tables, depth first."""
    prefix = f"{key}." if key else ""
    docstrings = _read_field_docstrings(settings_class)
    class_schema = _get_json_schema(settings_class)
    settings: list[SettingInfo] = []
    nested_tables: list[TableInfo] = []
    for name, field in settings_class.model_fields.items():
        if _is_settings_class(field.annotation):
            nested_tables += describe_tables(field.annotation, prefix + name, docstrings[name])
            continue
        type_name, value_range = _describe_type(class_schema["properties"][name], class_schema)
        example = field.examples[0] if field.examples else None
        settings.append(
            SettingInfo(prefix + name, type_name, value_range, docstrings[name], example)
        )
        for item_class in filter(_is_settings_class, get_args(field.annotation)):
            settings += describe_settings(item_class, prefix + name + ITEM_MARKER)
    yield TableInfo(key, description, settings_class, settings)
    yield from nested_tables


def describe_settings(settings_class: type[Settings], key: str = "") -> list[SettingInfo]:
    """Return the settings of `settings_class` and of all its nested tables."""
    tables = describe_tables(settings_class, key)
    return [setting for table in tables for setting in table.settings]


def _is_settings_class(annotation: object) -> TypeGuard[type[Settings]]:
    return isinstance(annotation, type) and issubclass(annotation, Settings)


@functools.cache
def _read_field_docstrings(settings_class: type[Settings]) -> dict[str, str]:
    """Return each field's docstring as one line, or an empty string if it has none."""
    docstrings = dict.fromkeys(settings_class.model_fields, "")
    (definition,) = ast.parse(inspect.getsource(settings_class)).body
    assert isinstance(definition, ast.ClassDef)
    for statements in itertools.pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                docstrings[name] = " ".join(docstring.split())
    return docstrings


@functools.cache
def _get_json_schema(settings_class: type[Settings]) -> _JsonSchema:
    return settings_class.model_json_schema()


def _describe_type(schema: _JsonSchema, class_schema: _JsonSchema) -> tuple[str, str]:
    """Return the type name and the range of `schema`, which is a part of `class_schema`."""
    match schema:
        case {"$ref": reference}:
            return _describe_type(class_schema["$defs"][reference.rpartition("/")[2]], class_schema)
        case {"anyOf": [value_schema, {"type": "null"}]}:
            type_name, value_range = _describe_type(value_schema, class_schema)
            return f"{type_name} or none", value_range
        case {"type": "array", "items": item_schema}:
            type_name, value_range = _describe_type(item_schema, class_schema)
            return f"list of {type_name}s", value_range
        case _:
            json_type: str = schema["type"]
            return _TYPE_NAMES.get(json_type, json_type), _format_range(schema)


def _format_range(schema: _JsonSchema) -> str:
    match schema:
        case {"enum": choices}:
            return ", ".join(choices)
        case {"const": choice}:
            return choice
        case {"minimum": minimum, "maximum": maximum}:
            bounds = f"{minimum} to {maximum}"
        case _:
            bounds = " and ".join(
                f"{operator} {schema[keyword]}"
                for keyword, operator in _BOUND_OPERATORS.items()
                if keyword in schema
            )
    return f"{bounds}, multiple of {schema['multipleOf']}" if "multipleOf" in schema else bounds
