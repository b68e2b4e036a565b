"""Opening generation and the scoring of matches."""

import math

import numpy as np
import pytest

from evaluator.match import RESIGN, MatchScore, generate_openings, play_games
from evaluator.players import RandomPlayer
from go_engine.rules.board import BLACK, WHITE

BOARD_SIZE = 5
PASS = BOARD_SIZE * BOARD_SIZE


class ConstantPlayer:
    def __init__(self, move):
        self.move = move

    def select_moves(self, games):
        return dict.fromkeys(games, self.move)


def play_match(first_player, second_player, game_count, komi=7.5):
    openings = generate_openings(game_count, BOARD_SIZE, komi, np.random.default_rng(0))
    return MatchScore.from_results(play_games(first_player, second_player, openings, slot_count=4))


@pytest.mark.parametrize(("board_size", "game_count"), [(9, 100), (5, 401)])
def test_openings_are_distinct_and_played_with_both_colours(board_size, game_count):
    specs = list(generate_openings(game_count, board_size, 7.5, np.random.default_rng(0)))
    colours = [spec.first_player_colour for spec in specs]
    games = [spec.game for spec in specs]
    assert colours == ([BLACK, WHITE] * game_count)[:game_count]
    assert [game.moves for game in games[1::2]] == [game.moves for game in games[:-1:2]]
    assert len({tuple(game.moves) for game in games}) == math.ceil(game_count / 2)
    assert all(game.stones[1:-1, 1:-1].sum() == game.stones.sum() > 0 for game in games)


def test_every_game_is_finished_and_credited_to_its_winner():
    random_player = RandomPlayer(np.random.SeedSequence(0))
    assert play_match(random_player, ConstantPlayer(PASS), 11) == MatchScore(wins=11)
    assert play_match(ConstantPlayer(RESIGN), random_player, 6) == MatchScore(losses=6)


def test_draw_counts_as_half_a_point():
    score = play_match(ConstantPlayer(PASS), ConstantPlayer(PASS), 4, komi=0)
    assert (score.draws, score.points) == (4, 2)
