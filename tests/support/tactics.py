"""Slow reference implementations of ladders and pass-alive area, which share no product code.

A position is a dict from each (row, column) of the board to EMPTY, BLACK or WHITE.
"""

import numpy as np

from go_engine.rules.board import BLACK, EMPTY, WHITE


def to_position(game):
    return {point: int(colour) for point, colour in np.ndenumerate(game.stones)}


def get_neighbours(position, points):
    """Return the points of the board that are next to any of `points`."""
    return {
        neighbour
        for row, column in points
        for neighbour in (
            (row - 1, column),
            (row + 1, column),
            (row, column - 1),
            (row, column + 1),
        )
        if neighbour in position
    }


def find_component(position, start, colours):
    component = frontier = {start}
    while frontier:
        neighbours = get_neighbours(position, frontier) - component
        frontier = {point for point in neighbours if position[point] in colours}
        component = component | frontier
    return frozenset(component)


def find_components(position, colours):
    remaining = {point for point, colour in position.items() if colour in colours}
    components = []
    while remaining:
        components.append(find_component(position, min(remaining), colours))
        remaining -= components[-1]
    return components


def find_chain(position, stone):
    return find_component(position, stone, {position[stone]})


def find_liberties(position, stone):
    neighbours = get_neighbours(position, find_chain(position, stone))
    return {point for point in neighbours if position[point] == EMPTY}


def play_stone(position, point, colour):
    """Return the position after a move, or None for suicide."""
    result = position | {point: colour}
    for neighbour in get_neighbours(position, [point]):
        if result[neighbour] == BLACK + WHITE - colour and not find_liberties(result, neighbour):
            result |= dict.fromkeys(find_chain(result, neighbour), EMPTY)
    return result if find_liberties(result, point) else None


def list_defences(position, target):
    moves = find_liberties(position, target)
    for point in get_neighbours(position, find_chain(position, target)):
        if position[point] == BLACK + WHITE - position[target]:
            liberties = find_liberties(position, point)
            moves |= liberties if len(liberties) == 1 else set()
    return moves


def does_attack_succeed(position, target, move, ancestors=()):
    """Return whether the atari `move` captures `target`. A repeated position is an escape."""
    result = play_stone(position, move, BLACK + WHITE - position[target])
    if result is None or result in ancestors:
        return False
    return not any(
        does_defence_succeed(result, target, defence, (*ancestors, position, result))
        for defence in list_defences(result, target)
    )


def does_defence_succeed(position, target, move, ancestors=()):
    result = play_stone(position, move, position[target])
    if result is None or result in ancestors:
        return result is not None
    liberties = find_liberties(result, target)
    if len(liberties) != 2:
        return len(liberties) > 2
    return not any(does_attack_succeed(result, target, attack, ancestors) for attack in liberties)


def read_ladders(position, mover, allowed_moves):
    """Return the sets of laddered stones, attacks, escapes, failed escapes and ataris."""
    stones, attacks, escapes, failed_escapes, ataris = (set() for _ in range(5))
    for chain in find_components(position, {BLACK}) + find_components(position, {WHITE}):
        target = min(chain)
        liberties = find_liberties(position, target)
        is_own = position[target] == mover
        if len(liberties) == 1:
            moves = list_defences(position, target)
            moves &= allowed_moves if is_own else moves
            successes = {move for move in moves if does_defence_succeed(position, target, move)}
            stones |= set() if successes else chain
            if is_own:
                escapes |= successes
                failed_escapes |= (liberties & moves) - successes
        elif len(liberties) == 2:
            moves = liberties if is_own else liberties & allowed_moves
            successes = {move for move in moves if does_attack_succeed(position, target, move)}
            stones |= chain if successes else set()
            if not is_own:
                attacks |= successes
                ataris |= moves
    return stones, attacks, escapes, failed_escapes, ataris


def find_pass_alive_area(position, colour):
    """Return the pass-alive stones of `colour`, and the list of the regions that it owns."""
    chains = find_components(position, {colour})
    regions = find_components(position, {EMPTY, BLACK + WHITE - colour})
    borders = {region: get_neighbours(position, region) - region for region in regions}
    liberties = {chain: find_liberties(position, min(chain)) for chain in chains}

    def count_vital_regions(chain):
        return sum(
            all(point in liberties[chain] for point in region if position[point] == EMPTY)
            for region in regions
        )

    while True:
        stones = set().union(*chains)
        regions = [region for region in regions if borders[region] <= stones]
        survivors = [chain for chain in chains if count_vital_regions(chain) >= 2]
        if survivors == chains:
            near_stones = get_neighbours(position, stones)
            return stones, [region for region in regions if len(region - near_stones) <= 1]
        chains = survivors
