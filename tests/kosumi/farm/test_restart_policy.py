from kosumi.farm.restart_policy import RestartPolicy


def test_backoff_doubles_up_to_its_maximum():
    policy = RestartPolicy(crash_limit=100)
    backoffs = []
    for _ in range(8):
        policy.record_failure(uptime_seconds=1)
        backoffs.append(policy.backoff_seconds)
    assert backoffs == [0.25, 0.5, 1, 2, 4, 8, 16, 16]


def test_only_consecutive_failures_reach_the_crash_limit():
    policy = RestartPolicy(crash_limit=3)
    for uptime_seconds in (0, 5, 61, 5):
        policy.record_failure(uptime_seconds)
        assert policy.should_restart
    assert policy.backoff_seconds == 0.5
    policy.record_failure(5)
    assert not policy.should_restart
