"""The platforms that the kernels can be built for, and how each is linked. It needs no other package."""

import os
import platform
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from boxdecode.cpus import architecture


class Platform(NamedTuple):
    triple: str  # as LLVM names it
    zig_target: str
    wheel_tag: str

    @property
    def architecture(self) -> str:
        return architecture(self.triple.split("-")[0])

    @property
    def is_windows(self) -> bool:
        return "windows" in self.triple


PLATFORMS = {
    "linux-x86_64": Platform("x86_64-unknown-linux-gnu", "x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"),
    "linux-aarch64": Platform(
        "aarch64-unknown-linux-gnu", "aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"
    ),
    "macos-x86_64": Platform("x86_64-apple-macosx11.0", "x86_64-macos.11.0", "macosx_11_0_x86_64"),
    "macos-aarch64": Platform("arm64-apple-macosx11.0", "aarch64-macos.11.0", "macosx_11_0_arm64"),
    "windows-x86_64": Platform("x86_64-pc-windows-msvc", "x86_64-windows-gnu", "win_amd64"),
}
REQUESTED = os.environ.get("BOXDECODE_PLATFORM", "")


def target_platform() -> Platform:
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    name = REQUESTED or f"{system}-{architecture(platform.machine())}"
    if name not in PLATFORMS:
        raise ValueError(f"boxdecode cannot be built for {name}, only for {', '.join(PLATFORMS)}")
    return PLATFORMS[name]


def links_with_zig() -> bool:
    """Zig links for any platform, but it is 400 MB. So a build for this machine uses its own linker."""
    return bool(REQUESTED) or sys.platform != "linux" or not shutil.which("cc")


def link_command(inputs: list[str], library: str) -> list[str]:
    target = target_platform()
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", target.zig_target]
    linker = zig if links_with_zig() else ["cc", "-Wl,-z,defs"]
    if "apple" in target.triple:  # Or it would carry the path at which it was built.
        linker = [*linker, f"-Wl,-install_name,@rpath/{Path(library).name}"]
    # On Windows, Zig would put its own `expf` and `memset` in place of the system's.
    windows = ["-nostdlib", "-rtlib=none", "-Wl,--no-entry", "-lucrtbase", "-lntdll"]
    return [*linker, "-shared", "-s", "-o", library, *inputs, *(windows if target.is_windows else ["-lm"])]


if __name__ == "__main__":
    print(*PLATFORMS)
