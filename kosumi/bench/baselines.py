"""KataGo and Leela Zero as speed baselines, each with one inference thread."""

import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from go_engine.common.errors import KosumiError
from go_engine.model_io.conversion import create_random_model
from go_engine.network.spec import ModelSpec
from kosumi.bench.gtp import build_gtp_command, measure_visit_throughput
from kosumi.model_exchange import export_leela_zero

_KATAGO_CONFIG_TEMPLATE = """
numBots = 2
botName0 = first
botName1 = second
numGameThreads = {concurrent_game_count}
numGamesTotal = 1000000
maxMovesPerGame = 1000
maxVisits = 16
numSearchThreads = 1
numEigenThreadsPerModel = 1
nnMaxBatchSize = {concurrent_game_count}
nnCacheSizePowerOfTwo = 16
nnMutexPoolSizePowerOfTwo = 12
nnRandomize = true
bSizes = {board_size}
bSizeRelProbs = 1
komiMean = 7.5
handicapProb = 0
handicapCompensateKomiProb = 0
koRules = POSITIONAL
scoringRules = AREA
taxRules = NONE
multiStoneSuicideLegals = false
hasButtons = false
allowResignation = false
resignThreshold = -1
resignConsecTurns = 1
logToStdout = true
logSearchInfo = false
logMoves = false
logGamesEvery = 1000000
nnModelFile = {model_file_name}
"""
_KATAGO_CONCURRENT_GAME_COUNTS = (2, 8)


def compare_with_leela_zero(program: Path, spec: ModelSpec, seconds: float) -> dict[str, float]:
    """Return the visits per second of Kosumi and of the Leela Zero executable `program`.

    Both engines analyze over GTP with the same random weights, whose architecture is `spec`.
    """
    with tempfile.TemporaryDirectory() as directory:
        weights_path = Path(directory) / "weights.txt"
        model = create_random_model(spec, seed=0)
        weights_path.write_bytes(export_leela_zero(model, compress=False))
        kosumi_command = build_gtp_command(weights_path, "--backend", "int8")
        options = ["--gtp", "--cpu-only", "--threads", "1", "--weights", str(weights_path)]
        leela_zero_command = [str(program), *options]
        kosumi_throughput = measure_visit_throughput(kosumi_command, spec.size, seconds)
        leela_zero_throughput = measure_visit_throughput(leela_zero_command, spec.size, seconds)
    return {
        "visits_per_second": kosumi_throughput,
        "leela_zero_visits_per_second": leela_zero_throughput,
        "times_leela_zero": kosumi_throughput / leela_zero_throughput,
    }


def measure_katago_throughput(
    program: Path, model_path: Path, board_size: int, seconds: float
) -> float:
    """Return KataGo's network evaluations per second in a match against itself.

    The result is the maximum over two numbers of concurrent games, each run for `seconds`.
    """
    throughputs = []
    for concurrent_game_count in _KATAGO_CONCURRENT_GAME_COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            config_path = Path(directory) / "match.cfg"
            _write_katago_config(config_path, model_path, board_size, concurrent_game_count)
            throughputs.append(_run_katago_match(program, config_path, seconds))
    return max(throughputs)


def _write_katago_config(
    config_path: Path, model_path: Path, board_size: int, concurrent_game_count: int
) -> None:
    # KataGo's configuration format cannot quote a path, so link the model under a plain name.
    model_link = config_path.with_name("network.bin.gz")
    model_link.symlink_to(model_path.absolute())
    config_path.write_text(
        _KATAGO_CONFIG_TEMPLATE.format(
            board_size=board_size,
            concurrent_game_count=concurrent_game_count,
            model_file_name=model_link.name,
        )
    )


def _run_katago_match(program: Path, config_path: Path, seconds: float) -> float:
    """Interrupt `katago match` after `seconds`, and return its evaluations per second."""
    with subprocess.Popen(
        [str(program.absolute()), "match", "-config", config_path.name],
        cwd=config_path.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout
        _wait_for_katago_start(process.stdout)
        start_time = time.perf_counter()
        try:
            time.sleep(seconds)
        finally:
            process.send_signal(signal.SIGINT)
        for line in process.stdout:
            if match := re.search(r"NN rows: (\d+)", line):
                elapsed_seconds = time.perf_counter() - start_time
                process.communicate()
                return int(match[1]) / elapsed_seconds
    raise KosumiError(
        f"KataGo ({program}) exited with status {process.returncode} "
        "without logging its evaluation count"
    )


def _wait_for_katago_start(log_lines: Iterable[str]) -> None:
    line = ""
    for line in log_lines:
        if "starting matches" in line:
            return
    raise KosumiError(f"KataGo did not start: {line.strip()}")
