"""End-to-end tests of `kosumi analysis`, with the command lines of KaTrain and Ogatak."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.programs import KOSUMI, ROOT, run_kosumi, skip_or_fail

pytestmark = pytest.mark.slow

KATRAIN_DIRECTORY = ROOT / "tests/clients/site-packages"


def test_katrain_analyzes_game_ponders_and_terminates(tmp_path):
    if not (KATRAIN_DIRECTORY / "katrain").is_dir():
        skip_or_fail("install KaTrain into tests/clients/site-packages, as .ci/run does")
    executable = tmp_path / "kosumi"
    executable.write_text(f'#!/bin/sh\nexec {shlex.join(KOSUMI)} "$@"\n')
    executable.chmod(0o755)
    command = [sys.executable, ROOT / "tests/clients/katrain_session.py", executable]
    search_path = filter(None, [str(KATRAIN_DIRECTORY), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(search_path)}
    result = json.loads(subprocess.check_output(command, env=environment, timeout=600))
    assert result["errors"] == []
    assert result["visits"] == [25] * 9
    assert result["ownership_sizes"] == [361] * 9
    assert all(isinstance(points, float) for points in result["points_lost"])
    assert result["top_policy_move"] != "pass"
    assert len(result["ponder_visits"]) >= 3
    assert result["ponder_visits"] == sorted(set(result["ponder_visits"]))
    assert result["open_query_count"] == 0


def test_ogatak_startup_gets_only_json(tmp_path):
    config_path, network_path = tmp_path / "kosumi.cfg", tmp_path / "bundled.bin.gz"
    config_path.touch()
    network_path.touch()
    queries = [
        {"id": "query_version", "action": "query_version"},
        {"id": "test_bs29", "rules": "Chinese", "boardXSize": 29, "boardYSize": 29, "moves": []},
    ]
    arguments = ["-config", config_path, "-model", network_path, "-quit-without-waiting"]
    process = run_kosumi("analysis", *arguments, input="\n".join(map(json.dumps, queries)))
    version, error = map(json.loads, process.stdout.splitlines())
    assert process.returncode == 0
    assert "ready to begin handling requests" in process.stderr
    assert version["action"] == "query_version"
    assert (error["id"], error["field"]) == ("test_bs29", "boardXSize")
