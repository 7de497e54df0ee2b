"""COCO's categories, and its run-length encoding of masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.results.mask_crops import MaskCrop

_NAMES = """person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign
parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie
suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard
tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot
hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard
cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier
toothbrush"""
NAMES = tuple(_NAMES.replace("\n", ",").split(","))
CATEGORY_IDS = tuple(n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
# By class count: COCO's id for each class of a model that numbers them otherwise. 0 is a background.
_OTHER_NUMBERINGS: dict[int | None, Sequence[int]] = {81: (0, *CATEGORY_IDS), 90: range(1, 91)}


def category_ids(
    names: Mapping[int, str] | None, num_classes: int | None, keypoints: int
) -> Mapping[int, int] | None:
    """COCO's own ids, for a model with COCO's classes: all 80, or its person with 17 keypoints."""
    if num_classes == len(NAMES) or (num_classes, keypoints) == (1, 17):
        is_coco = names is None or names == dict(enumerate(NAMES[:num_classes]))
        return dict(enumerate(CATEGORY_IDS)) if is_coco else None
    ids = dict(enumerate(_OTHER_NUMBERINGS.get(num_classes, ())))
    named = tuple((names or {}).get(label) for label, category in ids.items() if category in CATEGORY_IDS)
    return ids if named == NAMES else None


def _as_text(counts: Array) -> str:
    """Each count, less the one two before it, in signed groups of five bits."""
    numbers = counts.copy()
    numbers[3:] -= counts[1:-2]
    groups = numbers[:, None] >> np.arange(0, int(counts.max()).bit_length() + 1, 5)
    has_more = (groups < -16) | (groups > 15)
    is_written = np.ones_like(has_more)
    is_written[:, 1:] = has_more[:, :-1]
    characters: Array = 48 + 32 * has_more[is_written] + (groups[is_written] & 31)
    return characters.astype(np.uint8).tobytes().decode()


def _edges(crop: MaskCrop, height: int) -> Array:
    """Where a pixel differs from the one above, counted down the image's columns."""
    pixels, width = crop.pixels.ravel(), crop.pixels.shape[1]
    first_row, last_row = np.flatnonzero(pixels[:width]), np.flatnonzero(pixels[-width:])
    inside = np.flatnonzero(pixels[width:] != pixels[:-width]) + width
    rows, columns = np.divmod(np.concatenate([first_row, inside, last_row + pixels.size]), width)
    edges: Array = np.sort((columns + crop.x) * height + rows + crop.y)
    # A run that leaves the foot of one column and enters the next has two edges in one place.
    doubled = np.flatnonzero(edges[1:] == edges[:-1])
    return np.delete(edges, [doubled, doubled + 1]) if doubled.size else edges


def run_lengths(crop: MaskCrop, image_size: Size) -> dict[str, Any]:
    """The whole image's runs, down each column, from the crop alone."""
    width, height = image_size
    edges = _edges(crop, height)
    ends = np.concatenate([[0], edges[edges < width * height], [width * height]])
    return {"size": [height, width], "counts": _as_text(ends[1:] - ends[:-1])}
