"""Code for a CPU with no extensions gives the same results. On x86 it has its own way to widen FP16."""

import os
import subprocess
import sys

from tests.support.shared import ROOT

TESTS = [
    "tests/test_against_reference.py::test_one_dtype_in_every_layout[segmentation-float16]",
    "tests/kernels/test_scan.py::test_every_element_at_many_thresholds[float16-dense-32-identity]",
]


def test_the_kernels_agree_with_the_reference_there():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", *TESTS]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert f"{len(TESTS)} passed" in result.stdout, result.stdout + result.stderr
