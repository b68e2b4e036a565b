"""`kosumi train --dry-run`."""

import re

from tests.support.programs import invoke_cli, read_directory_tree


def test_dry_run_measures_every_role_and_leaves_no_files(tmp_path):
    options = "--preset", "tiny5", "--set", "growth=[{positions = 900, blocks = 3}]", "--dry-run"
    output = invoke_cli("train", "--run", tmp_path / "run", *options)
    assert re.search(r"[1-9][\d,]* evaluations/s.*[1-9][\d,.]* samples/s", output, re.DOTALL)
    for expected in ("1x16 on 5x5", "to 3x16", "Gate", "a game every", "peaked at"):
        assert expected in output
    assert not read_directory_tree(tmp_path)
