import contextlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from go_engine.inference.devices import get_default_device

ROOT = Path(__file__).parents[2]
MODEL_WITHOUT_OWNERSHIP = ROOT / "tests/compatibility/release-0.18/models/dense-history.kosumi"
# A trained 6x32 model with tactical planes. It is fast, and stays when the bundled model changes.
SMALL_MODEL_PATH = ROOT / "tests/support/small.kosumi"
KOSUMI = [sys.executable, "-m", "kosumi"]
NEEDS_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(get_default_device() != "cuda", reason="there is no GPU"),
]


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(program):
    path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/games:/usr/sbin:/sbin")
    return path or skip_or_fail(f"{program} is not installed")


def parametrize_with_cuda(*devices):
    """Return `devices` and CUDA as test parameters."""
    return [*devices, pytest.param("cuda", marks=NEEDS_GPU)]


def get_external_data_directory(name):
    directory = ROOT.parent / "shared" / "data" / name
    if not directory.is_dir():
        pytest.skip("the external test data is not beside the checkout")
    return directory


def run_kosumi(*arguments, **options):
    command = [*KOSUMI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def invoke_cli(*arguments):
    """Run a command in this process, which avoids importing torch again. Errors are raised."""
    from kosumi.cli import app

    with contextlib.redirect_stdout(io.StringIO()) as output:
        app(list(map(str, arguments)), standalone_mode=False)
    return output.getvalue()


def assert_rejected(result, *words):
    assert result.returncode != 0
    assert result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert word in result.stderr


def read_directory_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
