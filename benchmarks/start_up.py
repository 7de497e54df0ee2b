"""What the first detection costs in a new process, and what the install weighs, beside edgefirst-decoder.

Both are installed afresh in one empty environment, as a user would have them.
"""

import json
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tests.support.shared import ROOT

_RUNS = 15
_EXAMPLE = ROOT / "examples/coffee_yolov8n_int8.npz"
_PROBE = """
import json, re, sys, time, types
import numpy as np

def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

saved = dict(np.load(sys.argv[1]))
heads = {{name: array for name, array in saved.items() if array.ndim == 3}}
scales = {{name: (float(saved[name + "_quant"][0]), int(saved[name + "_quant"][1])) for name in heads}}
memory, start = kilobytes("VmRSS"), time.perf_counter()
{}
seconds = time.perf_counter() - start
assert count == 2
print(json.dumps([1000 * seconds, *((kilobytes(name) - memory) / 1024 for name in ("VmRSS", "VmHWM"))]))
"""
_OURS = """
import boxdecode as bd
count = len(bd.Decoder.from_outputs(heads, (640, 640), quantization=scales{})(heads, image_size=(600, 400)))
"""
_FIRST_DETECTIONS = {
    "boxdecode": _OURS.format(""),
    "boxdecode, told the export": _OURS.format(", export='split'"),
    "edgefirst": """
from benchmarks.edgefirst_peer import split
scale = lambda name: types.SimpleNamespace(scale=scales[name][0], zero_point=scales[name][1])
roles = [[(heads[name], scale(name)) for name in heads if role in name] for role in ("box", "cls")]
count = len(split(roles, None, (640, 640), 0.25, 300)()[0])
""",
}


def _seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - start


def _megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin/python")
        _seconds(sys.executable, "-m", "venv", folder)
        peers = [f"{name}=={version(name)}" for name in ("edgefirst-decoder", "numpy")]
        _seconds(python, "-m", "pip", "install", ROOT, *peers)
        for name in ("boxdecode", "edgefirst"):
            yield f"{name}, installed", f"{_megabytes(next(Path(folder).glob(f'lib/*/*/{name}'))):.1f} MB"

        figures = {name: [] for name in _FIRST_DETECTIONS}
        for _ in range(_RUNS):
            for name, code in _FIRST_DETECTIONS.items():
                output = subprocess.check_output([python, "-c", _PROBE.format(code), _EXAMPLE], cwd=ROOT)
                figures[name].append(json.loads(output))
        for name, runs in figures.items():
            milliseconds, kept, peak = np.median(runs, axis=0)
            yield (
                f"{name}, first detection",
                f"{milliseconds:.0f} ms, {kept:.1f} MB more ({peak:.1f} at most)",
            )

        for arguments in (["--help"], ["decode", _EXAMPLE]):
            times = [_seconds(python.with_name("boxdecode"), *arguments) for _ in range(_RUNS)]
            yield f"boxdecode {arguments[0]}", f"{np.median(times):.2f} s"


def report():
    for name, figure in start_up():
        print(f"{name}: {figure}", flush=True)
    return []
