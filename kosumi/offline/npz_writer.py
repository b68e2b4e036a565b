"""Writes batches of arrays to an npz file, which can be larger than memory."""

import contextlib
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.formats import Format

FORMAT = Format("positions", 1)


def write_npz(
    path: Path, example: Mapping[str, Array], batches: Iterable[Mapping[str, Array]], row_count: int
) -> None:
    """Write the concatenation of `batches`, which has `row_count` rows, to `path` atomically.

    Every batch has the keys, dtypes and row shapes of the batch `example`. A zip file is written
    one member at a time, so all arrays but the first wait in temporary files beside `path`.
    """
    first_name, *other_names = example
    with contextlib.ExitStack() as stack:
        directory = Path(
            stack.enter_context(tempfile.TemporaryDirectory(".partial", ".", path.parent))
        )
        files = {name: stack.enter_context((directory / name).open("w+b")) for name in other_names}
        with zipfile.ZipFile(directory / "archive", "w") as archive:
            archive.comment = json.dumps(FORMAT.add_header({})).encode()
            with _open_array(archive, first_name, example[first_name], row_count) as member:
                for batch in batches:
                    for name, file in ({first_name: member} | files).items():
                        file.write(batch[name].data.cast("B"))
            for name, file in files.items():
                file.seek(0)
                with _open_array(archive, name, example[name], row_count) as member:
                    shutil.copyfileobj(file, member)
        (directory / "archive").rename(path)


def _open_array(archive: zipfile.ZipFile, name: str, example: Array, row_count: int) -> IO[bytes]:
    """Start the member for `row_count` rows like those of `example`, and write its header."""
    member = archive.open(f"{name}.npy", "w", force_zip64=True)
    header = np.lib.format.header_data_from_array_1_0(example)
    np.lib.format.write_array_header_1_0(
        member, header | {"shape": (row_count, *example.shape[1:])}
    )
    return member
