"""The run directory that the offline jobs read."""

import pytest

from kosumi.config.schema import Config
from kosumi.run.directory import RunDirectory
from replay.shards import ShardWriter
from tests.support.games import generate_games


@pytest.fixture(scope="session")
def run_with_games(small_model, tmp_path_factory):
    """Return a run with 60 self-play games on 5x5. Tests must not modify it."""
    run = RunDirectory(tmp_path_factory.mktemp("run"))
    model = small_model.with_size(5)
    run.create(Config(model=model.spec), model)
    ShardWriter(run.games_directory).append(generate_games(model, 60))
    return run
