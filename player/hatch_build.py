"""Hatch hooks that derive the player install from the checkout's main `pyproject.toml`."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

_CHECKOUT = Path(__file__).resolve().parents[1]
_MAIN_CONFIG = tomllib.loads((_CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))


class MetadataHook(MetadataHookInterface):
    """Copies the dynamic fields from the main project, without `omitted-dependencies`."""

    def update(self, metadata: dict[str, Any]) -> None:
        metadata.update({field: _MAIN_CONFIG["project"][field] for field in metadata["dynamic"]})
        metadata["dependencies"] = [
            dependency
            for dependency in metadata["dependencies"]
            if Requirement(dependency).name not in self.config["omitted-dependencies"]
        ]


class BuildHook(BuildHookInterface):
    """Adds the main project's packages, which are outside this directory, to the wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for package in _MAIN_CONFIG["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
            build_data["force_include"][str(_CHECKOUT / package)] = package
