import math

from kosumi.run.clock import RunClock


def test_learning_rate_decays_linearly_during_the_final_fraction():
    now = 1000
    clock = RunClock(elapsed_seconds=50, deadline=1100, decay_fraction=0.4, get_time=lambda: now)
    factors = []
    for now in (1000, 1060, 1080, 1100, 1110):
        factors.append(clock.learning_rate_factor)
        assert (clock.elapsed_seconds, clock.seconds_left) == (now - 950, 1100 - now)
    assert factors == [1, 1, 0.5, 0, 0]


def test_learning_rate_does_not_decay_without_a_deadline():
    clock = RunClock(elapsed_seconds=0, deadline=None, decay_fraction=1)
    assert (clock.seconds_left, clock.learning_rate_factor) == (math.inf, 1)
