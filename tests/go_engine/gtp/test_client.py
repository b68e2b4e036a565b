"""The GTP client, against a scripted engine."""

import itertools
import shlex
import sys

import psutil
import pytest

from go_engine.gtp.client import (
    GtpClient,
    GtpCommandError,
    GtpExitError,
    GtpOutputError,
    GtpTimeoutError,
)
from tests.support.training import wait_for_exit

# `respond TEXT` prints TEXT with each "|" as a newline. `stream` runs until the next command.
ENGINE_SCRIPT = """
import itertools, select, sys

for line in sys.stdin:
    name, _, argument = line.strip().partition(" ")
    if name == "respond":
        print(argument.replace("|", "\\n"), end="")
    elif name == "name":
        print("= scripted\\n")
    elif name == "exit":
        sys.exit(int(argument))
    elif name == "stream":
        print("=")
        for index in itertools.count():
            print(f"info {index}")
            if select.select([sys.stdin], [], [], 0.001)[0]:
                break
        print()
"""
ENGINE_COMMAND = [sys.executable, "-uSc", ENGINE_SCRIPT]


@pytest.fixture
def client():
    with GtpClient(ENGINE_COMMAND, timeout_seconds=60) as client:
        yield client


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("= D4||", "D4"),
        ("=||", ""),
        ("= first|second||", "first\nsecond"),
        ("start-up banner||= D4||", "D4"),
    ],
)
def test_send_command_returns_response_text(client, output, expected):
    assert client.send_command(f"respond {output}") == expected
    assert client.send_command("name") == "scripted"


def test_rejected_command_leaves_client_usable(client):
    with pytest.raises(GtpCommandError, match=r"rejected 'respond .*': illegal\nmove$"):
        client.send_command("respond ? illegal|move||")
    assert client.send_command("name") == "scripted"


def test_exit_reports_status_on_every_later_command(client):
    for command in ("exit 3", "name"):
        with pytest.raises(GtpExitError, match=f"exited with status 3 on '{command}'"):
            client.send_command(command)


@pytest.mark.parametrize("output", ["", "= incomplete|"])
def test_incomplete_response_times_out(output):
    with (
        GtpClient(ENGINE_COMMAND, timeout_seconds=0.3) as client,
        pytest.raises(GtpTimeoutError, match=r"timed out after 0\.3 s on 'respond"),
    ):
        client.send_command(f"respond {output}")


def test_leaving_stream_discards_unread_lines(client):
    with client.stream_command("stream") as lines:
        assert list(itertools.islice(lines, 3)) == ["info 0", "info 1", "info 2"]
    assert client.send_command("respond = next||") == "next"


def test_engine_may_end_stream(client):
    with client.stream_command("respond =|info 0|play D4||") as lines:
        assert list(lines) == ["info 0", "play D4"]
    assert client.send_command("respond = next||") == "next"


def test_rejected_stream_raises_on_entry(client):
    with (
        pytest.raises(GtpCommandError, match=r": unknown command$"),
        client.stream_command("respond ? unknown command||"),
    ):
        pytest.fail("the block was entered")


def test_stalled_stream_times_out():
    with (
        GtpClient(ENGINE_COMMAND, timeout_seconds=0.5) as client,
        pytest.raises(GtpTimeoutError),
        client.stream_command("respond =|") as lines,
    ):
        next(lines)


def test_crlf_response_equals_lf_response():
    with GtpClient(["printf", r"= first\r\nsecond\r\n\r\n"]) as client:
        assert client.send_command("name") == "first\nsecond"


@pytest.mark.parametrize(
    "wrapper",
    ["{engine}; true", "exec 3<&0; {engine} <&3 &", "timeout 600 {engine}; true"],
    ids=["waits", "exits", "changes_process_group"],
)
def test_timeout_kills_engine_behind_wrapper_script(wrapper):
    engine = shlex.join(["sh", "-c", r"printf '= %s\n\n' $$; exec sleep 600"])
    with GtpClient(["sh", "-c", wrapper.format(engine=engine)], timeout_seconds=60) as client:
        process = psutil.Process(int(client.send_command("pid")))
        client._timeout_seconds = 0.05  # the start above must not depend on the machine's load
        with pytest.raises(GtpTimeoutError):
            client.send_command("genmove b")
        assert not wait_for_exit([process])


@pytest.mark.parametrize(
    "command", [["cat", "/dev/zero"], ["yes", "log " * 50], ["yes", "= " + "text " * 50]]
)
def test_output_flood_is_an_error(command):
    with GtpClient(command) as client, pytest.raises(GtpOutputError, match="wrote over 4,194,304"):
        client.send_command("name")


def test_error_quotes_only_the_end_of_standard_error():
    script = "head -c 1000000 /dev/zero | tr '\\0' x >&2; echo 'no weights file' >&2; exit 2"
    with GtpClient(["sh", "-c", script]) as client, pytest.raises(GtpExitError) as error:
        client.send_command("name")
    assert error.match("status 2.*xno weights file'$")
    assert len(str(error.value)) < 1000


def test_close_terminates_engine():
    with GtpClient(ENGINE_COMMAND) as client:
        process = psutil.Process(client.pid)
    assert not process.is_running()
