"""One trained frame of each of these exports."""

import re

from tests.stages import plain

FRAMES = {
    "rpn": ("maskrcnn-tuned__scene-c", r"(objectness|deltas)\d"),
    "roi_heads": ("maskrcnn-tuned__scene-c", "class_logits|box_deltas|ref_proposals"),
    "centernet": ("centernet-mbv3__coffee", r"out\d"),
    "superpoint": ("superpoint__coffee", r"out\d"),
}


def outputs_of(export):
    frame, size = plain.saved(FRAMES[export][0])
    return {name: array for name, array in frame.items() if re.fullmatch(FRAMES[export][1], name)}, size
