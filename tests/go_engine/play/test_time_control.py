import pytest

from go_engine.rules.board import BLACK


def get_budget(client):
    return client.session.clocks[BLACK].get_move_budget(move_count=0, area=81)


def test_budget_is_most_of_byoyomi_period_and_fraction_of_canadian_period(client):
    client.send_command("kgs-time_settings byoyomi 0 30 5", "time_left b 30 5")
    assert 25 < get_budget(client) < 30
    client.send_command("kgs-time_settings canadian 0 30 5", "time_left b 30 5")
    assert 5 < get_budget(client) < 6


@pytest.mark.parametrize("command", ["time_settings 0 1 0", "kgs-time_settings none"])
def test_unlimited_time_removes_clocks(client, command):
    client.send_command("time_settings 10 0 0", command, "time_left b 0 0")
    assert not client.session.clocks


@pytest.mark.parametrize("time_left", ["0 0", "-5 0", "0 1"])
def test_expired_clock_moves_without_search(create_client, time_left):
    client = create_client(visits=None)
    client.send_command("time_settings 300 30 1", f"time_left b {time_left}")
    assert " visits 0 " in client.send_command("lz-genmove_analyze b")
    assert client.session.game.stones.any()


@pytest.mark.parametrize(
    ("main_seconds", "increment", "main_limit", "move_limit"),
    [(60, 10, -1, -1), (30, 5, 30, -1), (2, 20, 60, -1), (600, 1, -1, 2)],
)
def test_fischer_clock_is_used_and_never_exceeded(
    client, main_seconds, increment, main_limit, move_limit
):
    assert "fischer-capped" in client.send_command("kata-list_time_settings").split()
    limits = f"{main_limit} {move_limit}"
    client.send_command(f"kata-time_settings fischer-capped {main_seconds} {increment} {limits}")
    clock = client.session.clocks[BLACK]
    seconds_left = main_seconds
    durations = []
    for move_count in range(0, 600, 2):
        durations.append(clock.get_move_budget(move_count, area=361) + 0.1)
        clock.record_move(durations[-1])
        assert durations[-1] < seconds_left
        seconds_left += increment - durations[-1]
        seconds_left = min(seconds_left, main_limit) if main_limit > 0 else seconds_left
        assert clock.seconds_left == pytest.approx(seconds_left)
    assert move_limit < 0 or max(durations) < move_limit
    assert sum(durations) > 0.9 * increment * len(durations)


def test_clear_board_keeps_komi_and_time_settings(client):
    client.send_command("komi 7", "time_settings 300 0 0")
    initial_budget = get_budget(client)
    client.send_command("time_left b 10 0", "clear_board")
    assert (get_budget(client), client.send_command("get_komi")) == (initial_budget, "7")


@pytest.mark.parametrize(
    ("main_seconds", "period_seconds", "period_stones"),
    [(10, 0, 0), (600, 0, 0), (5, 1, 1), (0, 1, 1), (20, 30, 10)],
)
def test_long_game_with_lag_stays_within_time(client, main_seconds, period_seconds, period_stones):
    client.send_command(f"time_settings {main_seconds} {period_seconds} {period_stones}")
    clock = client.session.clocks[BLACK]
    lag_seconds = 0.002
    total_seconds = 0
    main_seconds_left = main_seconds
    period_seconds_left = period_seconds
    stones_left = period_stones
    for move_count in range(0, 600, 2):
        elapsed_seconds = clock.get_move_budget(move_count, area=361) + lag_seconds
        clock.record_move(elapsed_seconds)
        total_seconds += elapsed_seconds
        main_seconds_left -= elapsed_seconds
        if main_seconds_left < 0:
            period_seconds_left += main_seconds_left
            main_seconds_left = 0
            stones_left -= 1
            assert period_seconds_left > 0
            if not stones_left:
                period_seconds_left = period_seconds
                stones_left = period_stones
    assert total_seconds > 0.7 * main_seconds
