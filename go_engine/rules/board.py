"""The board and its kernels: captures, no suicide and positional superko.

A *move* is `row * width + column`, counted from the top left; the move `area` is a pass. A *cell*
indexes the board's arrays, which have a border so that neighbours need no bounds checks. Each
chain is identified by the cell of one of its stones, its *head*.

Positions are identified by 64-bit Zobrist hashes. The `history` of hashes is an array outside the
board, so a search can copy a board and continue from it without copying the history. A board reads
only the first `move_count + 1` entries.
"""

from typing import Annotated

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Int32, Struct, UInt64
from go_engine.common.jit import jit
from go_engine.common.memory import copy_elements

MIN_SIZE, MAX_SIZE = 5, 19
MAX_POLICY_SIZE = MAX_SIZE * MAX_SIZE + 1
MAX_MOVES = 4096
NO_MOVE = -1

EMPTY, BLACK, WHITE, BORDER = range(4)  # BLACK and WHITE also serve as bit flags
LEGAL, OCCUPIED, SUICIDE, REPETITION = range(4)

STRIDE = MAX_SIZE + 1  # adjacent rows share one border column
CELL_COUNT = STRIDE * (MAX_SIZE + 2) + 1
NEIGHBOUR_OFFSETS = (-STRIDE, -1, 1, STRIDE)
DIAGONAL_OFFSETS = (-STRIDE - 1, -STRIDE + 1, STRIDE - 1, STRIDE + 1)
NO_CHAIN = 0  # a border cell, so it is never the head of a chain

HISTORY_LENGTH = 8  # the number of positions in `Board.stone_history`
_BLOOM_FILTER_WORDS = 128
_ZOBRIST_KEYS = np.random.default_rng(19).integers(
    2**64, size=(WHITE + 1, CELL_COUNT), dtype=np.uint64
)


class Board(Struct):
    """A position, with chains and exact liberty counts that each move updates incrementally."""

    width: Int32
    area: Int32

    komi: Float32
    """The points to subtract from Black's lead by area, to get the lead under the game's rules."""

    has_territory_scoring: Bool
    """If set, each move adds its stone to the opponent's side of `komi`.

    A lead by territory and prisoners equals the lead by area less the lead in stones placed, so a
    network that was trained on area scoring can play under territory scoring.
    """

    to_move: Int32
    move_count: Int32
    consecutive_pass_count: Int32
    last_move: Int32
    move_before_last: Int32
    position_hash: UInt64

    stones: Annotated[Array, np.uint8, CELL_COUNT]
    """EMPTY, BLACK, WHITE or BORDER for each cell."""

    past_colours: Annotated[Array, np.uint8, CELL_COUNT]
    """The bitwise OR of every colour that has occupied each cell."""

    stone_history: Annotated[Array, np.uint16, CELL_COUNT]
    """The recent values of `stones`, two bits per position, with the current one lowest."""

    chain_head: Annotated[Array, np.uint16, CELL_COUNT]
    """The head of each stone's chain, or NO_CHAIN for a cell without a stone."""

    next_stone: Annotated[Array, np.uint16, CELL_COUNT]
    """A circular linked list of the stones of each chain."""

    liberties: Annotated[Array, np.int16, CELL_COUNT]
    """The liberty count of each chain, indexed by its head."""

    chain_length: Annotated[Array, np.int16, CELL_COUNT]
    """The stone count of each chain, indexed by its head."""

    bloom_filter: Annotated[Array, np.uint64, _BLOOM_FILTER_WORDS]
    """A Bloom filter of the hashes in the history, which avoids most scans of it."""

    pass_alive_area: Annotated[Array, np.uint8, CELL_COUNT]
    """A cache that `pass_alive.update_pass_alive_area` fills. Moves do not update it."""

    pass_alive_hash: UInt64
    """The hash of the position that `pass_alive_area` describes."""


def create_history() -> Array:
    """Return an empty history of position hashes, of shape [MAX_MOVES + 1]."""
    return np.zeros(MAX_MOVES + 1, np.uint64)


@jit
def get_opponent(colour: int) -> int:
    return BLACK + WHITE - colour


@jit
def get_cell(row: int, column: int) -> int:
    return (row + 1) * STRIDE + column + 1


@jit
def get_colour(board: Board, cell: int) -> int:
    """Return `board.stones[cell]` as an int64, so that callees are not also compiled for uint8."""
    return int(np.int64(board.stones[cell]))


