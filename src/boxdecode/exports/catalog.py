"""The named exports: the forms that each publisher returns, with its defaults for prediction."""

from dataclasses import replace
from functools import partial
from typing import Any

from boxdecode import checks
from boxdecode.enums import Profile
from boxdecode.exports.forms.anchored_heads import AnchoredHeads
from boxdecode.exports.forms.form import Export
from boxdecode.exports.forms.heads import Heads
from boxdecode.exports.forms.heat_maps import CENTRE_MAPS, PointMaps
from boxdecode.exports.forms.prior_heads import PriorHeads
from boxdecode.exports.forms.proposal_heads import AnchorDeltas, ProposalHeads, RegionRows
from boxdecode.exports.forms.queries import Queries
from boxdecode.exports.forms.rows import Rows
from boxdecode.exports.forms.tiered_heads import TieredHeads
from boxdecode.options import LOGITS, PROBABILITIES


def _anchor_free(iou: float, scores: str | None) -> list[Heads]:
    layouts = ("distances, classes, extras", "distances classes, extras", "classes distances, extras")
    return [Heads(tensors, iou=iou, scores=scores) for tensors in layouts]


_JOINED = Heads("distances classes extras", iou=0.7, scores=None, rare=True)
_FUSED = Rows("cx cy w h classes extras", iou=0.7, normalized=None)
_SELECTED = Rows("x1 y1 x2 y2 score class extras", iou=None, normalized=None)
_ORIENTED = replace(_SELECTED, tensors="cx cy w h score class angle")
_ANY_RUNTIME = [replace(form, rare=True) for form in (_FUSED, _SELECTED, _ORIENTED)]
_BEST_CLASS = partial(Rows, anchors_per_cell=[1, 3])  # Runtimes give these for any family.
_FUSED_V5 = Rows("cx cy w h objectness classes extras", iou=0.45, normalized=None, anchors_per_cell=[3])
_COUNTED = Rows("count, x1 y1 x2 y2, score, class", iou=None)
_TFLITE_OPERATOR = Rows("count, y1 x1 y2 x2, score, class", iou=None, normalized=True, resize="stretch")
_RTDETR_ROWS = Rows("cx cy w h score class", iou=None, normalized=True, resize="stretch")
_SIGMOID_QUERIES = Queries(iou=None, scores=LOGITS, resize="stretch", multi_label=True)
_ROCKCHIP_HEADS = (
    Heads("distances, classes, extras, sum", iou=0.45),
    Heads("distances classes, points", iou=0.4, scores=LOGITS),
)
_YOLOX: dict[str, Any] = {"iou": 0.45, "resize": "top_left", "class_agnostic": True}
_tiered = TieredHeads.of

