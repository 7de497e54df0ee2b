"""Writes tests/data/darknet_opencv4.npz: seeded heads, and what OpenCV's region layer and NMS make of them.

OpenCV 5 reads no Darknet models, so run this with OpenCV 4: python -m tests.support.darknet_answers
"""

import cv2
import numpy as np

from tests.support.designs import darknet_heads
from tests.support.reference import ANCHORS
from tests.support.shared import ROOT

SIZE, CLASSES, THRESHOLD = (160, 128), 3, 0.25
MODELS = {"yolov3": (ANCHORS["yolov5_v1"], (1, 1, 1)), "yolov4": (ANCHORS["yolov7_v1"], (1.2, 1.1, 1.05))}


def region_rows(head, anchors, scale):
    """The network only picks the head out of an input of the model's size."""
    stride = SIZE[0] // head.shape[2]
    listed = ",".join(map(str, np.ravel(anchors)))
    cfg = f"[net]\nwidth={SIZE[0]}\nheight={SIZE[1]}\nchannels={head.shape[3]}\n"
    cfg += f"[maxpool]\nsize=1\nstride={stride}\n"
    cfg += f"[yolo]\nmask=0,1,2\nanchors={listed}\nclasses={CLASSES}\nnum=3\nscale_x_y={scale}\n"
    network = cv2.dnn.readNetFromDarknet(np.frombuffer(cfg.encode(), np.uint8))
    network.setInput(np.moveaxis(head.repeat(stride, axis=1).repeat(stride, axis=2), 3, 1).copy())
    return network.forward()


if __name__ == "__main__":
    heads = [np.float16(head) for head in darknet_heads(np.random.default_rng(0), SIZE, CLASSES)]
    saved = {f"head{level}": head for level, head in enumerate(heads)}
    for name, settings in MODELS.items():
        rows = np.concatenate(list(map(region_rows, map(np.float32, heads), *settings, strict=True)))
        anchors, labels = np.nonzero(rows[:, 5:] >= THRESHOLD)
        scores, sizes = rows[anchors, 5 + labels], rows[anchors, 2:4] * SIZE
        corners = rows[anchors, :2] * SIZE - sizes / 2
        # It parts the classes by shifting their boxes, which needs coordinates above zero.
        kept = cv2.dnn.NMSBoxesBatched(np.hstack([corners + 1000, sizes]), scores, labels, THRESHOLD, 0.45)
        saved[name] = np.column_stack([corners, corners + sizes, scores, labels])[kept]
    np.savez_compressed(ROOT / "tests/data/darknet_opencv4.npz", **saved)
