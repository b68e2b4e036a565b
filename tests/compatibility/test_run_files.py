"""A new run writes the file names and keys of the run that release 0.18 wrote.

That run was reduced to a few games, its last model and its last checkpoint.
"""

import struct
import zlib

import msgpack
import pytest
from tensorboard.compat.proto.event_pb2 import Event

from tests.compatibility.reference import (
    REFERENCE_RUN,
    assert_has_keys,
    assert_has_values,
    read_json,
    read_json_lines,
)

SHARD_FRAME_HEADER = struct.Struct("<4sII")  # magic number, payload length, CRC-32
EVENT_HEADER = struct.Struct("<QI")  # payload length, checksum of the length
EVENT_FOOTER_BYTES = 4


@pytest.fixture
def run_directory(finished_run):
    return finished_run.run.path


def read_game_records(run_directory):
    content = (run_directory / "games/00000000000-0000000000000.shard").read_bytes()
    records, offset = [], 0
    while offset < len(content):
        magic, length, checksum = SHARD_FRAME_HEADER.unpack_from(content, offset)
        offset += SHARD_FRAME_HEADER.size + length
        payload = content[offset - length : offset]
        assert (magic, checksum) == (b"\x89KSG", zlib.crc32(payload))
        records.append(msgpack.unpackb(payload))
    return records


def read_tensorboard_tags(run_directory):
    [path] = (run_directory / "tensorboard").glob("events.out.tfevents.*")
    content, tags, offset = path.read_bytes(), set(), 0
    while offset < len(content):
        length, _ = EVENT_HEADER.unpack_from(content, offset)
        offset += EVENT_HEADER.size
        event = Event.FromString(content[offset : offset + length])
        tags |= {value.tag for value in event.summary.value}
        offset += length + EVENT_FOOTER_BYTES
    return tags


def assert_same_format(actual, expected):
    assert_has_values(actual, {key: expected[key] for key in ("format", "version")})


def test_model_file_names(run_directory):
    assert (run_directory / "models/000000.kosumi").is_file()
    assert (run_directory / "models/000001.kosumi").is_file()


def test_config_keys(run_directory):
    actual, expected = (read_json(x / "config.json") for x in (run_directory, REFERENCE_RUN))
    assert_same_format(actual, expected)
    assert_has_keys(actual, expected)


def test_status_keys_and_actor_names(run_directory):
    actual, expected = (read_json(x / "status.json") for x in (run_directory, REFERENCE_RUN))
    assert_same_format(actual, expected)
    # This run has resignation disabled. test_json_output.py checks the keys under `resignation`.
    assert_has_keys(actual, expected | {"resignation": None})
    assert actual["reason"].startswith("stopped")
    actor_names = {actor["name"] for actor in actual["actors"]}
    assert actor_names >= {"replay", "evaluator", "learner 0", "self-play 0"}
    actor_states = {actor["state"] for actor in actual["actors"]}
    assert actor_states <= {"starting", "working", "waiting", "stopped"}


@pytest.mark.parametrize("name", ["matches.jsonl", "metrics.jsonl", "starts.jsonl"])
def test_json_lines_keys(run_directory, name):
    actual, expected = (read_json_lines(x / name) for x in (run_directory, REFERENCE_RUN))
    assert_same_format(actual[0], expected[0])
    assert_has_keys(actual, expected)


def test_tensorboard_tags(run_directory):
    expected = read_tensorboard_tags(REFERENCE_RUN)
    assert "losses/training/policy" in expected
    assert read_tensorboard_tags(run_directory) >= expected


def test_game_record_keys_and_array_layout(run_directory):
    records, expected = read_game_records(run_directory), read_game_records(REFERENCE_RUN)[0]

    def get_item_sizes(record):
        move_count = len(record["is_target"])
        sizes = {key: len(record[key]) / move_count for key in ("moves", "utilities")}
        return sizes | {"rows": len(record["rows"]) / (move_count + 1)}

    expected["version"] = 2  # which only adds keys
    assert_same_format(records[0], expected)
    assert_has_keys(records[0], expected)
    assert get_item_sizes(records[0]) == get_item_sizes(expected)
    endings = {record["ending"] for record in records}
    assert "passes" in endings
    assert endings <= {"passes", "move_cap", "resignation"}