@jit
def move_to_cell(board: Board, move: int) -> int:
    return get_cell(move // board.width, move % board.width)


@jit
def cell_to_move(board: Board, cell: int) -> int:
    return (cell // STRIDE - 1) * board.width + cell % STRIDE - 1


@jit
def get_komi_for_mover(board: Board) -> float:
    """Return the points to add to the mover's expected lead by area, to get its expected score.

    If an odd number of neutral points remains, the mover fills one more than the opponent, which
    is area but not territory. The parity is unknown, so territory scoring subtracts half a point.
    After a pass, no neutral point is assumed to remain.
    """
    komi = board.komi if board.to_move == WHITE else -board.komi
    return komi - 0.5 * (board.has_territory_scoring & (board.consecutive_pass_count == 0))


@jit
def clear_board(board: Board, width: int, komi: float) -> None:
    """Reset `board` to an empty position with Black to move, under area scoring."""
    board.width = width
    board.area = width * width
    board.komi = komi
    board.has_territory_scoring = False
    board.to_move = BLACK
    board.move_count = 0
    board.consecutive_pass_count = 0
    board.last_move = NO_MOVE
    board.move_before_last = NO_MOVE
    board.position_hash = np.uint64(0)
    board.stones.fill(BORDER)
    board.past_colours.fill(EMPTY)
    board.stone_history.fill(EMPTY)
    board.chain_head.fill(NO_CHAIN)
    board.bloom_filter.fill(0)
    board.pass_alive_area.fill(EMPTY)
    board.pass_alive_hash = board.position_hash
    for row in range(width):
        for column in range(width):
            board.stones[get_cell(row, column)] = EMPTY


@jit
def copy_chains(source: Board, destination: Board) -> None:
    """Copy only the stones and chains, which is all that `place_stone` needs to update them."""
    cell_count = (source.width + 2) * STRIDE + 1
    destination.width = source.width
    copy_elements(source.stones, destination.stones, cell_count)
    copy_elements(source.chain_head, destination.chain_head, cell_count)
    copy_elements(source.next_stone, destination.next_stone, cell_count)
    copy_elements(source.liberties, destination.liberties, cell_count)
    copy_elements(source.chain_length, destination.chain_length, cell_count)


@jit
def record_position(board: Board, history: Array) -> None:
    """Add the current position to `history`, the Bloom filter and `board.stone_history`.

    Call this once at the start of a game, after any setup stones. `play_move` does so thereafter.
    """
    history[board.move_count] = board.position_hash
    word_index, bit_mask = _get_bloom_filter_bits(board.position_hash)
    board.bloom_filter[word_index] |= bit_mask
    for cell in range((board.width + 1) * STRIDE):
        board.stone_history[cell] = board.stone_history[cell] << 2 | board.stones[cell]


@jit
def play_move(board: Board, history: Array, move: int) -> None:
    """Play `move` for the side to move. The point must be empty. A suicide removes its chain."""
    if move == board.area:
        board.consecutive_pass_count += 1
    else:
        board.consecutive_pass_count = 0
        cell = move_to_cell(board, move)
        place_stone(board, cell, board.to_move)
        if has_liberty_count(board, cell, board.to_move, 0):
            _remove_chain(board, board.chain_head[cell])
        if board.has_territory_scoring:
            board.komi += 1 if board.to_move == BLACK else -1
    board.move_before_last = board.last_move
    board.last_move = move
    board.to_move = get_opponent(board.to_move)
    board.move_count += 1
    record_position(board, history)


@jit
def check_legality(board: Board, history: Array, cell: int) -> int:
    """Return LEGAL, OCCUPIED, SUICIDE or REPETITION for a move on `cell` by the side to move."""
    if board.stones[cell] != EMPTY:
        return OCCUPIED
    liberty_estimate, is_capture = estimate_liberties(board, cell)
    if liberty_estimate == 0 and not is_capture:
        return SUICIDE
    next_hash = board.position_hash ^ _ZOBRIST_KEYS[board.to_move, cell]
    if is_capture:
        next_hash ^= _hash_captured_stones(board, cell)
    return REPETITION if _is_in_history(board, history, next_hash) else LEGAL


@jit
def is_trivially_legal(board: Board, cell: int) -> bool:
    """Return whether a move on `cell` is legal by a fast test that covers most moves.

    A move with an empty neighbour is not suicide, and a move on an empty cell that its colour has
    never occupied cannot repeat a position. After False, only `check_legality` can tell.
    """
    has_liberty = False
    for offset in NEIGHBOUR_OFFSETS:
        has_liberty |= board.stones[cell + offset] == EMPTY
    return has_liberty & ((board.stones[cell] | board.past_colours[cell] & board.to_move) == EMPTY)


@jit
def estimate_liberties(board: Board, cell: int) -> tuple[int, bool]:
    """Return the estimated liberties of a move on the empty `cell`, and whether it captures.

    The estimate ignores captures. It is the number of empty neighbours plus the most other
    liberties of any chain that the move joins, so it is 0 exactly when the true count is 0.
    """
    empty_neighbours = 0
    joined_liberties = 0
    is_capture = False
    for offset in NEIGHBOUR_OFFSETS:
        stone = board.stones[cell + offset]
        liberties = board.liberties[board.chain_head[cell + offset]]
        empty_neighbours += stone == EMPTY
        joined_liberties = max(joined_liberties, (liberties - 1) * (stone == board.to_move))
        is_capture |= (stone == get_opponent(board.to_move)) & (liberties == 1)
    return empty_neighbours + joined_liberties, is_capture


@jit
def place_stone(board: Board, cell: int, colour: int) -> None:
    """Add a stone on the empty `cell`, and remove the chains that it captures."""
    add_stone(board, cell, colour)
    for offset in NEIGHBOUR_OFFSETS:
        if has_liberty_count(board, cell + offset, get_opponent(colour), 0):
            _remove_chain(board, board.chain_head[cell + offset])


@jit
def add_stone(board: Board, cell: int, colour: int) -> None:
    """Place a stone on the empty `cell` and merge it with adjacent chains, without capturing."""
    _adjust_adjacent_liberties(board, cell, -1)
    board.stones[cell] = colour
    board.past_colours[cell] |= colour
    board.position_hash ^= _ZOBRIST_KEYS[colour, cell]
    board.chain_head[cell] = cell
    board.next_stone[cell] = cell
    board.chain_length[cell] = 1
    board.liberties[cell] = 0
    for offset in NEIGHBOUR_OFFSETS:
        board.liberties[cell] += board.stones[cell + offset] == EMPTY
    for offset in NEIGHBOUR_OFFSETS:
        neighbour = cell + offset
        if (
            board.stones[neighbour] == colour
            and board.chain_head[neighbour] != board.chain_head[cell]
        ):
            _merge_chains(board, board.chain_head[neighbour], board.chain_head[cell])


@jit
def has_liberty_count(board: Board, cell: int, colour: int, liberty_count: int) -> bool:
    """Return whether `cell` is in a chain of `colour` with exactly `liberty_count` liberties."""
    return (board.stones[cell] == colour) & (
        board.liberties[board.chain_head[cell]] == liberty_count
    )


@jit
def _adjust_adjacent_liberties(board: Board, cell: int, delta: int) -> None:
    """Add `delta` once to the liberty count of each distinct chain adjacent to `cell`.

    To avoid branches, this also changes `board.liberties[NO_CHAIN]`, whose value is meaningless.
    """
    above, below = board.chain_head[cell - STRIDE], board.chain_head[cell + STRIDE]
    left, right = board.chain_head[cell - 1], board.chain_head[cell + 1]
    board.liberties[above] += delta
    board.liberties[below] += delta * (below != above)
    board.liberties[left] += delta * ((left != above) & (left != below))
    board.liberties[right] += delta * ((right != above) & (right != below) & (right != left))


@jit
def is_adjacent_to_chain(board: Board, cell: int, head: int) -> bool:
    is_adjacent = False
    for offset in NEIGHBOUR_OFFSETS:
        is_adjacent |= board.chain_head[cell + offset] == head
    return is_adjacent


@jit
def _merge_chains(board: Board, head: int, other_head: int) -> None:
    """Merge the shorter of two chains into the longer one."""
    if board.chain_length[head] < board.chain_length[other_head]:
        head, other_head = other_head, head
    stone = other_head
    for _ in range(board.chain_length[other_head]):
        for offset in NEIGHBOUR_OFFSETS:
            cell = stone + offset
            if board.stones[cell] == EMPTY and not is_adjacent_to_chain(board, cell, head):
                board.liberties[head] += 1
        board.chain_head[stone] = head
        stone = board.next_stone[stone]
    board.chain_length[head] += board.chain_length[other_head]
    # Swapping one link of each splices the two circular lists together.
    links = board.next_stone
    links[head], links[other_head] = links[other_head], links[head]


@jit
def _remove_chain(board: Board, head: int) -> None:
    stone = head
    for _ in range(board.chain_length[head]):
        board.position_hash ^= _ZOBRIST_KEYS[board.stones[stone], stone]
        board.stones[stone] = EMPTY
        board.chain_head[stone] = NO_CHAIN
        _adjust_adjacent_liberties(board, stone, 1)
        stone = board.next_stone[stone]


@jit
def _hash_captured_stones(board: Board, cell: int) -> np.uint64:
    """Return the Zobrist hash of the stones that a move on `cell` would capture."""
    captured_hash = np.uint64(0)
    for index, offset in enumerate(NEIGHBOUR_OFFSETS):
        head = board.chain_head[cell + offset]
        is_new_capture = has_liberty_count(board, cell + offset, get_opponent(board.to_move), 1)
        for earlier_index in range(index):
            is_new_capture &= board.chain_head[cell + NEIGHBOUR_OFFSETS[earlier_index]] != head
        if is_new_capture:
            stone = head
            for _ in range(board.chain_length[head]):
                captured_hash ^= _ZOBRIST_KEYS[board.stones[stone], stone]
                stone = board.next_stone[stone]
    return captured_hash


@jit
def _get_bloom_filter_bits(position_hash: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the index of the filter word for `position_hash`, and a mask of two bits in it."""
    one = np.uint64(1)
    word_bits = np.uint64(64)
    word_index = position_hash // word_bits // word_bits % np.uint64(_BLOOM_FILTER_WORDS)
    first_bit = one << position_hash % word_bits
    second_bit = one << position_hash // word_bits % word_bits
    return word_index, first_bit | second_bit


@jit
def _is_in_history(board: Board, history: Array, position_hash: np.uint64) -> bool:
    word_index, bit_mask = _get_bloom_filter_bits(position_hash)
    if board.bloom_filter[word_index] & bit_mask != bit_mask:
        return False
    is_found = False
    for index in range(board.move_count + 1):
        is_found |= history[index] == position_hash
    return is_found
