"""The `growth` schedule, and how it combines with `model.network` and `stages`."""

import pytest

from go_engine.common.errors import KosumiError
from kosumi.config.schema import Config

GROWTH = [
    {"positions": 100, "blocks": 6, "channels": 48},
    {"positions": 200, "blocks": 5, "channels": 96, "visits": 64},
]


def resolve_sizes(position_count, overrides):
    config = Config().with_overrides({"growth": GROWTH, "selfplay.search.visits": 16} | overrides)
    config = config.resolve_stage(position_count)
    return config.model.network.blocks, config.model.network.channels, config.selfplay.search.visits


@pytest.mark.parametrize(
    ("position_count", "overrides", "expected"),
    [
        (99, {}, (4, 32, 16)),
        (100, {}, (6, 48, 16)),
        (200, {}, (6, 96, 64)),
        (0, {"model.network.channels": 64}, (4, 64, 16)),
        (100, {"model.network.channels": 64}, (6, 64, 16)),
        (200, {"selfplay.search.visits": 100}, (6, 96, 100)),
        (200, {"stages": [{"positions": 300, "visits": 32}]}, (6, 96, 32)),
        (200, {"model.network.block": "plain"}, (4, 96, 64)),
        (200, {"model.network.block": "transformer"}, (6, 32, 64)),
    ],
)
def test_growth_sets_minimums_from_its_positions_on(position_count, overrides, expected):
    assert resolve_sizes(position_count, overrides) == expected


def test_positions_must_increase():
    with pytest.raises(KosumiError, match=r"growth.*100 follows 200"):
        Config().with_overrides({"growth": GROWTH[::-1]})
