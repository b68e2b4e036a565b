"""Resolves a tournament's PLAYER arguments, in which a run may stand for several models."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from evaluator.match_runner import is_model_name
from go_engine.common.errors import KosumiError
from go_engine.common.files import list_numbered_files
from go_engine.model_io.model_file import SUFFIX
from kosumi.model_loading import MODELS_DIRECTORY, find_model
from kosumi.run.tournament_log import TournamentPlayer, compute_checksum

_MAX_PLAYERS = 200


def resolve_players(arguments: Sequence[str], checkpoint_count: int) -> dict[TournamentPlayer, str]:
    """Return each player, with its name for `MatchRunner`.

    A run stands for up to `checkpoint_count` of its models.
    """
    sources: dict[str, str] = {}
    for argument in arguments:
        for name, source in _expand_argument(argument, checkpoint_count):
            if name in sources:
                raise KosumiError(f"the player {name} is given twice")
            sources[name] = source
    if not 2 <= len(sources) <= _MAX_PLAYERS:
        raise KosumiError(
            f"a tournament needs 2 to {_MAX_PLAYERS} players, not {len(sources)}: "
            "--checkpoints sets the number of models that a run stands for"
        )
    return {_identify_player(name, source): source for name, source in sources.items()}


def _expand_argument(argument: str, checkpoint_count: int) -> Iterator[tuple[str, str]]:
    if not is_model_name(argument):
        yield argument, argument
        return
    path = Path(argument)
    best_path = find_model(path)
    if checkpoint_count == 1 or not path.is_dir():
        yield argument, str(best_path.absolute())  # so that ./random stays a file
        return
    model_paths = list_numbered_files(path / MODELS_DIRECTORY, SUFFIX)
    spacing = (len(model_paths) - 1) / checkpoint_count
    indices = {math.ceil(round(spacing * count, 6)) for count in range(1, checkpoint_count + 1)}
    for index in sorted(indices):
        yield f"{path}@{int(model_paths[index].stem)}", str(model_paths[index].absolute())


def _identify_player(name: str, source: str) -> TournamentPlayer:
    if not is_model_name(source):
        return TournamentPlayer(name)
    path = Path(source)
    model_number = int(path.stem) if path.stem.isdecimal() else None
    return TournamentPlayer(name, compute_checksum(path), model_number)
