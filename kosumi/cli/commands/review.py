"""The `kosumi review` command."""

import itertools
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from go_engine.common.errors import KosumiError
from go_engine.common.files import prepare_new_file, write_atomically
from kosumi.cli.options import (
    AsJson,
    Backend,
    ModelPath,
    SearchThreads,
    Seed,
    Visits,
    resolve_thread_count,
)


def review_record(
    record_path: Annotated[Path, Argument(metavar="GAME", help="SGF, NGF or GIB file.")],
    model: ModelPath = None,
    visits: Visits = 400,
    mistake_count: Annotated[
        int, Option("--mistakes", min=1, help="Number of worst moves to show for each side.")
    ] = 5,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="FILE",
            help="Annotated SGF file, which must not exist. Default: GAME-review.sgf.",
        ),
    ] = None,
    as_json: AsJson = False,
    threads: SearchThreads = None,
    backend: Backend = "auto",
    seed: Seed = None,
) -> None:
    """Find each side's worst moves in a game, and write an annotated copy with better ones."""
    from go_engine.analysis.annotation import annotate_record
    from go_engine.analysis.review import review_game
    from go_engine.analysis.sgf_tree import parse_tree, serialize_tree
    from go_engine.rules.record_files import read_sgf_text
    from go_engine.rules.sgf_reader import replay_main_line
    from kosumi.api import BLACK, WHITE, load
    from kosumi.cli.views.progress import track_progress
    from kosumi.cli.views.review import print_review

    try:
        text = read_sgf_text(record_path)
        positions = [(game.copy(), move) for game, move in replay_main_line(text)]
        root = parse_tree(text)
    except KosumiError as error:
        raise KosumiError(f"cannot load {record_path}: {error}") from error
    output_path = output_path or _find_output_path(record_path)
    prepare_new_file(output_path)
    engine = load(model, backend=backend, threads=resolve_thread_count(threads), seed=seed)
    review = review_game(engine, positions, visits, track_progress)
    mistakes = {colour: review.find_worst_moves(colour, mistake_count) for colour in (BLACK, WHITE)}
    annotate_record(root, review, itertools.chain(*mistakes.values()))
    write_atomically(output_path, serialize_tree(root))
    player_names = {BLACK: root.get_text("PB"), WHITE: root.get_text("PW")}
    print_review(review, mistakes, player_names, output_path, as_json)


def _find_output_path(record_path: Path) -> Path:
    """Return the first unused name among GAME-review.sgf, GAME-review-2.sgf and so on."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (record_path.with_name(f"{record_path.stem}-review{text}.sgf") for text in suffixes)
    return next(path for path in paths if not os.path.lexists(path))
