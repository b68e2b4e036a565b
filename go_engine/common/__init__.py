"""Shared utilities: errors, validation, atomic files, file formats, settings and Numba support."""
