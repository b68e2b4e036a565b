"""Drives `kosumi analysis` with KaTrain's own classes, and prints the results as JSON.

Usage: python katrain_session.py EXECUTABLE, with KaTrain on PYTHONPATH.
"""

import json
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

# KaTrain's engine needs only these two names from Kivy, which has no build for this Python.
sys.modules["kivy.utils"] = SimpleNamespace(platform="linux")
sys.modules["kivy._event"] = SimpleNamespace(Observable=object)

import katrain  # noqa: E402
from katrain.core.constants import OUTPUT_ERROR  # noqa: E402
from katrain.core.engine import KataGoEngine  # noqa: E402
from katrain.core.game import KaTrainSGF  # noqa: E402
from pysgf import Move  # noqa: E402

RECORD = "(;SZ[19]KM[0.5]HA[2]AB[dp][pd];W[pp];B[dd];W[fq];B[cn];W[qf];B[nc];W[aa];B[qj])"
TIMEOUT_SECONDS = 500


class Application:
    """The part of KaTrain's window that its engine calls."""

    def __init__(self):
        self.errors = []
        self._condition = threading.Condition()

    def log(self, message, level):
        if level == OUTPUT_ERROR or "'warning'" in str(message):
            self.errors.append(message)

    def update_state(self):
        with self._condition:
            self._condition.notify_all()

    def wait_until(self, predicate):
        with self._condition:
            assert self._condition.wait_for(predicate, TIMEOUT_SECONDS), self.errors


def run_session(application, engine):
    nodes = KaTrainSGF.parse_sgf(RECORD).nodes_in_tree
    for node in nodes:
        node.analyze(engine, analyze_fast=True, time_limit=False)
    application.wait_until(lambda: all(node.analysis_complete for node in nodes))
    results = {
        "visits": [node.root_visits for node in nodes],
        "points_lost": [node.points_lost for node in nodes[1:]],
        "ownership_sizes": [len(node.ownership) for node in nodes],
        "top_policy_move": nodes[-1].policy_ranking[0][1].gtp(),
    }

    last_node = nodes[-1]
    last_node.analyze(engine, refine_move=Move.from_gtp("D4", "W"))  # occupied, as in a sweep
    reports = []
    engine.request_analysis(
        last_node, lambda *report: reports.append(report), ponder=True, time_limit=False
    )
    application.wait_until(lambda: len(reports) >= 2)
    engine.stop_pondering()
    application.wait_until(lambda: not reports[-1][1])
    results["ponder_visits"] = [report["rootInfo"]["visits"] for report, _ in reports]
    results["open_query_count"] = len(engine.queries)
    return results


def main():
    config = json.loads(Path(katrain.__file__).with_name("config.json").read_text())["engine"]
    application = Application()
    engine = KataGoEngine(application, config | {"katago": sys.argv[1], "allow_recovery": False})
    try:
        results = run_session(application, engine)
    finally:
        engine.shutdown()
    print(json.dumps(results | {"errors": application.errors}))


main()
