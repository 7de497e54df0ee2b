"""Compile the kernels whenever a wheel is built."""

import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent / "src"))

from boxdecode.checkout import fresh_libraries
from boxdecode.jit.platforms import REQUESTED, links_with_zig, target_platform


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return self.metadata.core.optional_dependencies["cross"] if links_with_zig() else []

    def initialize(self, version, build_data):
        folder = fresh_libraries(REQUESTED)
        if version == "editable":  # A checkout finds them where they were built.
            return
        # The system's linker ties a library to this machine's C library.
        tag = target_platform().wheel_tag if links_with_zig() else sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
        build_data["force_include"][str(folder)] = "boxdecode/compiled"
