import dataclasses
import shutil

import pytest

from go_engine.model_io.model_file import Model, TrainingRecord
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from kosumi.model_loading import load_model
from kosumi.run.continuation import create_training_record
from kosumi.run.directory import RunDirectory
from kosumi.run.startup import RunRequest, open_run
from tests.support.games import create_small_model
from tests.support.programs import SMALL_MODEL_PATH


def continue_from(origin, directory, base=None):
    with open_run(RunRequest(directory / "continued", base, {}, origin)) as context:
        return context.config


def save_with_record(path, record):
    dataclasses.replace(create_small_model(), training=record).save(path)
    return path


def test_run_inherits_board_komi_and_move_filter(small_model, tmp_path):
    move_filter = small_model.spec.candidates.model_copy(update={"keep_eyes": False})
    spec = small_model.spec.model_copy(update={"komi": 5.5, "candidates": move_filter})
    dataclasses.replace(small_model, spec=spec).save(tmp_path / "model")
    config = continue_from(tmp_path / "model", tmp_path)
    assert (config.model, config.model.size) == (spec, 19)
    assert config.selfplay.smaller_boards == (9, 13)


def test_trained_model_without_record_warms_up_to_a_late_learning_rate(tmp_path):
    schedule = continue_from(SMALL_MODEL_PATH, tmp_path).learner.schedule
    factors = [schedule.get_lr_factor(step) for step in (0, 3000, 6000, 12_000, 10**6)]
    assert factors == pytest.approx([0.05, 0.048, 0.093, 0.174, 0.08], abs=0.001)


def test_untrained_model_starts_at_the_full_learning_rate(tmp_path):
    create_small_model().save(tmp_path / "model")
    assert continue_from(tmp_path / "model", tmp_path).learner.schedule.get_lr_factor(0) == 1


def test_run_continues_the_recorded_recipe_and_schedule(tmp_path):
    first = Config().with_overrides(
        {"learner.optimiser.rate": 0.007, "learner.schedule.start_step": 500}
    )
    path = save_with_record(tmp_path / "model", create_training_record(first, 4000))
    learner = continue_from(path, tmp_path).learner
    assert learner.optimiser.rate == 0.007
    assert learner.schedule.get_lr_factor(1500) == first.learner.schedule.get_lr_factor(5500)
    assert learner.get_ema_weight(0) == first.learner.get_ema_weight(4000)


def test_preset_replaces_the_recipe_but_not_the_step_also_on_resume(tmp_path):
    path = save_with_record(tmp_path / "model", TrainingRecord(4500, {"learner.batch": 8}))
    first, resumed = (continue_from(path, tmp_path, read_preset("tiny5")) for _ in range(2))
    assert (first.learner.batch, first.learner.schedule.start_step) == (64, 4500)
    assert resumed == first


def test_record_cannot_name_a_program_or_enable_deletion(tmp_path):
    settings = {"anchor.opponent": "gtp:true", "replay.keep_games": 1, "farm.keep_models": 2}
    path = save_with_record(tmp_path / "model", TrainingRecord(1, settings))
    assert {continue_from(path, tmp_path).to_flat_dict()[key] for key in settings} == {None}


def test_step_comes_from_the_model_or_else_from_its_run(finished_run, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run.run.path, tmp_path / "run"))
    expected = next(
        match.step_count
        for match in run.load_matches()
        if match.player == run.get_best_model_number()
    )
    best = load_model(run.path)
    assert best.training.step_count == expected > 0
    Model(best.spec, best.weights, best.graph).save(run.get_model_path(run.get_best_model_number()))
    assert continue_from(run.path, tmp_path).learner.schedule.start_step == expected
