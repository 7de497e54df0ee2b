"""What a first call loads."""

import subprocess
import sys

from tests.support.shared import ROOT

FIRST_DETECTION = """
import numpy, boxdecode as bd
saved = numpy.load("examples/coffee_yolov8n_int8.npz")
outputs = {name: saved[name] for name in saved if saved[name].ndim == 3}
scales = {name: (saved[f"{name}_quant"][0], int(saved[f"{name}_quant"][1])) for name in outputs}
decoder = bd.Decoder.from_outputs(outputs, (640, 640), quantization=scales)
assert len(decoder(outputs, image_size=(600, 400))) == 2
"""


def loaded_by(code, *modules):
    code += f"\nimport sys\nprint([name for name in {modules} if name in sys.modules])"
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).splitlines()[-1]


def test_help_loads_no_heavy_module():
    assert loaded_by("import boxdecode.cli; boxdecode.cli.main(['run', '--help'])", "numpy", "rich") == "[]"


def test_a_detection_needs_only_numpy():
    assert loaded_by(FIRST_DETECTION, "PIL", "click", "rich", "numba", "ml_dtypes", "numpy.ma") == "[]"
