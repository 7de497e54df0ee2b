"""Frames of the families whose priors follow from the model's size, with their publishers' answers."""

import re

import numpy as np

import boxdecode as bd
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
        if "1mb" in name:
            self.options["anchors"] = saved["min_sizes"].tolist()
        # SCRFD and MediaPipe round their resizes in ways of their own.
        self.call = {"image_size": self.image_size}
        if self.export in ("scrfd", "blazeface"):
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
        return len(found) == len(matches) and matches.any(axis=0).all() and matches.any(axis=1).all()
