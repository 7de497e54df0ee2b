"""Publishers' conventions that options go by: box formats, anchors and pixels."""

from numbers import Real
from typing import Any

from boxdecode import checks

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
PUBLISHED_ANCHORS |= {"yolov3": PUBLISHED_ANCHORS["yolov5"], "yolov4": PUBLISHED_ANCHORS["yolov7"]}
PUBLISHED_SCALES_XY = {"yolov3": (1.0,), "yolov4": (1.2, 1.1, 1.05)}  # Darknet's, finest level first
PUBLISHED_SIDES = {"retinaface": ((16, 32), (64, 128), (256, 512))}  # of square priors
ANCHORS_BY_NAME = PUBLISHED_ANCHORS | PUBLISHED_SIDES
_MOST_LEVELS = 8


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def checked_anchors(field: str, value: Any) -> Any:
    """An array of pairs; or for square priors, tuples of their sides. Darknet's names say more, and stay."""
    if isinstance(value, str):
        name = checks.choice(field, value, ANCHORS_BY_NAME)
        if name in PUBLISHED_SCALES_XY:
            return name
        value = ANCHORS_BY_NAME[name]
    what = "(width, height) pairs by level, or for RetinaFace the sides by level"
    levels = [checks.items(field, level, what) for level in checks.items(field, value, what)]
    if 0 < len(levels) <= _MOST_LEVELS and all(level and _is_number(level[0]) for level in levels):
        return tuple(tuple(checks.number(field, side, 1, 2**16) for side in level) for level in levels)
    return checks.numbers(field, levels, (None, None, 2), what)


def checked_scale_xy(field: str, value: Any) -> tuple[float, ...]:
    """One number, or one for each level."""
    scales = [value] if _is_number(value) else checks.items(field, value, "a number, or one for each level")
    return tuple(checks.number(field, scale, 1, 4) for scale in scales or [value])


PIXELS = ("unit", "raw", "bgr", "signed", "imagenet")


def checked_pixels(pixels: Any) -> Any:
    """A name; or a mean and a deviation, and maybe the order of the colours."""
    if isinstance(pixels, str):
        return checks.choice("pixels", pixels, PIXELS)
    what = f'one of {", ".join(PIXELS)}; or a mean, a deviation, and maybe "rgb" or "bgr"'
    parts = checks.items("pixels", pixels, what)
    if len(parts) not in (2, 3):
        raise checks.refusal("pixels", pixels, f"give {what}")
    statistics = [
        checks.number("pixels", part)
        if _is_number(part)
        else tuple(checks.number("pixels", one) for one in checks.items("pixels", part, what))
        for part in parts[:2]
    ]
    return *statistics, *(checks.choice("pixels", order, ("rgb", "bgr")) for order in parts[2:])
