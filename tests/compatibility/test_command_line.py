"""The commands, options and positional arguments of release 0.18, and its GTP command names."""

import math
import typing
from pathlib import Path

import pytest
import typer

from kosumi.cli import app
from tests.compatibility.reference import read_reference
from tests.support.programs import run_kosumi

EXPECTED_COMMANDS = read_reference("commands")
# Like `train`, `init` now chooses its default by hardware. It is still fast9 without a GPU.
del EXPECTED_COMMANDS["kosumi init"]["--preset"]["default"]
EXPECTED_COMMANDS["kosumi report"]["--run"]["type"] = "list"  # it is now repeatable


def describe_parameter(parameter):
    """Omits the attributes that are unset, and the Python name, which is not public."""
    annotation = parameter.type_descriptor.annotation
    annotation = getattr(annotation, "__value__", annotation)  # resolves a `type` alias
    is_choice = typing.get_origin(annotation) is typing.Literal
    default = parameter.default
    description = {
        "type": "choice" if is_choice else annotation.__name__,
        "choices": list(typing.get_args(annotation)) if is_choice else None,
        "default": str(default) if isinstance(default, Path) else default,
        "required": parameter.required or None,
        "min": parameter.min,
        "max": parameter.max,
    }
    return {key: value for key, value in description.items() if value is not None}


def describe_command(command):
    """Options are keyed by flag, and positional arguments by index."""
    arguments = [x for x in command.params if x.param_type_name == "argument"]
    options = [x for x in command.params if x.param_type_name == "option"]
    return {f"argument {index}": describe_parameter(x) for index, x in enumerate(arguments)} | {
        flag: describe_parameter(x) for x in options for flag in (*x.opts, *x.secondary_opts)
    }


def describe_command_tree(command, name="kosumi"):
    descriptions = {name: describe_command(command)}
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        descriptions |= describe_command_tree(subcommand, f"{name} {subcommand_name}")
    return descriptions


@pytest.fixture(scope="module")
def commands():
    return describe_command_tree(typer.main.get_command(app))


@pytest.mark.parametrize("command", EXPECTED_COMMANDS)
def test_command_keeps_its_parameters(commands, command):
    parameters, expected_parameters = commands[command], EXPECTED_COMMANDS[command]
    for name, expected in expected_parameters.items():
        assert name in parameters
        actual = parameters[name]
        for attribute in ("type", "default"):
            assert actual.get(attribute) == expected.get(attribute), name
        assert set(actual.get("choices", ())) >= set(expected.get("choices", ())), name
        assert actual.get("min", -math.inf) <= expected.get("min", -math.inf), name
        assert actual.get("max", math.inf) >= expected.get("max", math.inf), name
    for name, actual in parameters.items():
        if "required" in actual:
            assert "required" in expected_parameters.get(name, {}), f"{name} became required"


def test_gtp_keeps_its_command_names():
    response = run_kosumi("gtp", "--backend", "int8", input="list_commands\n").stdout
    assert set(response.split()) >= set(read_reference("gtp-commands"))
