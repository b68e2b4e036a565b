"""The `kosumi pretrain` command, and its reading of untrusted collections."""

import json
import os
import shutil
import tarfile
import zipfile

import pytest

from go_engine.common.errors import KosumiError
from go_engine.model_io.model_file import Model
from go_engine.rules.record_files import MAX_BYTES
from kosumi.offline import record_archives, record_collection
from kosumi.offline.record_collection import RecordCollection
from kosumi.run.startup import RunRequest, resolve_run_config
from tests.support.games import create_small_model
from tests.support.programs import get_external_data_directory, invoke_cli

POINTS = [column + row for row in "abde" for column in "abcde"]
# Black always opens at the centre and wins, but White's reply is different in every game.
GAMES = [f"(;SZ[5]KM[0.5]RE[B+R];B[cc];W[{point}])" for point in POINTS]
SMALL_BATCH = "--set=learner.batch=16", "--seed=0"


def read_collection(*paths, max_position_count=10**6):
    return RecordCollection(paths, max_position_count, lambda items, *_: iter(items))


def get_causes(collection):
    return {record.name.rpartition("/")[2]: record.cause for record in collection.skipped}


@pytest.fixture
def records_path(tmp_path):
    path = tmp_path / "games.sgf"
    path.write_text("\n".join([*GAMES, "(;SZ[9]RE[B+R];B[cc])"]))
    return path


def test_new_model_learns_what_is_predictable_and_can_start_a_run(records_path, tmp_path):
    path = tmp_path / "model.kosumi"
    network = "--set=model.network.blocks=1", "--set=model.network.channels=16"
    options = "--out", path, "--steps=60", "--json", *network, *SMALL_BATCH
    result = json.loads(invoke_cli("pretrain", records_path, *options))
    assert (result["size"], result["games"], result["held_out_positions"]) == (5, 20, 4)
    assert result["move_accuracy"] >= 0.5
    assert result["outcome_accuracy"] == 1
    assert result["skipped"] == [
        {"name": f"{records_path}#21", "cause": "the board is 9x9, not 5x5", "detail": ""}
    ]
    config, _ = resolve_run_config(RunRequest(tmp_path / "run", None, {}, path))
    assert (config.model, config.learner.schedule.start_step) == (Model.load(path).spec, 60)


def test_given_model_keeps_its_architecture(records_path, tmp_path):
    create_small_model().save(tmp_path / "initial")
    arguments = "pretrain", records_path, "--model", tmp_path / "initial", "--out", tmp_path / "out"
    with pytest.raises(KosumiError, match="--model fixes the architecture"):
        invoke_cli(*arguments, "--set=model.network.blocks=2")
    with pytest.raises(KosumiError, match="1 games on 9x9, too few"):
        invoke_cli(*arguments, "--size=9")
    output = invoke_cli(*arguments, "--steps=1", *SMALL_BATCH)
    assert "using 20 games on 5x5, skipping 1 records" in output
    assert "Held-out accuracy on 4 positions" in output
    model = Model.load(tmp_path / "out")
    assert model.spec == create_small_model().spec
    assert model.is_trained


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_every_file_is_used_or_skipped_with_its_cause(archive_format, tmp_path):
    contents = {
        "a.sgf": GAMES[0].encode(),
        "b.SGF": GAMES[1].encode("utf-16"),
        "copy.sgf": GAMES[0].replace("RE", "PB[other]RE").encode(),
        "empty.sgf": b"",
        "illegal.sgf": b"(;RE[B+R];B[aa];W[aa])",
        "large.sgf": GAMES[2].encode().ljust(MAX_BYTES + 1),
        "notes.txt": b"",
        "truncated.sgf": (GAMES[3] + GAMES[4][:-3]).encode(),
    }
    path = tmp_path / "records"
    (path / "year").mkdir(parents=True)
    for name, content in contents.items():
        (path / "year" / name).write_bytes(content)
    if archive_format:
        (tmp_path / "archives").mkdir()
        shutil.make_archive(tmp_path / "archives" / "all", archive_format, path)
        path = tmp_path / "archives"
    collection = read_collection(path)
    assert (collection.file_count, len(collection.games)) == (8, 3)
    causes = get_causes(collection)
    assert (causes.pop("copy.sgf", None) or causes.pop("a.sgf")) == "duplicate"
    assert causes == {
        "empty.sgf": "unreadable",
        "illegal.sgf": "invalid",
        "large.sgf": "unreadable",
        "notes.txt": "not a .sgf, .ngf or .gib file",
        "truncated.sgf#2": "invalid",
    }


def test_games_beyond_the_position_limit_are_counted(records_path):
    collection = read_collection(records_path, max_position_count=10)
    assert len(collection.games) == 5
    assert [record.cause for record in collection.skipped] == ["beyond --max-positions"] * 16


def test_too_many_skipped_records_are_refused(records_path, monkeypatch):
    monkeypatch.setattr(record_collection, "MAX_SKIPPED_RECORDS", 15)
    with pytest.raises(KosumiError, match="over 15 records are skipped"):
        read_collection(records_path, max_position_count=10)


def test_special_files_and_member_names_are_harmless(records_path, tmp_path):
    directory = tmp_path / "records"
    directory.mkdir()
    os.mkfifo(directory / "pipe.sgf")
    with zipfile.ZipFile(directory / "a.zip", "w") as archive:
        archive.writestr(f"{tmp_path}/extracted.sgf", GAMES[0])
        archive.writestr("bzip2.sgf", GAMES[1], zipfile.ZIP_BZIP2)
    with tarfile.open(directory / "b.tar", "w") as archive:
        link = tarfile.TarInfo("link.sgf")
        link.type, link.linkname = tarfile.SYMTYPE, str(records_path)
        archive.addfile(link)
    collection = read_collection(directory)
    assert len(collection.games) == 1
    assert get_causes(collection) == dict.fromkeys(
        ["pipe.sgf", "bzip2.sgf", "link.sgf"], "unreadable"
    )
    assert not (tmp_path / "extracted.sgf").exists()


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_MEMBERS", "MAX_ARCHIVE_BYTES"])
def test_archive_over_a_limit_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(record_archives, limit, 1)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in "ab":
            archive.writestr(name, "x")
    with pytest.raises(KosumiError, match=r"a\.zip exceeds the limit"):
        read_collection(tmp_path)


def test_corrupt_archive_is_refused(tmp_path):
    header = tarfile.TarInfo("header")
    header.type, header.size = tarfile.XHDTYPE, 2**32
    (tmp_path / "header.tar").write_bytes(header.tobuf())
    with pytest.raises(KosumiError, match=r"header\.tar is not a valid archive: a header has over"):
        read_collection(tmp_path / "header.tar")
    member = tarfile.TarInfo("a.sgf")
    member.size = 10_000
    (tmp_path / "truncated.tar").write_bytes(member.tobuf() + b"(;")
    with pytest.raises(KosumiError, match=r"truncated\.tar is not a valid archive"):
        read_collection(tmp_path / "truncated.tar")


def test_every_file_as_servers_and_editors_save_it_is_accounted_for():
    directory = get_external_data_directory("sgf-as-saved")
    collection = read_collection(directory)
    names = [*collection.games.values(), *(record.name for record in collection.skipped)]
    assert {name.partition("#")[0] for name in names} == set(map(str, directory.rglob("*.sgf")))
    assert len(collection.games) == 5
