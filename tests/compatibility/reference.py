"""Access to the reference data in `release-0.18/`, which release 0.18 wrote.

Never regenerate that data to make a test pass. A later release may add names, but may not remove
or rename one, or change a default.
"""

import json
import zipfile
from pathlib import Path

REFERENCE_DIRECTORY = Path(__file__).with_name("release-0.18")
REFERENCE_RUN = REFERENCE_DIRECTORY / "run"
REFERENCE_MODELS = REFERENCE_DIRECTORY / "models"


def read_json(path):
    return json.loads(path.read_bytes())


def read_reference(name):
    return read_json(REFERENCE_DIRECTORY / f"{name}.json")


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_archive(path):
    """Return the members of a model or checkpoint file, by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def flatten_keys(mapping, prefix=""):
    """Return the leaf values of nested dictionaries, by dotted key."""
    leaves = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            leaves |= flatten_keys(value, f"{prefix}{key}.")
        else:
            leaves[f"{prefix}{key}"] = value
    return leaves


def collect_key_paths(value, prefix=""):
    """Return the dotted path of every key in `value`. The items of a list share its path."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths |= {f"{prefix}{key}", *collect_key_paths(item, f"{prefix}{key}.")}
    return paths


def assert_has_keys(actual, expected):
    """Assert that `actual` has every key of `expected`, at any depth."""
    missing_keys = collect_key_paths(expected) - collect_key_paths(actual)
    assert not missing_keys, f"missing keys: {sorted(missing_keys)}"


def assert_has_values(actual, expected):
    """Assert that `actual` equals `expected`, apart from additional keys at any depth."""
    selected = _select_expected_keys(actual, expected)
    assert selected == expected, f"got {selected!r}, expected {expected!r}"


def _select_expected_keys(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        shared_keys = (key for key in expected if key in actual)
        return {key: _select_expected_keys(actual[key], expected[key]) for key in shared_keys}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(_select_expected_keys, actual, expected))
    return actual
