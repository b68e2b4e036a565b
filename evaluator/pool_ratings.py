"""Elo ratings for a tournament's pool of players, in which any two may have played."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evaluator.bradley_terry import PairResult, Vector, fit_strengths, get_win_rates, index_pairs
from evaluator.elo import EloEstimate, logit_to_estimate

# Without this factor on the strengths, a pair whose score is one-sided by chance gets too few games
# to correct it, which exaggerates the differences and lowers the intervals' coverage.
_PAIRING_SHRINKAGE = 0.7


class PoolRatings:
    """Bradley-Terry ratings with Firth's bias reduction.

    Each match gets a fraction of a virtual draw: its leverage. A whole draw in each of a
    tournament's many short matches, as in `Ratings`, would pull all the ratings together.

    The mean rating is 0, without the `separated_players`. Those won every game against the rest,
    or lost every one, so the data bound their ratings on one side only.
    """

    def __init__(self, players: Sequence[str], results: Sequence[PairResult[str]]) -> None:
        """Fit ratings to `results`, in which a chain of matches must connect all `players`."""
        self._players = players
        pairs = index_pairs(results, {player: index for index, player in enumerate(players)})
        identity = np.eye(len(players))
        # Shape (match_count, player_count - 1): the fit holds player 0 at strength 0.
        self._design = (identity[pairs[:, 0]] - identity[pairs[:, 1]])[:, 1:]
        self._game_counts = np.array([result.score.game_count for result in results])
        self._points = np.array([result.score.points for result in results])
        strengths = fit_strengths(pairs, len(players), self._compute_newton_step)
        is_in_core = self._find_largest_component(pairs)
        self.separated_players = set(itertools.compress(players, ~is_in_core))
        is_in_mean = is_in_core if is_in_core.any() else ~is_in_core
        centring = identity - is_in_mean / is_in_mean.sum()
        self._strengths = centring @ strengths
        self._centring = centring[:, 1:]
        self._variances = self._compute_covariance(self._strengths).diagonal()

    def get_estimate(self, player: str) -> EloEstimate:
        """Return the rating of `player`, with the interval of its difference from the mean."""
        index = self._players.index(player)
        return logit_to_estimate(self._strengths[index], self._variances[index])

    def rank_players(self) -> dict[str, EloEstimate]:
        """Return every player's rating, highest first."""
        players = (self._players[index] for index in np.argsort(-self._strengths, kind="stable"))
        return {player: self.get_estimate(player) for player in players}

    def find_most_informative_pair(self) -> tuple[str, str]:
        """Return the pair whose next game shrinks the ratings' joint confidence region the most.

        That is a pair whose result is hard to predict, and whose difference is uncertain.
        """
        strengths = _PAIRING_SHRINKAGE * self._strengths
        win_rates = get_win_rates(np.subtract.outer(strengths, strengths))
        covariance = self._compute_covariance(strengths)
        lead_variances = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
        gains = np.triu(win_rates * (1 - win_rates) * lead_variances)
        first, second = divmod(int(gains.argmax()), len(gains))
        return self._players[first], self._players[second]

    def _find_largest_component(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return a mask of the largest strongly connected component in the graph of points scored.

        The mask is empty if no component has two players.
        """
        is_reachable = np.eye(len(self._players), dtype=bool)
        is_reachable[*pairs[self._points > 0].T] = True
        is_reachable[*pairs[self._points < self._game_counts].T[::-1]] = True
        for index in range(len(self._players)):  # Warshall's transitive closure
            is_reachable |= np.outer(is_reachable[:, index], is_reachable[index])
        component = max(is_reachable & is_reachable.T, key=np.sum)
        return component & (component.sum() > 1)

    def _compute_covariance(self, strengths: Vector) -> Vector:
        """Return the covariance of the centred ratings, if `strengths` are the true ones."""
        win_rates = get_win_rates(self._design @ (strengths[1:] - strengths[0]))
        information = self._compute_information(self._game_counts, win_rates)
        return self._centring @ np.linalg.solve(information, self._centring.T)

    def _compute_information(self, game_counts: Vector, win_rates: Vector) -> Vector:
        return self._design.T * (game_counts * win_rates * (1 - win_rates)) @ self._design

    def _compute_newton_step(self, win_rates: Vector) -> Vector:
        design = self._design
        covariance = np.linalg.inv(self._compute_information(self._game_counts, win_rates))
        lead_variances = np.sum(design @ covariance * design, axis=1)
        virtual_draws = self._game_counts * win_rates * (1 - win_rates) * lead_variances
        game_counts = self._game_counts + virtual_draws
        residuals = self._points + virtual_draws / 2 - game_counts * win_rates
        return np.linalg.solve(
            self._compute_information(game_counts, win_rates), design.T @ residuals
        )
