"""What the kernels are written in: Numba, plus vectors, structs and a safe disk cache.

Nothing here knows about detection.
"""
