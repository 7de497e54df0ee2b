"""Frames of the families whose priors follow from the model's size, with their publishers' answers."""

import json
import re
from types import SimpleNamespace

import numpy as np

import boxdecode as bd
from tests.support.reference import ANCHORS
from tests.support.shared import shared_path

TRAINED = [
    *(
        f"{model}__{photo}"
        for model in (
            "scrfd-500m",
            "yunet-s",
            "retinaface-mnet025",
            "retinaface-1mb",
            "blazeface-short",
            "blazeface-full",
        )
        for photo in ("astronaut", "mosaic")
    ),
    "nanodet-plus-m__astronaut",
    "nanodet-plus-m__coffee",
    "picodet-layout__page-a",
    "picodet-layout__page-b",
]
SEEDED = "efficientdet-lite0__SEEDED"
# The references' settings, where their files do not have them
_UNSAVED = {"nanodet": (0.05, None, 100), "picodet": (0.5, 0.05, 300), "efficientdet": (None, None, 25)}


class Published:
    """One frame: its outputs in float32, and what its user would state."""

    def __init__(self, name):
        with np.load(shared_path(f"families/{name}.npz")) as archive:
            self.saved = saved = dict(archive)
        self.export, self.size = name.split("-")[0], tuple(saved["model_size"].tolist())
        self.image_size = tuple(saved["original_size"].tolist())
        keys = [key for key in saved if re.fullmatch(r"(out|box|prob)\d+|output", key)]
        self.outputs = [saved[key].astype(np.float32) for key in keys]
        usual, low, capacity = _UNSAVED.get(self.export, (None, None, 300))
        self.thresholds = {
            "ref": saved.get("ref_confidence", usual),
            "ref_low": saved.get("ref_low_confidence", low),
        }
        self.options = {
            "export": self.export,
            "confidence": float(self.thresholds["ref"]),
            "max_detections": capacity,
        }
        if self.export == "retinaface":
            self.options["anchors"] = saved["min_sizes"].tolist()
        self.call = {"image_size": self.image_size}
        if self.export == "scrfd":  # It maps both axes back by the heights' ratio.
            self.call = {"transform": bd.Transform(self.image_size, saved["scale"], saved["offset"])}

    def decoder(self, outputs=None, **changes):
        return bd.Decoder.from_outputs(outputs or self.outputs, self.size, **self.options | changes)

    def decode(self, outputs=None, **changes):
        return self.decoder(outputs, **changes)(outputs or self.outputs, **self.call)

    def matches(self, found, key="ref", pixels=0.02, score=2e-5):
        """For each of the publisher's rows and each of ours, whether they are the same."""
        saved, scores = self.saved, self.saved[f"{key}_scores"]
        boxes = saved[f"{key}_boxes_xyxy"].clip(0, self.image_size * 2)
        is_same = np.abs(boxes[:, None] - found.xyxy).max(axis=2) < pixels
        is_same &= np.abs(scores[:, None] - found.confidence) < score
        is_same &= saved.get(f"{key}_classes", 0 * scores)[:, None] == found.class_id
        if f"{key}_keypoints" in saved:
            points = saved[f"{key}_keypoints"].clip(0, self.image_size)
            is_same &= np.abs(points[:, None] - found.keypoints[..., :2]).max(axis=(2, 3)) < pixels
        return is_same

    def is_the_answer(self, found, key="ref", **tolerances):
        matches = self.matches(found, key, **tolerances)
        return len(found.xyxy) == len(matches) and matches.any(axis=0).all() and matches.any(axis=1).all()


def from_json(text):
    """The columns that the command prints."""
    rows = json.loads(text)["detections"]
    return SimpleNamespace(**{name: np.array([row[name] for row in rows]) for name in rows[0]})


def darknet_heads(rng, size, classes=80, objects=12):
    """YOLOv3's three heads, channels last. Each object is seen by the anchors of its cell that nearly fit."""
    heads, anchors = [], np.array(ANCHORS["yolov5_v1"])
    centres, sizes = (
        rng.uniform(0.15, 0.85, (objects, 2)) * size,
        min(size) * rng.uniform(0.1, 0.55, (objects, 1)),
    )
    sizes, labels = sizes * rng.uniform(0.8, 1.2, (objects, 2)), rng.integers(classes, size=objects)
    for stride, own in zip((8, 16, 32), anchors, strict=True):
        head = rng.normal(0, 0.3, (size[1] // stride, size[0] // stride, 3, 5 + classes))
        head[..., 4:] -= (8, *[4] * classes)
        for centre, sides, label in zip(centres, sizes, labels, strict=True):
            (x, y), fraction = (centre // stride).astype(int), (centre / stride % 1).clip(0.02, 0.98)
            for anchor in np.flatnonzero(np.abs(np.log(sides / own)).max(axis=1) < 0.9):
                head[y, x, anchor, :4] /= 30
                head[y, x, anchor, :4] += *np.log(fraction / (1 - fraction)), *np.log(sides / own[anchor])
                head[y, x, anchor, [4, 5 + label]] = rng.uniform(1, 5, 2)
        heads.append(np.float32(head).reshape(1, *head.shape[:2], -1))
    return heads
