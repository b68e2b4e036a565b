"""Returns a run to earlier weights. This only adds files, and the counters never go back."""

import contextlib

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from go_engine.common.errors import KosumiError
from go_engine.common.files import DirectoryLock
from go_engine.model_io.model_file import Model
from kosumi.run.directory import RunDirectory
from learner.checkpoint import NO_CHECKPOINT, Checkpoint, TrainState


def roll_back_run(run: RunDirectory, model_number: int) -> int:
    """Make a copy of model `model_number` the best model and the learner's weights.

    Returns:
        The copy's model number.

    Raises:
        KosumiError: if the run is live, or the model is missing or corrupt.
    """
    if run.is_live():
        raise KosumiError(f"{run.path} is training: run kosumi stop --run {run.path} first")
    with contextlib.closing(DirectoryLock(run.path)):
        best_number = run.get_best_model_number()
        if model_number > best_number:
            raise KosumiError(f"--to must be from 0 to {best_number}, not {model_number}")
        model = Model.load(run.get_model_path(model_number))
        run.create_subdirectories()
        last_checkpoint = run.find_checkpoint()
        if last_checkpoint is None:
            train_state = run.estimate_train_state(run.load_config().learner)
        else:
            train_state = last_checkpoint.train_state
        # Without tensors, the learner starts from the best model. If this is interrupted, the
        # learner has at worst lost its steps since the last promotion.
        step_count = _append_checkpoint(run, NO_CHECKPOINT, train_state)
        run.save_model(best_number + 1, model)
        seconds = run.read_elapsed_seconds()
        run.record_match(
            MatchRecord(seconds, step_count, best_number + 1, model_number, MatchScore())
        )
    return best_number + 1


def restore_learner(run: RunDirectory, known_good_step: int, train_state: TrainState) -> str:
    """Continue the counters in `train_state` with the newest weights up to `known_good_step`.

    They become the newest checkpoint. Returns a description of their source.
    """
    checkpoint = run.find_checkpoint(max_step=known_good_step) or NO_CHECKPOINT
    _append_checkpoint(run, checkpoint, train_state)
    if not checkpoint.tensors:
        return "the best model"
    return f"the checkpoint of step {checkpoint.train_state.steps:,}"


def _append_checkpoint(run: RunDirectory, weights: Checkpoint, train_state: TrainState) -> int:
    """Save `weights` under a step that no checkpoint has, and return that step."""
    stored_steps = (int(path.stem) for path in run.list_checkpoint_paths())
    step_count = 1 + max([train_state.steps, *stored_steps])
    run.save_checkpoint(weights._replace(train_state=train_state._replace(steps=step_count)))
    return step_count
