"""Generates game records by batched self-play."""
