import dataclasses

import msgpack
import numpy as np
import pytest

from go_engine.common.errors import KosumiError
from replay.record import GameRecord, GameStart

VERSION_1_RECORD = GameRecord(
    stream="abc",
    serial=2,
    model=3,
    size=5,
    komi=7.5,
    margin=-0.5,
    ending="move_cap",
    moves=np.array([258]),
    rows=np.array([[1, 2], [3, 4]]),
    utilities=np.array([-2.0]),
    is_target=np.array([True]),
)
VERSION_1_DOCUMENT = {
    "format": "kosumi-game",
    "version": 1,
    "stream": "abc",
    "serial": 2,
    "model": 3,
    "size": 5,
    "komi": 7.5,
    "margin": -0.5,
    "ending": "move_cap",
    "moves": b"\x02\x01",
    "rows": b"\x01\x02\x03\x04",
    "utilities": b"\x00\x00\x00\xc0",
    "is_target": b"\x01",
}


def test_record_serializes_to_format_2():
    start = GameStart("restart", handicap_stones=np.array([6, 18]), moves=np.array([12]))
    record = dataclasses.replace(VERSION_1_RECORD, scores=np.array([1.5]), start=start)
    expected_content = msgpack.packb(
        VERSION_1_DOCUMENT
        | {
            "version": 2,
            "scores": b"\x00\x3e",
            "start_kind": "restart",
            "handicap_stones": b"\x06\x00\x12\x00",
            "start_moves": b"\x0c\x00",
        }
    )
    assert record.to_bytes() == expected_content
    np.testing.assert_equal(vars(GameRecord.from_bytes(expected_content)), vars(record))


def test_format_1_is_read_as_a_standard_start_without_scores():
    record = GameRecord.from_bytes(msgpack.packb(VERSION_1_DOCUMENT))
    np.testing.assert_equal(vars(record), vars(VERSION_1_RECORD))
    np.testing.assert_equal(vars(GameRecord.from_bytes(record.to_bytes())), vars(record))


def test_newer_format_is_rejected():
    with pytest.raises(KosumiError, match=r"has game format 3, .* upgrade Kosumi"):
        GameRecord.from_bytes(msgpack.packb(VERSION_1_DOCUMENT | {"version": 3}))
