"""The kernel cache, in the conditions that devices have. Each test starts real processes on a copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boxdecode

# The smallest kernel, which calls a helper in its own file and one in another.
PROBE = """
from boxdecode.tensors import tables
from boxdecode.jit import cache
from boxdecode.tensors.quantization import Quantization
import numpy
load, hits = cache.DiskCache.load_overload, []
cache.DiskCache.load_overload = lambda *arguments: hits.append(load(*arguments)) or hits[-1]
table = tables.score_table(numpy.dtype("int8"), Quantization(1, 0), True)
print(table[0], "cached" if all(hits) else "compiled")
"""


class Install:
    def __init__(self, root):
        self.root, self.package = root, root / "site" / "boxdecode"
        source = Path(boxdecode.__file__).parent
        shutil.copytree(source, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        self.cache, self.home = self.package / "kernels" / "__pycache__", root / "home"

    def start(self, code=PROBE):
        names = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
        environment = {name: value for name, value in os.environ.items() if name not in names}
        environment |= {"PYTHONPATH": str(self.package.parent), "HOME": str(self.home)}
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, code=PROBE):
        return self.start(code).communicate()[0].strip()


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_several_first_processes_then_damage_then_an_upgrade(install):
    assert {process.communicate()[0].split()[0] for process in [install.start() for _ in range(3)]} == {"0.5"}
    assert install.run() == "0.5 cached"

    (file,) = install.cache.glob("*.nbc")
    damaged = bytearray(file.read_bytes())
    damaged[2000] ^= 1
    file.write_bytes(damaged)
    assert [install.run(), install.run()] == ["0.5 compiled", "0.5 cached"]

    helper = install.package / "jit" / "vectors.py"
    upgraded = helper.read_text().replace("    return item.view(dtype)", "    return item.view(np.int32)")
    helper.write_text(upgraded)
    assert install.run() == "0.0 compiled"
    assert not file.exists()


def test_a_read_only_install_with_no_home(install):
    """Permissions do not bind root, so the process is told that nothing can be written."""
    read_only = "import os\nos.access = lambda *_: False\n" + PROBE
    install.home.touch()
    assert install.run(read_only) == "0.5 compiled"
    assert not list(install.root.rglob("*.nbc"))
    assert [install.run(), install.run(read_only)] == ["0.5 compiled", "0.5 cached"]


def test_the_users_cache_is_next_unless_anyone_can_write_to_it(install):
    install.cache.touch()
    assert [install.run(), install.run()] == ["0.5 compiled", "0.5 cached"]
    (install.home / ".cache" / "boxdecode").chmod(0o777)
    assert install.run() == "0.5 compiled"


def test_help_loads_no_heavy_module(install):
    code = """
import sys, boxdecode.cli
boxdecode.cli.main(["run", "--help"])
print({"numpy", "numba", "rich"} & set(sys.modules))
"""
    assert install.run(code).endswith("set()")
