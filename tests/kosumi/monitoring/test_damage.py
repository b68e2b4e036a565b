"""Flipped bits in each kind of run file, in the stored runs with and without checksums."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from go_engine.common.errors import KosumiError
from kosumi.monitoring.damage import find_recent_damage
from kosumi.monitoring.report.page import render_report
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from kosumi.run.startup import RunRequest, open_run
from replay.buffer import ReplayBuffer
from replay.shards import read_games
from tests.support.programs import ROOT, invoke_cli

STORED_RUNS = ROOT / "tests/compatibility/stored"
# Each pattern's last file is the one that a resume reads.
FILE_PATTERNS = [
    "config.json",
    "status.json",
    "starts.jsonl",
    "metrics.jsonl",
    "matches.jsonl",
    "games/*",
    "models/*",
    "checkpoints/*",
]
ARCHIVE_HEADER_BYTES = 250
FLIP_COUNTS = [2, pytest.param(200, marks=pytest.mark.long)]


def copy_run(version, directory):
    shutil.rmtree(directory, ignore_errors=True)
    return RunDirectory(shutil.copytree(STORED_RUNS / f"version-{version}", directory))


def flip_bit(path, offset, bit=0):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)


def generate_damaged_runs(version, pattern, count, directory):
    """Half of the flips are near the ends of the file, where an archive has its headers."""
    rng = random.Random(f"{pattern} {version}")
    for index in range(count):
        run = copy_run(version, directory)
        path = max(run.path.glob(pattern))
        size = path.stat().st_size
        limit = min(size, ARCHIVE_HEADER_BYTES) if index % 2 else size
        flip_bit(path, rng.randrange(-limit, limit), rng.randrange(8))
        yield run, path


def list_entries(run):
    """Return every independently stored entry of `run`, in a comparable form."""
    checkpoint = run.find_checkpoint()
    return {
        json.dumps(run.load_status()),
        *(json.dumps(entry) for log in (run.starts, run.metrics) for entry in log.read_entries()),
        *run.load_matches(),
        *(game.to_bytes() for _, game in read_games(run.games_directory)),
        checkpoint,
    } - {"{}", None}


def inspect_and_resume(run):
    json.dumps(read_status(run).to_fields())
    render_report(run)
    with open_run(RunRequest(run.path, None, {})) as context:
        config = context.config
        seed = np.random.SeedSequence(0)
        ReplayBuffer(run.games_directory, config.model, config.replay, seed).close()
        run.recover_checkpoint()
    return context


@pytest.mark.parametrize("flip_count", FLIP_COUNTS)
@pytest.mark.parametrize("pattern", [*FILE_PATTERNS, "config.json.bak"])
def test_flipped_bit_costs_at_most_one_entry_and_is_reported(tmp_path, pattern, flip_count):
    intact_run = copy_run(2, tmp_path / "intact")
    expected_entries = list_entries(intact_run)
    expected = inspect_and_resume(intact_run)
    for run, path in generate_damaged_runs(2, pattern, flip_count, tmp_path / "run"):
        entries = list_entries(run)
        damage = find_recent_damage(run)
        context = inspect_and_resume(run)
        assert context.config == expected.config
        assert entries <= expected_entries
        lost_count = len(expected_entries - entries) + (
            context.best_model.graph != expected.best_model.graph
        )
        assert lost_count <= len(damage) <= 1
        assert all(path.name in description for description in damage)


@pytest.mark.parametrize("flip_count", FLIP_COUNTS)
@pytest.mark.parametrize("pattern", FILE_PATTERNS[:5])
def test_run_without_checksums_resumes_after_a_flipped_bit(tmp_path, pattern, flip_count):
    # Until the run's next start, the settings have no backup, so an error is the correct result.
    allowed_errors = [KosumiError] if pattern == "config.json" else []
    for run, _ in generate_damaged_runs(1, pattern, flip_count, tmp_path / "run"):
        with contextlib.suppress(*allowed_errors):
            assert inspect_and_resume(run).best_model.spec.size == 5


def test_corrupt_line_break_loses_no_entry(tmp_path):
    run = copy_run(2, tmp_path / "run")
    expected = run.load_matches()
    path = run.path / "matches.jsonl"
    flip_bit(path, path.read_bytes().index(b"\n"))
    assert run.load_matches() == expected


def test_files_resaved_with_bom_and_crlf_are_intact(tmp_path):
    run = copy_run(2, tmp_path / "run")
    for path in run.path.glob("*.json*"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert find_recent_damage(run) == []


def test_edited_config_is_used_unless_it_is_unreadable(tmp_path):
    run = copy_run(2, tmp_path / "run")
    path = run.path / "config.json"
    path.write_text(path.read_text().replace('"batch": 64', '"batch": 100'))
    assert (run.load_config().learner.batch, find_recent_damage(run)) == (100, [])
    path.write_text("")
    context = inspect_and_resume(run)
    assert (context.config.learner.batch, "the backup is used" in context.problems[0]) == (64, True)
    assert find_recent_damage(run) == []


def test_status_and_games_name_the_damaged_files(tmp_path, capsys):
    run = copy_run(2, tmp_path / "run")
    [shard] = run.games_directory.iterdir()
    old_model, *_, best_model = run.list_model_paths()
    for path in (shard, old_model, best_model):
        flip_bit(path, 1000)

    def list_damaged_paths(*options):
        damage = json.loads(invoke_cli("status", "--run", run.path, "--json", *options))["damage"]
        return {Path(description.split()[0]) for description in damage}

    assert list_damaged_paths() == {shard, best_model}
    assert list_damaged_paths("--verify") == {shard, old_model, best_model}
    assert invoke_cli("status", "--run", run.path).count("Damaged") == 2
    invoke_cli("games", "--run", run.path)
    assert f"warning: {shard} has" in capsys.readouterr().err


def test_game_that_a_live_run_is_writing_is_not_damage(tmp_path):
    run = copy_run(2, tmp_path / "run")
    [shard] = run.games_directory.iterdir()
    with open_run(RunRequest(run.path, None, {})):
        shard.write_bytes(shard.read_bytes()[:-10])
        assert find_recent_damage(run) == []
    assert len(find_recent_damage(run)) == 1
