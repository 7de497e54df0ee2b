"""What Python and the kernels share: structs and their enums. It needs no Numba."""
