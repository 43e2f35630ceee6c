"""The fast paths of the CPU, in numba."""
