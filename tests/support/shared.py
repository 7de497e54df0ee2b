"""Tensors of trained models. Most may not be copied into the project, so they live beside it."""

import os
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"the real models are not at {SHARED}"
        )
    return SHARED / name


def capture(name):
    with np.load(shared_path(f"heads/{name}.npz")) as archive:
        return dict(archive)


def heads_of(frame):
    """A capture's raw outputs, by name."""
    return {
        key: value
        for key, value in frame.items()
        if key[:-1] in ("box", "cls", "aux", "head", "prob", "prot")
    }
