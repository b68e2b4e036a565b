import os
import subprocess
import sys

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import the library before the product
os.environ.setdefault("OMP_NUM_THREADS", "1")  # small tensors are slower on more threads

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bundled_model():
    from kosumi.model_loading import load_model

    return load_model(None)


@pytest.fixture(scope="session")
def small_model():
    from kosumi.model_loading import load_model
    from tests.support.programs import SMALL_MODEL_PATH

    return load_model(SMALL_MODEL_PATH)


@pytest.fixture(scope="session")
def verified_launcher():
    """Checks that the launcher confines Ray to loopback. Tests that start Ray depend on it."""
    from tests.support.programs import ROOT

    subprocess.run([sys.executable, ROOT / "tests/support/check_launcher.py"], check=True)


@pytest.fixture(scope="session")
def finished_run(verified_launcher, tmp_path_factory):
    """A real 5x5 run that was stopped by Ctrl-C. Tests must not modify its directory."""
    from tests.support.programs import run_kosumi
    from tests.support.training import TrainingProcess

    directory = tmp_path_factory.mktemp("finished") / "run"
    with TrainingProcess(directory, "--seed", "1", "--set", "learner.ranks=2") as training:
        training.wait_until(lambda status: status.promotions >= 4, record_sockets=True)
        training.second_start = run_kosumi("train", "--run", directory, "--set=learner.batch=32")
        training.interrupt()
    return training
