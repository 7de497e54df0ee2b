"""Tensors of trained models. Most may not be copied into the project, so they live beside it."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
_RAW_OUTPUT = re.compile(r"(box|cls|aux|head|prob)\d|proto")


def shared_path(name):
    if not SHARED.is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the real models are not at {SHARED}")
    return SHARED / name


def capture(name):
    with np.load(shared_path(f"heads/{name}.npz")) as archive:
        return dict(archive)


def heads_of(frame):
    """A capture's raw outputs, by name."""
    return {name: array for name, array in frame.items() if _RAW_OUTPUT.fullmatch(name)}
