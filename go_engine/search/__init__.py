"""Batched Monte Carlo tree search, with PUCT or Gumbel selection at the root."""
