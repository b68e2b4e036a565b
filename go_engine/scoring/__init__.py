"""Dead stones, seki and territory at the end of a game, found without a network."""
