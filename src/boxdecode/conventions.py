"""Publishers' conventions that options go by: box formats, and YOLO's anchors."""

from typing import Any

from boxdecode import checks
from boxdecode.checks import Array

CENTRE_AND_SIZE, CORNERS = ("cx", "cy", "w", "h"), ("x1", "y1", "x2", "y2")
CORNER_AND_SIZE = ("x1", "y1", "w", "h")
BOX_WORDS = {*CENTRE_AND_SIZE, *CORNERS}
SKIPPED, BOX_LOGITS = "_", "logits"
_NAMED = {
    "cxcywh": "cx cy w h",
    "cycxhw": "cy cx h w",
    "xyxy": "x1 y1 x2 y2",
    "yxyx": "y1 x1 y2 x2",
    "xywh": "x1 y1 w h",
}


def box_columns(box_format: str) -> list[str]:
    return _NAMED.get(box_format, box_format).split()


def box_terms(box_format: str) -> tuple[str, ...] | None:
    """Which of the three kinds of box its columns make, if any."""
    words = sorted(word for word in box_columns(box_format) if word != SKIPPED)
    return next((kind for kind in (CENTRE_AND_SIZE, CORNERS, CORNER_AND_SIZE) if sorted(kind) == words), None)


def checked_box_format(field: str, value: Any) -> str:
    """By its name, if it has one."""
    if not isinstance(value, str) or not (value == BOX_LOGITS or box_terms(value)):
        rule = f'give one of {", ".join(_NAMED)}, {BOX_LOGITS}; or columns, such as "x1 x2 y1 y2"'
        raise checks.refusal(field, value, rule)
    spelt = " ".join(box_columns(value))
    return next((name for name, columns in _NAMED.items() if columns == spelt), spelt)


PUBLISHED_ANCHORS = {
    "yolov5": (
        ((10, 13), (16, 30), (33, 23)),
        ((30, 61), (62, 45), (59, 119)),
        ((116, 90), (156, 198), (373, 326)),
    ),
    "yolov7": (
        ((12, 16), (19, 36), (40, 28)),
        ((36, 75), (76, 55), (72, 146)),
        ((142, 110), (192, 243), (459, 401)),
    ),
}


def checked_anchors(field: str, value: Any) -> Array:
    if isinstance(value, str):
        value = PUBLISHED_ANCHORS[checks.choice(field, value, PUBLISHED_ANCHORS)]
    return checks.numbers(field, value, (None, None, 2), "(width, height) pairs by level")


PIXELS = ("unit", "raw", "bgr", "signed", "imagenet")
