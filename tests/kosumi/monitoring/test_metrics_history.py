from kosumi.config.schema import Config
from kosumi.monitoring.metrics_history import list_events, read_metrics
from kosumi.run.directory import RunDirectory

CONFIG = Config().with_overrides(
    {"stages": [{"positions": 100, "size": 7}], "growth": [{"positions": 300, "blocks": 6}]}
)
LOSS = {"losses.training.policy": 1.5}


def list_run_events(directory, entries, starts):
    """Entry `index` is at `index` seconds and `100 * index` positions."""
    run = RunDirectory(directory)
    for index, entry in enumerate(entries):
        counters = {"seconds": index, "steps": 0, "positions": 100 * index, "promotions": 0}
        run.metrics.append(counters | entry)
    return list_events(read_metrics(run, CONFIG), [{}, *starts], matches=[])


def test_events_of_an_older_run_follow_from_its_schedules(tmp_path):
    starts = [{"changes": {"learner.batch": [128, 64]}}]
    assert list_run_events(tmp_path, [{}, LOSS, {}, LOSS], starts) == [
        (1, "self-play moved to 9x9"),
        (2, "resumed, changing learner.batch from 128 to 64"),
        (3, "the network grew to 6 blocks of 32 channels"),
    ]


def test_recorded_values_replace_the_schedules(tmp_path):
    entry = {"board": 7, "network.blocks": 4}
    entries = [entry, entry, entry | {"board": None}, entry | {"board": None, "restores": 1}]
    assert list_run_events(tmp_path, entries, [{"seconds": 0.5, "changes": {}}]) == [
        (0.5, "resumed"),
        (2, "self-play moved to 9x9"),
        (3, "the learner diverged, and was restored with lower learning rates"),
    ]


def test_evaluations_add_up_over_older_entries_and_restarts(tmp_path):
    rate = {"rates.evaluations": 30}
    entries = [{}, rate, rate, *({"evaluations": count} | rate for count in (0, 50, 0, 7))]
    list_run_events(tmp_path, entries, [])
    totals = [entry["evaluations"] for entry in read_metrics(RunDirectory(tmp_path), CONFIG)]
    assert totals == [0, 30, 60, 60, 110, 110, 117]
