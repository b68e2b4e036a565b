import pytest

from evaluator.promotion import PromotionPolicy
from evaluator.settings import GateSettings
from kosumi.config.schema import Config
from kosumi.model_loading import load_model
from kosumi.run.directory import RunDirectory
from kosumi.run.storage import RunStorage
from tests.support.games import create_small_model


@pytest.fixture
def run(tmp_path):
    run = RunDirectory(tmp_path)
    run.create(Config(), create_small_model())
    return run


def promote_models(run, count, keep_models=None):
    config = Config().with_overrides({"farm.keep_models": keep_models})
    storage = RunStorage(run, config)
    policy = PromotionPolicy(1, 1, 1, gate=GateSettings())
    for number in range(1, count + 1):
        pinned = policy.get_regression_reference(number)
        model = storage.save_model(number, create_small_model(), 100 * number, 0, pinned)
    return storage, model


def list_model_numbers(run):
    return sorted(int(path.stem) for path in run.models_directory.iterdir())


def test_model_is_stored_and_returned_with_its_step(run):
    _, model = promote_models(run, 3)
    assert list_model_numbers(run) == [0, 1, 2, 3]
    assert model.training.step_count == load_model(run.path).training.step_count == 300


@pytest.mark.parametrize(("count", "expected"), [(7, [0, 6, 7]), (8, [7, 8]), (15, [8, 14, 15])])
def test_retention_keeps_the_regression_reference(run, count, expected):
    promote_models(run, count, keep_models=2)
    assert list_model_numbers(run) == expected


def test_missing_or_corrupt_reference_is_replaced_and_reported(run, caplog):
    storage, _ = promote_models(run, 7)
    assert (storage.find_valid_model(0, 7), caplog.text) == (0, "")
    run.get_model_path(0).unlink()
    run.get_model_path(1).write_bytes(b"")
    assert storage.find_valid_model(0, 7) == 2
    assert "000000.kosumi is missing or corrupt" in caplog.text
