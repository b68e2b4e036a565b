"""Territory, seki and forced connections, given the status of every chain."""

from go_engine.rules.board import BLACK, DIAGONAL_OFFSETS, EMPTY, WHITE, Board, get_opponent
from go_engine.scoring.cell_sets import (
    Cells,
    find_cells,
    find_connected,
    get_neighbours,
    merge_cells,
    split_components,
)
from go_engine.scoring.chains import Chain
from go_engine.scoring.life_and_death import LifeAndDeath
from go_engine.scoring.playouts import Ownership

_COLOURS = (BLACK, WHITE)
_MIN_OPEN_TERRITORY_OWNERSHIP = 0.8
_MAX_SEKI_SECURITY = 0.5
_MAX_SHARED_REGION_SIZE = 4
_MIN_TWO_EYE_SIZE = 3
_MIN_TWO_EYE_SIZE_WITH_DEAD_STONES = 7


class Territory:
    """A partition of the board's cells. Each dictionary is keyed by colour.

    Attributes:
        living: The living stones.
        dead: The dead stones.
        enclosed: The empty points and dead opposing stones that the colour owns, seki included.
        neutral: The points that neither colour owns.
        seki: The stones in seki of both colours, and the points that they enclose.
    """

    def __init__(self, board: Board, status: LifeAndDeath, ownership: Ownership) -> None:
        self._chains = status.living_chains
        self.living = _merge_by_colour(status.living_chains)
        self.dead = _merge_by_colour(status.dead_chains)
        self._vacant = find_cells(board.stones == EMPTY) | merge_cells(self.dead.values())
        reached = {
            colour: find_connected(self.living[colour], self._vacant) & self._vacant
            for colour in _COLOURS
        }
        self._unsealed = reached[BLACK] & reached[WHITE]
        self.enclosed = {
            colour: (reached[colour] - self._unsealed)
            | self._find_open_territory(colour, ownership)
            for colour in _COLOURS
        }
        self.neutral = self._vacant - merge_cells(self.enclosed.values())
        self.seki = self._find_seki()

    def find_forced_connections(self, colour: int) -> Cells:
        """Return the enclosed points that `colour` must fill once the neutral points are filled."""
        stones = self.living[colour] - self.seki
        while connection := _find_connection(stones, self.enclosed[colour] - stones):
            stones |= connection
        return stones - self.living[colour]

    def _find_open_territory(self, colour: int, ownership: Ownership) -> Cells:
        """Return the unsealed points that `colour` owns, so that a gap voids no territory."""
        opponent = get_opponent(colour)
        owned = find_cells(ownership.owned[colour] >= _MIN_OPEN_TERRITORY_OWNERSHIP)
        contested = get_neighbours(self.living[opponent]) | self.dead[colour]
        return self._unsealed & ((owned - contested) | self.dead[opponent])

    def _find_seki(self) -> Cells:
        """Return the groups without two eyes that share a small region with such an opponent."""
        seki: Cells = frozenset()
        for region in split_components(self.neutral):
            if len(region) > _MAX_SHARED_REGION_SIZE:
                continue
            groups = {
                chain: group
                for chain in self._chains
                if chain.neighbours & region
                and not self._has_two_eyes(chain.colour, group := self._find_group(chain))
            }
            if len({chain.colour for chain in groups}) == len(_COLOURS) and any(
                chain.security < _MAX_SEKI_SECURITY for chain in groups
            ):
                seki |= merge_cells(groups.values())
        return seki

    def _find_group(self, chain: Chain) -> Cells:
        """Return the stones and enclosed points that are connected to `chain`."""
        return find_connected(chain.cells, self.living[chain.colour] | self.enclosed[chain.colour])

    def _has_two_eyes(self, colour: int, group: Cells) -> bool:
        regions = split_components(group & self.enclosed[colour])
        return sum(self._count_eyes(colour, region) for region in regions) >= 2

    def _count_eyes(self, colour: int, region: Cells) -> int:
        """Estimate the number of eyes, up to 2, that `colour` can make in `region`."""
        opponent = get_opponent(colour)
        if len(region) == 1:
            diagonals = {min(region) + offset for offset in DIAGONAL_OFFSETS}
            is_on_edge = not diagonals <= self._vacant | merge_cells(self.living.values())
            return int(len(diagonals & self.living[opponent]) + is_on_edge < 2)
        has_dead_stones = bool(region & self.dead[opponent])
        min_size = _MIN_TWO_EYE_SIZE_WITH_DEAD_STONES if has_dead_stones else _MIN_TWO_EYE_SIZE
        return 2 if len(region) >= min_size else 1


def _find_connection(stones: Cells, enclosed: Cells) -> Cells:
    """Return a point of `enclosed` that is some chain's only liberty there, and is not its eye."""
    for chain in split_components(stones):
        liberties = get_neighbours(chain) & enclosed
        if len(liberties) == 1 and get_neighbours(liberties) & ((stones | enclosed) - chain):
            return liberties
    return frozenset()


def _merge_by_colour(chains: list[Chain]) -> dict[int, Cells]:
    return {
        colour: merge_cells(chain.cells for chain in chains if chain.colour == colour)
        for colour in _COLOURS
    }
