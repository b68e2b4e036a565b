"""The names, fields and keywords of `kosumi.api` in release 0.18."""

import inspect
import operator

import pytest

from kosumi import api
from tests.compatibility.reference import REFERENCE_MODELS

REQUIRED = inspect.Parameter.empty
EXPORTED_NAMES = {
    *("BLACK", "EMPTY", "WHITE", "Candidate", "Engine", "Evaluation", "Game", "Move"),
    *("IllegalMoveError", "KosumiError", "from_gtp", "load", "to_gtp"),
}
TUPLE_FIELDS = {
    "Candidate": ("move", "visits", "prior", "value", "score", "line"),
    "Evaluation": ("policy", "value", "score", "ownership"),
    "Move": ("colour", "point"),
}
# The defaults of the positional parameters, in order, and of the keyword-only parameters.
SIGNATURES = {
    "load": ({"model": None}, {"backend": "auto", "threads": 1, "seed": None}),
    "to_gtp": ({"move": REQUIRED, "size": REQUIRED}, {}),
    "from_gtp": ({"vertex": REQUIRED, "size": REQUIRED}, {}),
    "Game": ({"size": 9, "komi": 7.5, "setup": ()}, {}),
    "Game.play": ({"point": REQUIRED, "colour": None}, {}),
    "Game.undo": ({}, {}),
    "Game.is_legal": ({"point": REQUIRED}, {}),
    "Game.margin": ({}, {}),
    "Engine.evaluate": ({"game": REQUIRED}, {}),
    "Engine.search": ({"game": REQUIRED, "visits": 400}, {"seconds": None}),
}


def test_exported_names_and_constants():
    assert set(api.__all__) >= EXPORTED_NAMES
    assert vars(api).keys() >= EXPORTED_NAMES
    assert (api.EMPTY, api.BLACK, api.WHITE) == (0, 1, 2)
    assert issubclass(api.IllegalMoveError, api.KosumiError)


@pytest.mark.parametrize("name", TUPLE_FIELDS)
def test_named_tuple_keeps_its_fields(name):
    """Callers unpack these tuples, so even an additional field would break them."""
    assert getattr(api, name)._fields == TUPLE_FIELDS[name]


@pytest.mark.parametrize("name", SIGNATURES)
def test_callable_keeps_its_signature(name):
    positional, keyword_only = SIGNATURES[name]
    parameters = dict(inspect.signature(operator.attrgetter(name)(api)).parameters)
    parameters.pop("self", None)
    leading = list(parameters.values())[: len(positional)]
    assert [(x.name, x.default) for x in leading] == list(positional.items())
    assert all(x.kind is x.POSITIONAL_OR_KEYWORD for x in leading)
    assert {key: parameters[key].default for key in keyword_only} == keyword_only
    assert {key for key, x in parameters.items() if x.default is REQUIRED} <= positional.keys()


def test_game_keeps_its_attributes():
    game = api.Game(size=5, komi=0.5, setup=[api.Move(colour=api.BLACK, point=0)])
    game.to_move, game.komi = api.WHITE, 1.5
    game.play("C3")
    assert (game.size, game.to_move, game.komi, game.is_over) == (5, api.BLACK, 1.5, False)
    assert game.moves == [(api.WHITE, 12)]
    assert game.stones.diagonal()[:3].tolist() == [api.BLACK, api.EMPTY, api.WHITE]
    assert game.margin() == -1.5
    assert not game.is_legal(12)
    with pytest.raises(api.IllegalMoveError):
        game.play(12)
    game.undo()
    assert game.moves == []
    assert (api.to_gtp(25, 5), api.from_gtp("B5", 5)) == ("pass", 1)


def test_engine_returns_the_exported_types():
    engine = api.load(str(REFERENCE_MODELS / "residual.kosumi"), backend="int8", threads=1, seed=0)
    game = api.Game(5)
    assert isinstance(engine, api.Engine)
    assert isinstance(engine.evaluate(game), api.Evaluation)
    best = engine.search(game, visits=4, seconds=60)[0]
    assert isinstance(best, api.Candidate)
    assert best.line[0] == best.move
