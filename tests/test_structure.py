"""The rules that keep the source easy to find one's way in."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import boxdecode

ROOT = Path(boxdecode.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def room(path):
    return Path(path.parts[0]).stem


def test_no_two_files_or_classes_share_a_name():
    names = [path.name for path in TREES if path.name != "__init__.py"]
    names += [node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name, times in Counter(names).items() if times > 1] == []


def test_imports_point_one_way():
    needs = {room(path): set() for path in TREES}
    for path, tree in TREES.items():
        own = {name.split(".")[1] for name in imports(tree) if name.startswith("boxdecode.")}
        needs[room(path)] |= own - {room(path)}
    order = list(TopologicalSorter(needs).static_order())  # It refuses a cycle.
    assert order.index("abi") < order.index("kernels") and order.index("tasks") < order.index("planning")


def test_only_the_kernels_and_their_compiler_need_numba():
    outside = [
        ".".join(path.with_suffix("").parts) for path in TREES if room(path) not in ("kernels", "compiler")
    ]
    lines = [f"import boxdecode.{name}" for name in outside if "__" not in name]
    lines += ["import sys", "print([name for name in ('numba', 'llvmlite') if name in sys.modules])"]
    assert subprocess.check_output([sys.executable, "-c", "\n".join(lines)], text=True).strip() == "[]"


def test_mypy_knows_every_keyword(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    calls = ["from_onnx('m', confidence=0.5, task='oriented')", "from_onnx('m', confidense=0.5)"]
    calls += ["from_outputs([], (8, 8), max_detections='many')"]
    program = "\n".join(["import boxdecode as bd", *(f"bd.Decoder.{call}" for call in calls)])
    report = mypy.run(["--config-file=", "--cache-dir", str(tmp_path), "-c", program])[0]
    assert re.findall(r"<string>:(\d): error", report) == ["3", "4"], report
