"""The variants of the kernels' library for each architecture, from the plainest to the fastest."""

from typing import NamedTuple


class Variant(NamedTuple):
    """It is compiled with these extensions and no others, and loaded only where all are found."""

    name: str
    extensions: tuple[str, ...] = ()  # as NumPy names them
    tuned_for: str = "generic"  # This orders and chooses instructions, but adds none.


_AVX2 = ("SSE3", "SSSE3", "SSE41", "SSE42", "POPCNT", "AVX", "AVX2", "F16C", "FMA3")
# With VBMI and VNNI, which also leave out the early CPUs that slow down for wide vectors.
_AVX512 = (*_AVX2, *(f"AVX512{name}" for name in ("F", "CD", "BW", "DQ", "VL", "VBMI", "VNNI")))

VARIANTS = {
    "x86_64": (Variant("baseline"), Variant("avx2", _AVX2), Variant("avx512", _AVX512, "znver4")),
    "aarch64": (Variant("baseline"), Variant("dotprod", ("ASIMDDP",), "cortex-a55")),
}


def architecture(machine: str) -> str:
    """One name for each, from a name that `platform.machine()` may give."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine.lower(), machine.lower())


def file_name(variant: str, *, is_windows: bool) -> str:
    return f"{variant}.dll" if is_windows else f"{variant}.so"
