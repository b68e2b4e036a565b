"""Benchmarks of speed and memory. None of them imports Ray.

Each `benchmark_*` function returns a dictionary of metrics. Its keys are the fields of
`kosumi bench --json`, and are therefore public.
"""
