import pytest

from replay.rate_limiter import RateLimiter


@pytest.fixture
def limiter():
    return RateLimiter(positions_per_step=10, min_positions=100, max_backlog=200)


def test_training_waits_for_the_minimum_replay_size(limiter):
    assert [limiter.get_available_steps(count) for count in (99, 100, 119)] == [0, 10, 11]


def test_consumed_positions_and_reserved_steps_are_not_available(limiter):
    limiter.record_training(consumed_positions=100, chunk_step_count=1)
    assert [limiter.get_available_steps(150, reserved) for reserved in (0, 3, 9)] == [5, 2, 0]


@pytest.mark.parametrize(("chunk_step_count", "max_backlog"), [(1, 200), (10, 300)])
def test_self_play_waits_above_the_backlog_limit(limiter, chunk_step_count, max_backlog):
    limiter.record_training(50, chunk_step_count)
    assert limiter.can_insert(50 + max_backlog)
    assert not limiter.can_insert(51 + max_backlog)


@pytest.mark.parametrize(("positions_per_step", "min_positions"), [(10, 1000), (500, 1)])
def test_learner_and_self_play_never_both_wait(positions_per_step, min_positions):
    limiter = RateLimiter(positions_per_step, min_positions, max_backlog=5)
    assert all(
        limiter.can_insert(count) or limiter.get_available_steps(count) for count in range(2000)
    )


def test_self_play_ends_at_a_position_limit_below_the_minimum_replay_size():
    limiter = RateLimiter(10, min_positions=100, max_backlog=200, max_positions=50)
    assert [limiter.can_insert(count) for count in (50, 51)] == [True, False]
    assert limiter.get_available_steps(51) == 5
