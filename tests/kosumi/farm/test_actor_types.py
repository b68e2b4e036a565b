import re

import pytest
from mypy import api as mypy

from tests.support.programs import ROOT

CALLS = """
from evaluator.gate import Evaluator
from kosumi.farm.actors import bind_role
from kosumi.farm.supervisor import SupervisedActor
from replay.buffer import ReplayBuffer

async def call_replay(replay: SupervisedActor[ReplayBuffer]) -> None:
    await replay.call(ReplayBuffer.sample, 128)
    await replay.call(ReplayBuffer.sample, "128")  # error
    await replay.call(ReplayBuffer.sample)  # error
    await replay.call(Evaluator.warm_up)  # error
    text: str = await replay.call(ReplayBuffer.sample, 128)  # error
    bind_role(ReplayBuffer, 1)  # error
"""


@pytest.mark.slow
def test_mypy_checks_remote_calls(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    (path := tmp_path / "calls.py").write_text(CALLS)
    report, _, _ = mypy.run([str(path)])
    expected = {number for number, line in enumerate(CALLS.split("\n"), 1) if "# error" in line}
    assert set(map(int, re.findall(r"calls.py:(\d+): error", report))) == expected
