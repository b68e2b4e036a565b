import logging
from pathlib import Path

import pytest

from kosumi.monitoring import logs

logger = logging.getLogger("kosumi.test")


def test_warnings_are_shown_and_details_go_only_to_the_file(tmp_path):
    messages = []
    with logs.open_training_log(tmp_path / "train.log", messages.append) as problems:
        logger.info("a detail")
        logger.warning("a problem")
    assert messages == ["a problem"]
    assert [problem.split(" ", 2)[2] for problem in problems.recent] == messages
    assert all(text in (tmp_path / "train.log").read_text() for text in ("a detail", "a problem"))


def test_fatal_error_is_logged_with_its_traceback_and_not_shown(tmp_path):
    messages = []
    with (
        pytest.raises(ZeroDivisionError),
        logs.open_training_log(tmp_path / "log", messages.append),
    ):
        _ = 1 / 0
    assert "_ = 1 / 0" in (tmp_path / "log").read_text()
    assert not messages


def test_rotation_bounds_the_disk_usage(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 1000)
    with logs.open_training_log(tmp_path / "train.log", print):
        for index in range(500):
            logger.info("line %d", index)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 3000
    assert (tmp_path / "train.log").read_text().endswith("line 499\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_full_disk_prints_no_logging_traceback(capsys):
    with logs.open_training_log(Path("/dev/full"), print):
        logger.warning("a problem")
    assert capsys.readouterr() == ("a problem\n", "")
