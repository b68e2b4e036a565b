"""Evaluation of playing strength: players, matches, gating and Elo ratings."""
