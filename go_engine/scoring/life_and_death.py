"""The status of each chain, from these sources in order of authority.

1. Pass-alive area, which is exact.
2. The capture search of a small fight, if its result is the same whichever side moves first.
3. The survival rate in the tree search of a fight, or elsewhere in the playouts.
"""

from typing import NamedTuple

from go_engine.rules.board import BLACK, WHITE, Board, get_opponent
from go_engine.rules.pass_alive import OWNER_MASK, update_pass_alive_area
from go_engine.scoring.capture_search import CaptureResult, solve_capture
from go_engine.scoring.cell_sets import Cells
from go_engine.scoring.chains import Chain, find_chains, touches_opponent
from go_engine.scoring.dead_chains import select_dead_chains
from go_engine.scoring.fights import MIN_SAFE_SECURITY, Fight
from go_engine.scoring.playouts import Ownership
from go_engine.scoring.tactics import NO_CELL

_MAX_SOLVABLE_EMPTY_POINTS = 16
_MAX_BUDGET_FRACTION_PER_SEARCH = 0.2


class LifeAndDeath(NamedTuple):
    living_chains: list[Chain]
    dead_chains: list[Chain]
    vital_points: dict[int, Cells]  # by colour: moves that decide an unsettled chain


def classify_chains(
    board: Board, ownership: Ownership, fights: list[Fight], node_budget: int
) -> LifeAndDeath:
    """Return the status of the chains of `board`, searching at most `node_budget` nodes."""
    # Errors in the largest chains cost the most, so they get the budget first.
    chains = sorted(find_chains(board, ownership), key=lambda chain: -len(chain.cells))
    prover = _CaptureProver(board, chains, fights, node_budget)
    proofs = {chain: prover.prove_capturable(chain) for chain in chains}
    dead_chains = select_dead_chains(board, ownership, proofs)
    vital_points: dict[int, Cells] = {BLACK: frozenset(), WHITE: frozenset()}
    for chain, moves in prover.vital_moves.items():
        if not touches_opponent(chain, dead_chains):
            for colour, cell in moves.items():
                vital_points[colour] |= {cell} - {NO_CELL}
    living_chains = [chain for chain in chains if chain not in dead_chains]
    return LifeAndDeath(living_chains, dead_chains, vital_points)


class _CaptureProver:
    """Runs the capture searches of one position under a shared node budget."""

    def __init__(
        self, board: Board, chains: list[Chain], fights: list[Fight], node_budget: int
    ) -> None:
        self.vital_moves: dict[Chain, dict[int, int]] = {}  # each colour's cell, if unsettled
        update_pass_alive_area(board)
        self._pass_alive_owners = board.pass_alive_area & OWNER_MASK
        self._safe_chains = [chain for chain in chains if chain.security >= MIN_SAFE_SECURITY]
        self._fights = [
            fight for fight in fights if fight.empty_count <= _MAX_SOLVABLE_EMPTY_POINTS
        ]
        self._remaining_nodes = node_budget
        self._max_nodes_per_search = int(node_budget * _MAX_BUDGET_FRACTION_PER_SEARCH)

    def prove_capturable(self, chain: Chain) -> bool | None:
        """Return whether `chain` is captured whichever side moves first, or None without proof."""
        if owner := self._pass_alive_owners[min(chain.cells)]:
            return bool(owner != chain.colour)
        # The capture of stones inside an unsafe group may kill that group, so it proves nothing.
        if chain in self._safe_chains or not touches_opponent(chain, self._safe_chains):
            return None
        fight = next((fight for fight in self._fights if min(chain.cells) in fight.zone), None)
        return None if fight is None else self._search_both_orders(fight, chain)

    def _search_both_orders(self, fight: Fight, chain: Chain) -> bool | None:
        # The likely loser moves first. If it still loses, one search is enough.
        is_likely_dead = chain.survival < 0.5
        loser = chain.colour if is_likely_dead else get_opponent(chain.colour)
        challenge = self._search(fight, chain, loser)
        if challenge.is_captured in (None, is_likely_dead):
            return challenge.is_captured
        response = self._search(fight, chain, get_opponent(loser))
        if response.is_captured == challenge.is_captured:
            return response.is_captured
        self.vital_moves[chain] = {
            loser: challenge.winning_cell,
            get_opponent(loser): response.winning_cell,
        }
        return None

    def _search(self, fight: Fight, chain: Chain, first_colour: int) -> CaptureResult:
        safe_stones = [min(safe.cells) for safe in self._safe_chains if safe.colour == chain.colour]
        max_nodes = min(self._max_nodes_per_search, self._remaining_nodes)
        result = solve_capture(fight, min(chain.cells), safe_stones, first_colour, max_nodes)
        self._remaining_nodes -= result.node_count
        return result
