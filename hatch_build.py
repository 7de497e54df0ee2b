"""Compile the kernels whenever a wheel is built."""

import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent / "src"))

from boxdecode.checkout import fresh_library
from boxdecode.compiler.platforms import REQUESTED, links_with_zig, target_platform
from boxdecode.cpus import VARIANTS, file_name


class KernelsHook(BuildHookInterface):
    def dependencies(self):
        return self.metadata.core.optional_dependencies["cross"] if links_with_zig() else []

    def initialize(self, version, build_data):
        target = target_platform()
        names = [file_name(one.name, is_windows=target.is_windows) for one in VARIANTS[target.architecture]]
        libraries = {str(fresh_library(name, REQUESTED)): f"boxdecode/compiled/{name}" for name in names}
        if version == "editable":  # A checkout finds them where they were built.
            return
        # The system's linker ties a library to this machine's C library.
        tag = target.wheel_tag if links_with_zig() else sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{tag}", force_include=libraries)
