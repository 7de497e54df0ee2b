"""What Python and the kernels share: structs, enums, and the table of kernel names. It needs no Numba."""
