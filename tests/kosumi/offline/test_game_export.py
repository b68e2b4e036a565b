"""The `kosumi games` command, and `load_dataset`."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from kosumi.api import KosumiError, load_dataset
from kosumi.config.schema import Config
from kosumi.offline import game_export
from kosumi.offline.npz_writer import write_npz
from kosumi.run.directory import RunDirectory
from replay.shards import ShardWriter, read_totals
from tests.support.games import create_small_model, generate_games, get_small_games
from tests.support.programs import invoke_cli, read_directory_tree


@pytest.fixture(scope="module")
def mixed_run(tmp_path_factory):
    """Return a run with 10 games on 5x5 and 4 on 7x7."""
    run = RunDirectory(tmp_path_factory.mktemp("mixed"))
    model = create_small_model()
    run.create(Config(model=model.spec), model)
    games = [*get_small_games()[:10], *generate_games(model.with_size(7), 4)]
    ShardWriter(run.games_directory).append(games)
    return run


@pytest.mark.parametrize(("max_game_count", "expected_count"), [(5, 5), (0, None), (1000, None)])
def test_export_writes_the_newest_games(run_with_games, tmp_path, max_game_count, expected_count):
    total_count = read_totals(run_with_games.games_directory).game_count
    expected_count = expected_count or total_count
    options = "--run", run_with_games.path, "--out", tmp_path, "--last", max_game_count
    output = invoke_cli("games", *options)
    game_numbers = sorted(int(path.name.partition("-")[0]) for path in tmp_path.glob("*.sgf"))
    assert game_numbers == list(range(total_count - expected_count + 1, total_count + 1))
    assert f"Wrote {expected_count} of {total_count} games" in output
    assert ("--last 0 exports all" in output) == (expected_count < total_count)


def test_npz_export_writes_the_dataset_of_each_board_size(mixed_run, tmp_path, monkeypatch):
    monkeypatch.setattr(game_export, "_BATCH_SIZE", 50)
    options = "--run", mixed_run.path, "--format", "npz", "--threads", 2
    output = invoke_cli("games", *options, "--out", tmp_path / "out" / "data.npz")
    assert "Wrote 14 of 14 games to 2 files" in output
    names = {7: "data.npz", 5: "data-5x5.npz"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(names.values())
    for size, name in names.items():
        dataset = load_dataset(mixed_run.path, size=size)
        assert f"{name}: {len(dataset):,} positions" in output
        with np.load(tmp_path / "out" / name) as arrays:
            np.testing.assert_equal(dict(arrays), dataset[:])


def test_npz_export_selects_the_newest_games(run_with_games, tmp_path):
    path = tmp_path / "data.npz"
    invoke_cli("games", "--run", run_with_games.path, "--format=npz", "--last=3", "--out", path)
    with np.load(path) as arrays:
        assert set(arrays["game_index"]) == {57, 58, 59}


@pytest.mark.parametrize("name", ["data.npz", "data-5x5.npz"])
def test_npz_export_never_overwrites(mixed_run, tmp_path, name):
    (tmp_path / name).write_bytes(b"existing")
    with pytest.raises(KosumiError, match=f"{name} already exists"):
        invoke_cli("games", "--run", mixed_run.path, "--format=npz", "--out", tmp_path / "data.npz")
    assert read_directory_tree(tmp_path) == {tmp_path / name: b"existing"}


def test_npz_export_checks_the_free_space_first(mixed_run, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(KosumiError, match=r"has 1,000 free.*--last"):
        invoke_cli("games", "--run", mixed_run.path, "--format=npz", "--out", tmp_path / "data.npz")


def test_interrupted_npz_export_leaves_no_file(tmp_path):
    batch = {"first": np.zeros((2, 3)), "second": np.zeros(2)}

    def generate_batches():
        yield batch
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_npz(tmp_path / "data.npz", batch, generate_batches(), 4)
    assert not list(tmp_path.iterdir())


def test_load_dataset_names_the_board_sizes_that_it_omits(mixed_run):
    with pytest.warns(UserWarning, match=r"board sizes 7 .*, 5 .*only size=7"):
        assert load_dataset(str(mixed_run.path)).board_size == 7
    with pytest.raises(KosumiError, match=r"size is 9, but .* only board sizes 7 .*, 5"):
        load_dataset(mixed_run.path, size=9)


def test_load_dataset_warns_of_a_corrupt_shard(mixed_run, tmp_path):
    path = shutil.copytree(mixed_run.path, tmp_path / "run")
    [shard_path] = (path / "games").iterdir()
    shard_path.write_bytes(b"\0" + shard_path.read_bytes()[1:])
    with pytest.warns(UserWarning, match="corrupt bytes"):
        assert load_dataset(path, size=5).game_count == 9


@pytest.mark.parametrize(("run", "message"), [(3, "run must be a path"), (".", "not a run")])
def test_load_dataset_rejects_other_arguments(run, message):
    with pytest.raises(KosumiError, match=message):
        load_dataset(run)
