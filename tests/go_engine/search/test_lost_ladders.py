import math

import pytest

from go_engine.rules.board import WHITE
from go_engine.rules.coordinates import from_gtp
from tests.support.boards import parse_diagram
from tests.support.search import create_searcher, run_search

LADDER = """. . . . . . . . .
            . . X X . . . . .
            . X O . . . . . .
            . . X . . . . . .
            . . . . . . . . .
            . . . . . . . . .
            . . . . . . {} . .
            . . . . . . . . .
            . . . . . . . . ."""


@pytest.mark.parametrize(("breaker", "expected_ratio"), [(".", math.exp(-3)), ("O", 1)])
def test_only_the_extension_of_a_lost_ladder_is_penalized(breaker, expected_ratio):
    searcher = create_searcher(board_size=9, visits=1, lost_ladder_penalty=3)
    run_search(searcher, parse_diagram(LADDER.format(breaker), to_move=WHITE))
    priors = {move.move: move.prior for move in searcher.get_root_moves(0, min_count=82)}
    extension_prior = priors.pop(from_gtp("D7", 9))
    [other_prior] = set(priors.values())
    assert extension_prior / other_prior == pytest.approx(expected_ratio)
