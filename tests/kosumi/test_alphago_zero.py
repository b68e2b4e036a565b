"""The AlphaGo Zero presets, at full size."""

import re

import numpy as np
import pytest
import torch
from rich import filesize
from sgfmill import boards

from go_engine.model_io.conversion import create_random_network, get_weights
from go_engine.model_io.model_file import Model
from go_engine.network.cost import compute_network_cost
from go_engine.play.engine import Engine
from go_engine.rules.game import Game
from kosumi.config.loading import list_presets, read_preset
from kosumi.config.schema import Config
from kosumi.monitoring.status import read_status
from learner.trainer import Trainer
from replay.dataset import GameDataset
from tests.support.boards import ALPHAGO
from tests.support.games import create_small_model, flatten_weights, generate_games
from tests.support.programs import ROOT
from tests.support.training import TrainingProcess


def load_preset(name, **overrides):
    return Config().with_overrides(read_preset(name) | overrides)


@pytest.mark.parametrize(("name", "parameters"), [("agz20", 24_008_549), ("agz40", 47_621_989)])
def test_parameter_count_matches_the_paper(name, parameters):
    assert compute_network_cost(load_preset(name).model).parameters == parameters


@pytest.mark.parametrize("name", list_presets())
def test_documented_preset_costs_are_current(name):
    row = re.search(rf"^\| `{name}` .*", (ROOT / "docs/presets.md").read_text(), re.MULTILINE)[0]
    cost = compute_network_cost(load_preset(name).model)
    assert f"| {cost.parameters:,} | {cost.operations / 1e6:,.1f} |" in row
    assert row.endswith(f"| {filesize.decimal(load_preset(name).full_window_bytes)} |")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agz20", "agz40"])
def test_full_size_network_trains_and_plays_legal_moves(name):
    config = load_preset(name, **{"learner.batch": 2, "learner.optimiser.rate": 1e-4})
    games = generate_games(
        create_small_model(19, **ALPHAGO), 10, search={"visits": 1}, move_cap=0.5
    )
    batch = (
        GameDataset(games, 19, config.replay)
        .sample_indices(2, np.random.default_rng(0))
        .to_samples(17)
    )
    trainer = Trainer(
        Model(config.model, get_weights(create_random_network(config.model, 0)), b""),
        config.learner,
    )
    before, losses = flatten_weights(trainer), [trainer.train(batch) for _ in range(2)]
    assert set(losses[0]) == {"policy", "value", "l2"}
    assert losses[1]["policy"] < losses[0]["policy"]
    assert torch.ne(before, flatten_weights(trainer)).float().mean() > 0.5

    engine = Engine(Model(config.model, get_weights(trainer.network), b""), "cpu")
    game, referee = Game(19), boards.Board(19)
    for colour in "bw":
        game.play(move := engine.search(game, 2)[0].move)
        if move != game.pass_move:
            referee.play(*divmod(move, 19), colour)
    assert len(referee.list_occupied_points()) == np.count_nonzero(game.stones) > 0


@pytest.mark.long
def test_agz20_completes_a_gate_match(verified_launcher, tmp_path):
    settings = (
        "selfplay={cpu_games=1, move_cap=0.5, search.visits=1}",
        "learner={batch=2, samples_per_position=0.05}",
        "gate={games=2, wave=2, threshold=0.01, search.visits=1}",
        "farm={first_candidate_steps=2, candidate_steps=2, first_positions=100}",
    )
    with TrainingProcess(
        tmp_path / "run", "--preset=agz20", *(f"--set={x}" for x in settings)
    ) as training:
        training.wait_until(lambda _: training.run.load_matches(), timeout=1500)
        training.interrupt()
    assert training.process.returncode == 0, training.output
    assert (
        read_status(training.run).snapshot.steps
        == training.run.recover_checkpoint().train_state.steps
        > 0
    )
