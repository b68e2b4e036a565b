"""Tests of the model file format."""

import io
import os
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from go_engine.common.errors import KosumiError
from go_engine.common.formats import pack_archive, unpack_archive
from go_engine.model_io.model_file import FORMAT, Model
from kosumi.model_loading import BUNDLED_MODEL, load_model
from tests.support.games import create_small_model


def assert_models_equal(actual, expected):
    assert actual.spec == expected.spec
    assert actual.graph == expected.graph
    np.testing.assert_equal(actual.weights, expected.weights)


def test_save_and_load_round_trip(tmp_path):
    create_small_model().save(tmp_path / "model")
    assert_models_equal(Model.load(tmp_path / "model"), create_small_model())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@given(st.data())
def test_corruption_never_yields_different_model(data):
    content = bytearray(create_small_model().to_bytes())
    # Favor both ends of the file, where the zip headers are.
    offset = data.draw(st.integers(-250, 250) | st.integers(0, len(content) - 1))
    with pytest.raises(KosumiError, match="corrupt"):
        Model.from_bytes(bytes(content[: offset % len(content)]))
    content[offset] ^= data.draw(st.integers(1, 255))
    try:
        model = Model.from_bytes(bytes(content))
    except KosumiError:
        return
    assert_models_equal(model, create_small_model())


def test_newer_format_version_asks_for_upgrade():
    header, entries = unpack_archive(FORMAT, create_small_model().to_bytes(), "")
    with pytest.raises(KosumiError, match=r"format 2.*upgrade"):
        Model.from_bytes(pack_archive(FORMAT._replace(version=FORMAT.version + 1), header, entries))


def create_npz(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def create_npz_with_member(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("weight.npy", content)
    return buffer.getvalue()


def create_npy_header(length):
    buffer = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


INVALID_WEIGHTS = {
    "pickled": create_npz(weight=np.array([{}], object)),
    "empty": b"",
    "truncated": create_npz(weight=np.zeros(10_000))[:-100],
    "truncated_array": create_npz_with_member(create_npy_header(10_000)),
    "truncated_array_header": create_npz_with_member(create_npy_header(10_000)[:30]),
    "huge_shape": create_npz_with_member(create_npy_header(10**15)),
    "compressed": create_npz(np.savez_compressed, weight=np.zeros(10_000)),
    "too_few": create_npz(weight=np.zeros(1)),
}


@pytest.mark.parametrize("name", INVALID_WEIGHTS)
def test_invalid_weights_in_a_valid_archive_are_rejected(name):
    header, entries = unpack_archive(FORMAT, create_small_model().to_bytes(), "")
    content = pack_archive(FORMAT, header, entries | {"weights.npz": INVALID_WEIGHTS[name]})
    with pytest.raises(KosumiError, match="the model is corrupt"):
        Model.from_bytes(content)


@pytest.mark.parametrize(
    ("prefix", "gigabytes", "message"),
    [
        (b"PK", 3, "not a Kosumi model"),
        (b"\x08", 3, "the limit for ONNX"),
        (b"\x08", 1, "not from kosumi export"),
        (b"1\n", 3, "line 2 has over"),
    ],
)
def test_huge_sparse_file_is_rejected(tmp_path, prefix, gigabytes, message):
    (tmp_path / "model").write_bytes(prefix)
    os.truncate(tmp_path / "model", gigabytes * 10**9)
    with pytest.raises(KosumiError, match=message):
        load_model(tmp_path / "model")


def test_file_far_larger_than_its_network_is_rejected(tmp_path):
    with (tmp_path / "model").open("wb") as file:
        file.seek(10**9)
        file.write(create_small_model().to_bytes())
    with pytest.raises(KosumiError, match=r"the limit for a \d+x\d+ network"):
        load_model(tmp_path / "model")


def test_bundled_model_is_under_5_mb_and_supports_all_board_sizes(bundled_model):
    assert BUNDLED_MODEL.stat().st_size < 5_000_000
    supported_sizes = [size for size in range(30) if bundled_model.spec.supports_size(size)]
    assert supported_sizes == list(range(5, 20))
