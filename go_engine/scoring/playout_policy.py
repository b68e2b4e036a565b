"""The move choice of playouts, which aims to preserve the status of each group.

A player answers a threat locally, takes the vital point of a small eye space, and never fills an
own eye or a liberty of a seki.
"""

from go_engine.common.jit import jit
from go_engine.rules.board import (
    EMPTY,
    NEIGHBOUR_OFFSETS,
    NO_CHAIN,
    Board,
    get_opponent,
)
from go_engine.scoring.tactics import (
    NO_CELL,
    SURROUNDING_OFFSETS,
    count_empty_neighbours,
    find_liberty,
    find_vital_point,
    is_killing_sacrifice,
    is_playable,
    is_self_atari,
)
from go_engine.search.rng import RngState, sample_uniform

_TACTICAL_REPLY_PROBABILITY = 0.95
_CONTACT_REPLY_PROBABILITY = 0.8
_MAX_RACE_LIBERTIES = 4


@jit
def is_acceptable(board: Board, cell: int, ko_cell: int) -> bool:
    """Return whether a playout may play on `cell`, which can be NO_CELL."""
    return is_playable(board, cell, ko_cell) and (
        not is_self_atari(board, cell) or is_killing_sacrifice(board, cell)
    )


@jit
def select_reply(board: Board, last_cell: int, ko_cell: int, rng: RngState) -> int:
    """Return a local reply to the opponent's stone on `last_cell`, or NO_CELL."""
    reply = NO_CELL
    if sample_uniform(rng) < _TACTICAL_REPLY_PROBABILITY:
        reply = _select_tactical_reply(board, last_cell, ko_cell)
    if reply == NO_CELL and sample_uniform(rng) < _CONTACT_REPLY_PROBABILITY:
        reply = _select_contact_reply(board, last_cell, ko_cell, rng)
    return reply


@jit
def _select_tactical_reply(board: Board, last_cell: int, ko_cell: int) -> int:
    """Capture the last stone, else defend a chain next to it, else take a vital point near it."""
    if board.liberties[board.chain_head[last_cell]] == 1:
        capture = find_liberty(board, last_cell, ko_cell)
        if capture != NO_CELL:
            return capture
    for offset in NEIGHBOUR_OFFSETS:
        if board.stones[last_cell + offset] == board.to_move:
            defence = _defend_chain(board, last_cell + offset, ko_cell)
            if defence != NO_CELL:
                return defence
    for offset in NEIGHBOUR_OFFSETS:
        if board.stones[last_cell + offset] == EMPTY:
            vital_point = find_vital_point(board, last_cell + offset)
            if is_acceptable(board, vital_point, ko_cell):
                return vital_point
    return NO_CELL


@jit
def _defend_chain(board: Board, stone: int, ko_cell: int) -> int:
    """Return a move that keeps the lead in a capturing race or escapes from atari, or NO_CELL."""
    head = board.chain_head[stone]
    liberty_count = board.liberties[head]
    if liberty_count > _MAX_RACE_LIBERTIES:
        return NO_CELL
    for _ in range(board.chain_length[head]):
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = stone + offset
            if (
                board.stones[neighbour] == get_opponent(board.to_move)
                and board.liberties[board.chain_head[neighbour]] <= liberty_count
            ):
                attack = _attack_chain(board, neighbour, ko_cell)
                if attack != NO_CELL:
                    return attack
        stone = board.next_stone[stone]
    extension = find_liberty(board, stone, ko_cell) if liberty_count == 1 else NO_CELL
    return extension if is_acceptable(board, extension, ko_cell) else NO_CELL


@jit
def _attack_chain(board: Board, stone: int, ko_cell: int) -> int:
    """Return the most open liberty of the chain at `stone` that is safe to fill, or NO_CELL."""
    best_cell = NO_CELL
    max_openness = -1
    for _ in range(board.chain_length[board.chain_head[stone]]):
        for offset in NEIGHBOUR_OFFSETS:
            cell = stone + offset
            if is_playable(board, cell, ko_cell):
                openness = count_empty_neighbours(board, cell)
                if openness > max_openness and not is_self_atari(board, cell):
                    best_cell, max_openness = cell, openness
        stone = board.next_stone[stone]
    return best_cell


@jit
def _select_contact_reply(board: Board, last_cell: int, ko_cell: int, rng: RngState) -> int:
    """Return the best block, cut or connection around `last_cell`, with noise, or NO_CELL."""
    best_cell = NO_CELL
    best_priority = 0.0
    for offset in SURROUNDING_OFFSETS:
        cell = last_cell + offset
        if board.stones[cell] == EMPTY:
            priority = _get_contact_priority(board, cell) * (1 + sample_uniform(rng))
            if priority > best_priority and is_acceptable(board, cell, ko_cell):
                best_cell, best_priority = cell, priority
    return best_cell


@jit
def _get_contact_priority(board: Board, cell: int) -> float:
    """Return 0 unless `cell` touches the opponent or joins chains, and is near an own stone."""
    own_head = opposing_head = NO_CHAIN
    is_junction = is_supported = False
    for offset in NEIGHBOUR_OFFSETS:
        head = board.chain_head[cell + offset]
        if board.stones[cell + offset] == board.to_move:
            is_junction |= own_head != NO_CHAIN and own_head != head
            own_head = head
        elif head != NO_CHAIN:
            is_junction |= opposing_head != NO_CHAIN and opposing_head != head
            opposing_head = head
    for offset in SURROUNDING_OFFSETS:
        is_supported |= board.stones[cell + offset] == board.to_move
    if not is_supported or not (is_junction or opposing_head != NO_CHAIN):
        return 0.0
    return float(count_empty_neighbours(board, cell) + 2 * is_junction)
