import shutil

import pytest

pytest.register_assert_rewrite("tests.compatibility.reference")


@pytest.fixture
def stored_run(tmp_path):
    """A writable copy of the run directory that release 0.18 wrote."""
    from tests.compatibility.reference import REFERENCE_RUN

    return shutil.copytree(REFERENCE_RUN, tmp_path / "run")
