"""Maximum-likelihood Elo ratings under the Bradley-Terry model, fitted to all matches jointly."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from evaluator.bradley_terry import PairResult, Vector, fit_strengths, index_pairs
from evaluator.elo import EloEstimate, logit_to_estimate


class Ratings:
    """The ratings of all players in a set of matches.

    One virtual draw is added to each match, so that ratings stay finite when a player wins
    every game. The matches form a sparse graph, so time and memory are roughly linear in
    their number.

    Keep an instance within the thread that created it: SciPy leaks an LU factorization that
    another thread frees.
    """

    def __init__[Name: Hashable](
        self, results: Iterable[PairResult[Name]], anchor: Hashable, anchor_elo: float = 0
    ) -> None:
        """Fit ratings to `results`, with the player `anchor` fixed at `anchor_elo`.

        A chain of matches must connect every player to `anchor`.
        """
        results = list(results)
        players = dict.fromkeys([anchor, *(name for result in results for name in result[:2])])
        self._player_indices: dict[Hashable, int] = {
            player: index for index, player in enumerate(players)
        }
        self._anchor_elo = anchor_elo
        if results:
            pairs = index_pairs(results, self._player_indices)
            identity = sparse.eye_array(len(players), format="csr")
            # Shape (match_count, player_count - 1), because the anchor has no column.
            self._design = (identity[pairs[:, 0]] - identity[pairs[:, 1]])[:, 1:]
            self._game_counts = np.array([result.score.game_count + 1 for result in results])
            self._points = np.array([result.score.points + 0.5 for result in results])
            self._strengths = fit_strengths(pairs, len(players), self._compute_newton_step)

    def get_estimate(self, player: Hashable) -> EloEstimate:
        """Return the rating of `player`, with the interval of its difference from the anchor."""
        if (index := self._player_indices[player]) == 0:
            return logit_to_estimate(0, 0, self._anchor_elo)
        # The covariance is the inverse Hessian. It is dense, so solve for one column.
        unit_vector = np.eye(1, len(self._strengths) - 1, index - 1)[0]
        variance = self._hessian_lu.solve(unit_vector)[index - 1]
        return logit_to_estimate(self._strengths[index], variance, self._anchor_elo)

    def _compute_newton_step(self, win_rates: Vector) -> Vector:
        design = self._design
        weights = sparse.diags_array(self._game_counts * win_rates * (1 - win_rates))
        self._hessian_lu = splu((design.T @ weights @ design).tocsc())
        return self._hessian_lu.solve(design.T @ (self._points - self._game_counts * win_rates))
