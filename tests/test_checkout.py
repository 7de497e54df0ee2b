"""In a checkout, an edit rebuilds what it must, and stale code never runs."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from boxdecode import checkout, suppression
from boxdecode.compiler import build
from boxdecode.kernel_table import KERNELS
from tests.support.shared import ROOT
from tests.test_structure import TREES, imports


def test_the_digest_sees_every_import():
    for path, tree in TREES.items():
        own = {name for name in imports(tree) if name.startswith("boxdecode.")}
        files = {name for full in own for name in (full, full.rpartition(".")[0]) if checkout._text(name)}
        assert files <= checkout._imports(".".join(["boxdecode", *path.with_suffix("").parts])), path


def test_an_edit_rebuilds_only_the_kernels_that_it_reaches(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    parts = tmp_path / "build/kernels/parts"
    parts.mkdir(parents=True)
    for name, kernel in KERNELS.items():
        for constants in kernel.variants:
            for path in build._PARTS.glob(f"{build._stem(name, constants)}*"):
                shutil.copy(path, parts)
    before = set(parts.iterdir())
    edited = tmp_path / "src/boxdecode/kernels/box_list.py"
    edited.write_text(edited.read_text().replace("keys[kept] = index\n", "keys[kept] = index + 7\n"))

    command = [sys.executable, "-c", "import boxdecode as bd; print(bd.nms([[0, 0, 1, 1]], [1]))"]
    assert subprocess.check_output(command, cwd=tmp_path / "src", text=True) == "[7]\n"
    rebuilt = {path.name.split("-")[0].removeprefix("boxdecode_") for path in set(parts.iterdir()) - before}
    assert rebuilt == {name for name, kernel in KERNELS.items() if kernel.module == "box_list"}


@pytest.mark.skipif(not os.environ.get("BOXDECODE_BOUNDSCHECK"), reason="only a checked build survives this")
def test_a_checked_build_stops_at_the_end_of_a_span():
    scratch = suppression._Scratch()
    scratch._state.spare.size = 1
    boxes, scores = np.float32([[0, 0, 1, 1]] * 2), np.ones(2, np.float32)
    with pytest.raises(RuntimeError, match="boxdecode_begin went out of bounds"):
        scratch.begin(scratch.address, id(boxes), id(scores), id(None))
