"""The gate's statistical tests, and the evaluator's matches."""

import dataclasses

import numpy as np
import pytest

from evaluator.elo import elo_to_score
from evaluator.gate import Evaluator, apply_gate_test, tighten_gate
from evaluator.match import MatchScore
from evaluator.settings import AnchorSettings, GateSettings
from go_engine.model_io.conversion import create_random_model
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from tests.support.programs import require_program

CONFIG = Config().with_overrides(read_preset("fast9"))


@pytest.fixture
def evaluator():
    return Evaluator(CONFIG.selfplay.backend, np.random.SeedSequence(0))


def get_gate_settings(preset):
    return Config().with_overrides(read_preset(preset)).gate


def simulate_gate(settings, elo_difference, rng):
    """Return the gate's decision on a candidate whose true lead is `elo_difference`."""
    score = MatchScore()
    while (passed := apply_gate_test(score, settings)) is None:
        batch_size = min(settings.wave, settings.games - score.game_count)
        win_count = rng.binomial(batch_size, elo_to_score(elo_difference))
        score = MatchScore(score.wins + win_count, score.losses + batch_size - win_count)
    return passed


def measure_pass_rate(settings, elo_difference, trial_count=1000):
    rng = np.random.default_rng(0)
    return np.mean([simulate_gate(settings, elo_difference, rng) for _ in range(trial_count)])


def test_gate_passes_stronger_model_and_rejects_weaker_model(evaluator, small_model):
    strong_model = small_model.with_size(9)
    weak_model = create_random_model(CONFIG.model, 0)
    assert evaluator.evaluate_candidate(strong_model, weak_model, CONFIG.gate).passed
    result = evaluator.evaluate_candidate(weak_model, strong_model, CONFIG.gate)
    assert not result.passed
    assert result.score.game_count == CONFIG.gate.wave


@pytest.mark.parametrize(
    ("elo_difference", "min_pass_rate", "max_pass_rate"),
    [(-250, 0, 0.1), (0, 0.85, 1), (100, 0.98, 1)],
)
def test_sequential_test_pass_rate(elo_difference, min_pass_rate, max_pass_rate):
    assert min_pass_rate <= measure_pass_rate(CONFIG.gate, elo_difference) <= max_pass_rate


@pytest.mark.parametrize("preset", ["fast9", "fast19", "fast9-gpu", "fast19-6x96"])
def test_gate_after_an_hour_rejects_weaker_models_and_passes_slightly_stronger_ones(preset):
    settings = tighten_gate(get_gate_settings(preset), 3600)
    assert measure_pass_rate(settings, -100, trial_count=5000) <= 0.05
    assert measure_pass_rate(settings, 10) >= 0.95
    assert tighten_gate(get_gate_settings(preset), 10**7) == settings


@pytest.mark.parametrize("preset", ["fast9", "fast19"])
def test_gate_is_unchanged_for_15_minutes_and_then_tightens_gradually(preset):
    settings = get_gate_settings(preset)
    assert tighten_gate(settings, 15 * 60) == settings
    rates = [measure_pass_rate(tighten_gate(settings, 60 * x), -100) for x in (15, 30, 45, 60)]
    assert rates == sorted(rates, reverse=True)


@pytest.mark.parametrize("preset", ["agz9", "agz20", "agz40"])
def test_alphago_zero_gate_never_tightens(preset):
    assert tighten_gate(get_gate_settings(preset), 10**7) == get_gate_settings(preset)


@pytest.mark.parametrize("is_runnable", [True, False])
def test_gate_on_another_backend_replaces_a_broken_int8_graph(small_model, caplog, is_runnable):
    evaluator = Evaluator("cpu", np.random.SeedSequence(0))
    model = small_model.with_size(9)
    assert evaluator.verify_graph(model) is None
    broken_graph = create_random_model(model.spec, 0).graph if is_runnable else model.graph[:999]
    graph = evaluator.verify_graph(dataclasses.replace(model, graph=broken_graph))
    assert "INT8 graph disagrees" in caplog.text
    assert evaluator.verify_graph(dataclasses.replace(model, graph=graph)) is None


def test_threshold_test_requires_more_than_55_percent_of_400_games():
    settings = GateSettings(test="threshold", games=400)
    scores = MatchScore(300, 0), MatchScore(220, 180), MatchScore(220, 179, 1)
    assert [apply_gate_test(score, settings) for score in scores] == [None, False, True]


def test_anchor_match_against_gnugo_completes(evaluator, small_model):
    require_program("gnugo")
    settings = AnchorSettings(opponent="gnugo", games=2, search={"visits": 8})
    assert evaluator.play_anchor_match(small_model.with_size(5), settings).game_count == 2
