"""Creates or resumes a run from the user's request. A rejected request changes no file."""

import contextlib
import dataclasses
import os
import secrets
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.external import get_engine_command
from go_engine.common.errors import KosumiError
from go_engine.common.files import DirectoryLock
from go_engine.model_io.model_file import Model
from go_engine.network.shape import check_growth
from kosumi.config.loading import DEFAULT_PRESET, read_preset
from kosumi.config.schema import Config, FlatSettings
from kosumi.model_loading import load_model
from kosumi.run.continuation import apply_origin, derive_settings
from kosumi.run.directory import RunDirectory

_LOCK_TIMEOUT_SECONDS = 0.5  # `kosumi status` takes the lock briefly to test it
# The fast presets of release 0.18 had the first value of each pair, and now have the second.
_PRESET_UPGRADES = {
    "model.network.planes": ("tactical", "extended"),
    "model.network.heads": ("pooled", "score"),
    "model.network.equivariant": (False, True),
    "model.candidates.skip_pass_alive": (False, True),
}


class RunRequest(NamedTuple):
    directory: Path
    base: FlatSettings | None  # from --preset or --config
    overrides: FlatSettings  # from --set
    origin: Path | None = None  # from --from

    @property
    def origin_name(self) -> str | None:
        return str(self.origin.absolute()) if self.origin else None


class RunContext(NamedTuple):
    run: RunDirectory
    config: Config
    best_model: Model
    start_id: int  # separates this start's random streams from those of every other start
    changes: dict[str, tuple[Any, Any]]  # the old and new value of each changed setting
    problems: list[str]  # corrupt files that were skipped


@contextlib.contextmanager
def open_run(request: RunRequest) -> Iterator[RunContext]:
    """Create or resume the run, and hold its lock for the duration of the block."""
    run = RunDirectory(request.directory)
    initial = None if run.exists() else _resolve_new_run(run, request)
    run.path.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(DirectoryLock(run.path, _LOCK_TIMEOUT_SECONDS)):
        # Another process may have created the run before this one took the lock.
        if initial is None or run.exists():
            context = _resume_run(run, request)
        else:
            run.create(*initial)
            context = RunContext(run, *initial, start_id=0, changes={}, problems=[])
        run.starts.append(
            {
                "time": time.time(),
                "seconds": run.read_elapsed_seconds(),
                "host": socket.gethostname(),
                "pid": os.getpid(),
                "origin": request.origin_name,
                "changes": context.changes,
            }
        )
        yield context


def resolve_run_config(request: RunRequest) -> tuple[Config, Model]:
    """Return the settings, after growth, and the model that the run would start with.

    This writes nothing. The model may be smaller than the settings' network.
    """
    run = RunDirectory(request.directory)
    if not run.exists():
        return _resolve_new_run(run, request)
    return run.apply_growth(_resolve_resumed_config(run, request)), load_model(run.path)


def _resume_run(run: RunDirectory, request: RunRequest) -> RunContext:
    config = _resolve_resumed_config(run, request)
    changes = config.get_changes_from(run.load_config())
    problems = run.find_corrupt_records()
    best_model = run.recover_best_model(problems)
    run.create_subdirectories()
    run.save_config(config)
    return RunContext(run, config, best_model, 1 + secrets.randbits(63), changes, problems)


def _resolve_new_run(run: RunDirectory, request: RunRequest) -> tuple[Config, Model]:
    run.check_empty()
    seed = {"seed": secrets.randbits(31)}
    if request.origin is None:
        base = read_preset(DEFAULT_PRESET) if request.base is None else request.base
        config = _create_config(seed | base | request.overrides)
        from go_engine.model_io.conversion import create_random_model  # imports torch

        return config, create_random_model(config.model, config.seed)
    model = load_model(request.origin)
    model.require_weights()
    base = derive_settings(model, request.origin, request.base)
    config = _create_config(seed | base | request.overrides)
    check_growth(model.spec.network, config.model.network)
    model.spec.check_size(config.model.size)
    spec = config.model.model_copy(update={"network": model.spec.network})  # the learner grows it
    return config, dataclasses.replace(model, spec=spec)


def _resolve_resumed_config(run: RunDirectory, request: RunRequest) -> Config:
    """A preset or a file replaces every stored setting. Without one, the stored settings apply."""
    stored = run.load_config()
    origin = request.origin_name
    first_origin = _read_first_origin(run, origin)
    if origin not in (None, first_origin):
        raise KosumiError(f"{run.path} did not start from {origin}: --from needs a new directory")
    base = stored.to_flat_dict()
    if request.base is not None:
        base = {"seed": stored.seed} | _undo_preset_upgrades(request.base, stored)
        if first_origin is not None:
            base = apply_origin(base, stored.model, stored.learner.schedule.start_step)
    config = _create_config(base | request.overrides)
    _check_model_changes(run, config.get_changes_from(stored))
    return config


def _read_first_origin(run: RunDirectory, requested_origin: str | None) -> str | None:
    """Return the run's `--from`. The request is trusted if the first entry may have been lost."""
    problems: list[str] = []
    starts = list(run.starts.read_entries(problems))
    first_origin = starts[0]["origin"] if starts else None
    return first_origin or (requested_origin if problems or not starts else None)


def _undo_preset_upgrades(base: FlatSettings, stored: Config) -> FlatSettings:
    """Keep the stored model settings, so that the command that started a run still resumes it."""
    stored_values = stored.to_flat_dict()
    return base | {
        key: old
        for key, (old, new) in _PRESET_UPGRADES.items()
        if (stored_values[key], base.get(key)) == (old, new)
    }


def _check_model_changes(run: RunDirectory, changes: dict[str, tuple[Any, Any]]) -> None:
    """Raise KosumiError unless the only changes under `model` are a growth of the network."""
    network_changes = {}
    for key, (old, new) in changes.items():
        if key.startswith("model.network."):
            network_changes[key.removeprefix("model.network.")] = new
        elif key.startswith("model."):
            raise KosumiError(
                f"{key} cannot change from {old} to {new} within a run: "
                f"start another with kosumi train --run NEW --from {run.path} --set {key}={new}"
            )
    if network_changes:
        network = run.read_trained_network()
        check_growth(network, network.model_copy(update=network_changes))


def _create_config(values: FlatSettings) -> Config:
    config = Config().with_overrides(values)
    if config.selfplay.backend == "cuda":
        raise KosumiError("selfplay.backend cannot be cuda for every worker: auto uses each GPU")
    if config.anchor.opponent is not None:
        get_engine_command(config.anchor.opponent)  # fail now rather than at the first match
    return config
