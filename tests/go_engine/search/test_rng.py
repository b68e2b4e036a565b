import numpy as np
import pytest

from go_engine.search.rng import RngState, sample_gumbel, sample_log_gamma


def test_gamma_and_gumbel_samples_have_expected_moments():
    rng = RngState.new()
    gamma = np.exp([sample_log_gamma(rng, 0.3) for _ in range(20_000)])
    assert (gamma.mean(), gamma.var()) == pytest.approx((0.3, 0.3), rel=0.08)
    gumbel = np.array([sample_gumbel(rng) for _ in range(20_000)])
    assert (gumbel.mean(), gumbel.var()) == pytest.approx((np.euler_gamma, np.pi**2 / 6), rel=0.05)
