"""Rearrange split heads into the forms that exporters emit."""

import numpy as np


def sigmoid(values):
    return 1 / (1 + np.exp(-values.astype(np.float32)))


def nchw(array):
    return np.ascontiguousarray(np.moveaxis(array, 2, 0))[None]


def with_probabilities(heads):
    return {name: sigmoid(values) if name.startswith("cls") else values for name, values in heads.items()}


def fused_tensor(heads, normalized=False, side=640):
    """Ultralytics' (1, channels, anchors), from the DFL heads of a square model."""
    levels, unit = [], side if normalized else 1
    for level in range(3):
        box, scores = heads[f"box{level}"].astype(np.float32), sigmoid(heads[f"cls{level}"])
        weights = np.exp(box.reshape(-1, 4, 16))
        sides, scale = weights @ np.arange(16) / weights.sum(axis=2), side / len(box) / unit
        cells = np.indices(box.shape[:2])[::-1].reshape(2, -1).T
        centres, sizes = cells + 0.5 + (sides[:, 2:] - sides[:, :2]) / 2, sides[:, :2] + sides[:, 2:]
        columns = [centres * scale, sizes * scale, scores.reshape(len(cells), -1)]
        if "proto" in heads:
            columns.append(heads[f"aux{level}"].reshape(len(cells), -1))
        elif "aux0" in heads:
            points = heads[f"aux{level}"].reshape(len(cells), -1, 3).astype(np.float32)
            points = np.dstack([(cells[:, None] + 2 * points[..., :2]) * scale, sigmoid(points[..., 2])])
            columns.append(points.reshape(len(cells), -1))
        levels.append(np.hstack(columns))
    return np.ascontiguousarray(np.concatenate(levels).T, np.float32)[None]
