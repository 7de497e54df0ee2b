"""COCO's categories."""

from collections.abc import Mapping, Sequence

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
