"""Starts a local Ray that uses loopback only, or joins a cluster.

Ray reads some of its settings on import, so nothing may import it before this module does.
"""

import contextlib
import logging
import os
import secrets
import signal
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from go_engine.common.errors import KosumiError
from kosumi.farm.exit_watcher import watch_for_abrupt_exit
from kosumi.farm.host import USER_HOME_VARIABLE

_COMMON_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # Ray sends one report even with statistics disabled
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "RAY_enable_metrics_collection": "0",  # it grows the driver by 0.2 MB a minute
}

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def start_local_ray() -> Iterator[None]:
    """Run a private Ray instance for the duration of the block, and then delete its files."""
    with (
        use_private_home() as home,
        watch_for_abrupt_exit(home),
        _connect(address="local", include_dashboard=False, _temp_dir=home),
    ):
        yield


@contextlib.contextmanager
def join_cluster(address: str) -> Iterator[None]:
    """Connect to a running cluster, from one of its nodes."""
    if "://" in address:
        raise KosumiError("run kosumi train on the head node, with --address auto or HOST:PORT")
    with _set_environment(_COMMON_ENVIRONMENT), watch_for_abrupt_exit(), _connect(address=address):
        yield


@contextlib.contextmanager
def use_private_home() -> Iterator[str]:
    """Yield a temporary home directory. A Ray started in the block contacts no external host."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its environment variables were set")
    # Ray creates sockets in this directory, and TMPDIR may be too long for a socket path.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with tempfile.TemporaryDirectory("", "kosumi-", parent, ignore_cleanup_errors=True) as home:
        # Unless this file exists, a head node queries three clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        with _set_environment(_create_local_environment(home)):
            yield home


def _create_local_environment(home: str) -> dict[str, str]:
    return _COMMON_ENVIRONMENT | {
        "HOME": home,
        USER_HOME_VARIABLE: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),  # keeps `pip install --user` packages importable
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback only, also on Linux
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ROTATION_MAX_BYTES": str(10 * 2**20),
        "RAY_ROTATION_BACKUP_COUNT": "1",
    }


@contextlib.contextmanager
def _connect(**options: Any) -> Iterator[None]:
    import ray
    from ray._private.ray_logging import global_worker_stdstream_dispatcher as dispatcher

    try:
        try:
            with _block_sighup():
                ray.init(logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError) as error:
            raise KosumiError(f"cannot reach Ray at {options['address']}: {error}") from error
        # Log the actors' output instead of printing it. It has the stack of a native crash.
        dispatcher.remove_handler("ray_print_logs")
        dispatcher.add_handler("ray_print_logs", _log_actor_output)
        # The raylet's warnings bypass the dispatcher, and would go to standard output.
        vars(ray._private.worker)["print_to_stdstream"] = _log_actor_output
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _block_sighup() -> Iterator[None]:
    """Processes started in the block inherit the mask, and so outlive a closing terminal.

    The driver needs them for its final checkpoint. Ray does the same for SIGINT.
    """
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)


def _log_actor_output(output: dict[str, Any], **_: object) -> None:
    if output.get("pid") == "autoscaler":  # it prints a status table every few seconds
        return
    for line in output["lines"]:
        logger.info("process %s on %s: %s", output.get("pid"), output.get("ip"), line)


@contextlib.contextmanager
def _set_environment(variables: dict[str, str]) -> Iterator[None]:
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)