# Where two exports offer the same reading, it takes the name of the first.
_EXPORTS = [
    Export(
        "split",
        [*_anchor_free(0.7, LOGITS), replace(_JOINED, scores=LOGITS)],
    ),
    Export(
        "ultralytics",
        [
            _FUSED,
            _SELECTED,
            _ORIENTED,
            replace(_FUSED, tensors="cx cy w h, classes, extras"),
            replace(_RTDETR_ROWS, rare=True),
        ],
    ),
    Export(
        "rknn",
        [
            *_ROCKCHIP_HEADS,
            Heads("offsets objectness classes", iou=0.45, class_agnostic=True, flat=False),
            AnchoredHeads(None, iou=0.45),
            *_ANY_RUNTIME,
        ],
    ),
    Export(
        "hailo",
        [
            Heads("distances, classes, extras", iou=0.7),
            AnchoredHeads(None, iou=0.45),
            Rows("y1 x1 y2 x2 score", iou=None, normalized=True, by_class=True),
            *_ANY_RUNTIME,
        ],
    ),
    Export("yolov5", [AnchoredHeads("yolov5", iou=0.45, scores=LOGITS), _FUSED_V5]),
    Export(
        "yolov7",
        [
            AnchoredHeads("yolov7", iou=0.45, scores=LOGITS),
            replace(_FUSED_V5, trains_lone_class=False),
            Rows("image x1 y1 x2 y2 class score", iou=None, varying=True),
            _COUNTED,
        ],
    ),
    Export("yolov6", [*_anchor_free(0.45, None), Rows("cx cy w h one classes", iou=0.45, normalized=None)]),
    Export(
        "yolox",
        [
            Heads("offsets objectness classes", scores=None, **_YOLOX),
            Heads("offsets, objectness, classes", scores=None, **_YOLOX),
            Heads("offsets, objectness classes, coefficients, keypoints", scores=None, **_YOLOX),
            Rows("cx cy w h objectness classes", **_YOLOX),
        ],
        pixels="bgr",
    ),
    Export(
        "darknet",
        [AnchoredHeads("darknet", iou=0.45, scores=LOGITS, resize="stretch", multi_label=True, by_name=True)],
    ),
    Export(
        "nanodet",
        [_tiered(Profile.NANODET_V1, "classes distances", multi_label=True, by_name=True)],
        pixels=((0.406, 0.456, 0.485), (0.225, 0.224, 0.229), "bgr"),
    ),
    Export(
        "picodet",
        [_tiered(Profile.PICODET_V1, "classes, distances", multi_label=True, by_name=True)],
        pixels=((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), "bgr"),
    ),
    Export(
        "yolonas",
        [
            Rows("x1 y1 x2 y2, classes", iou=0.7, multi_label=True),
            Rows("image x1 y1 x2 y2 score class", iou=None, varying=True),
            _COUNTED,
        ],
    ),
    Export(
        "deepstream",
        [
            _BEST_CLASS("x1 y1 x2 y2 score class", iou=0.45),
            _BEST_CLASS("cx cy w h score class", iou=0.45, rare=True),
            _BEST_CLASS("cx cy w h, score, class", iou=0.45),
            replace(_FUSED, rare=True),
        ],
    ),
    Export(
        "luxonis",
        [
            Heads("distances best classes", iou=0.5, flat=False),
            Heads("distances one classes", iou=0.5, flat=False),
            AnchoredHeads(None, iou=0.5),
            *_ANY_RUNTIME,
        ],
    ),
    Export("qualcomm", [_BEST_CLASS("x1 y1 x2 y2, score, class", iou=0.7), *_ANY_RUNTIME]),
    Export("tensorrt", [_COUNTED, *_ANY_RUNTIME]),
    Export(
        "imx500",
        [_COUNTED, _TFLITE_OPERATOR, *_ANY_RUNTIME],
        pixels=None,  # This and the next run SSDs as well as YOLOs.
    ),
    Export(
        "openvino",
        [Rows("image class score x1 y1 x2 y2", iou=None, normalized=True, resize="stretch"), *_ANY_RUNTIME],
        pixels=None,
    ),
    Export("coreml", [Rows("classes, cx cy w h", iou=None, normalized=True, varying=True), *_ANY_RUNTIME]),
    Export(
        "ssd",
        [
            PriorHeads(iou=0.5, scores=LOGITS, resize="stretch"),
            _TFLITE_OPERATOR,
        ],
        pixels=None,  # The publishers of SSDs do not agree.
    ),
    Export(
        "efficientdet",
        [_tiered(Profile.EFFICIENTDET_V1, "offsets, classes", class_agnostic=True), _TFLITE_OPERATOR],
        pixels=(127 / 255, 128 / 255),
    ),
    Export(
        "scrfd",
        [
            _tiered(Profile.SCRFD_V1, "classes, distances, keypoints"),
            _tiered(Profile.SCRFD_V1, "classes, distances", by_name=True),
        ],
        pixels=(0.5, 128 / 255),
        fill=0,
    ),
    Export("yunet", [_tiered(Profile.YUNET_V1, "classes, objectness, offsets, keypoints")], "bgr", fill=0),
    Export(
        "retinaface",
        [_tiered(Profile.RETINAFACE_V1, "offsets, classes, keypoints")],
        pixels=((104 / 255, 117 / 255, 123 / 255), 1 / 255, "bgr"),
    ),
    Export(
        "blazeface",
        [_tiered(Profile.BLAZEFACE_V1, "offsets keypoints, classes", scores=LOGITS)],
        pixels="signed",
        fill=0,
    ),
    Export(
        "detr",
        [
            Queries(has_background=True, iou=None, scores=LOGITS, resize="stretch"),
            replace(_SIGMOID_QUERIES, rare=True),
        ],
        pixels="imagenet",
    ),
    Export(
        "rtdetr",
        [
            _RTDETR_ROWS,
            _SIGMOID_QUERIES,
            Queries(is_joined=True, iou=None, scores=PROBABILITIES, resize="stretch"),
            Rows("class, x1 y1 x2 y2, score", iou=None, sized=True, resize="stretch"),
        ],
    ),
    Export("rcnn", [ProposalHeads(iou=0.7, scores=LOGITS)], pixels=None),
    Export("rpn", [AnchorDeltas(iou=0.7, scores=LOGITS, resize="top_left", by_name=True)], "imagenet"),
    Export("roi_heads", [RegionRows(iou=0.5, resize="top_left", multi_label=True, by_name=True)], "imagenet"),
    Export("centernet", CENTRE_MAPS, pixels="raw", fill=0),
    Export("superpoint", [PointMaps(iou=None, resize="stretch")]),
]
EXPORTS = {export.name: export for export in _EXPORTS}

# A file with Ultralytics' metadata may have been cut anywhere, also by Rockchip's fork of its exporter.
_CUT = [*_anchor_free(0.7, None), _JOINED, *(replace(form, iou=0.7) for form in _ROCKCHIP_HEADS)]
ULTRALYTICS_FILE = ("ultralytics", Export("split", [replace(form, rare=True) for form in _CUT]))


def exports_meant(export: Any) -> list[Export]:
    """All of them, if none is named. A model's metadata may leave a tuple of several."""
    if export is None:
        return _EXPORTS
    if isinstance(export, tuple):
        return [one for entry in export for one in exports_meant(entry)]
    return [export if isinstance(export, Export) else EXPORTS[checks.choice("export", export, EXPORTS)]]


def published_fill(name: str, export: Any) -> int:
    """The level of its padding. `export` is the decoder's option, which may be a user's own."""
    return next((one.fill for one in [*exports_meant(export), *_EXPORTS] if one.name == name), Export.fill)
