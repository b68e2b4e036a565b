"""The commands, which parse options, call the library and pass the result to a view.

Each imports NumPy, Numba, torch and Ray only inside its function, to keep start-up fast.
"""
