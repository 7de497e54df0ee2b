"""What to decode. These are plain records: `check_inference` judges them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from boxdecode.checks import Size
from boxdecode.tensors.quantization import Quantization
from boxdecode.transform import Resize, Transform


class Profile(StrEnum):
    YOLO_DFL_V1 = "yolo_dfl_v1"
    YOLO26_V1 = "yolo26_v1"
    YOLOV5_V1 = "yolov5_v1"
    YOLOV6_V1 = "yolov6_v1"
    YOLOV7_V1 = "yolov7_v1"
    YOLOX_V1 = "yolox_v1"
    DECODED_V1 = "decoded_v1"
    SELECTED_V1 = "selected_v1"
    SSD_V1 = "ssd_v1"
    DETR_V1 = "detr_v1"
    RCNN_PROPOSALS_V1 = "rcnn_proposals_v1"


class Task(StrEnum):
    DETECTION = "detection"
    POSE = "pose"
    SEGMENTATION = "segmentation"


class Mode(StrEnum):
    DEVICE = "device"  # the specification's bounds and rounding
    GENERAL = "general"  # the answer that the model's publisher gets


class ScoreActivation(StrEnum):
    SIGMOID = "sigmoid"
    IDENTITY = "identity"
    SOFTMAX = "softmax"


@dataclass(frozen=True)
class Head:
    """The input ports of one level. A combined head names one port more than once."""

    boxes_input: int
    scores_input: int
    extra_input: int | None = None
    auxiliary_input: int | None = None


@dataclass(frozen=True, kw_only=True)
class Params:
    """Sizes are (width, height). A setting left at None or "auto" takes the profile's own."""

    profile: Profile | str
    model_input_size: Size
    num_classes: int
    heads: Sequence[Head]
    task: Task | str = Task.DETECTION
    mode: Mode | str = Mode.DEVICE
    quantization: Mapping[int, Quantization | tuple[float, int]] = field(default_factory=dict)

    original_image_size: Size | None = None
    resize: Resize | str | None = None
    transform: Transform | None = None

    max_detections: int = 300
    score_activation: ScoreActivation | str | None = None
    detection_threshold: float = 0.25
    nms_iou_threshold: float | Literal["auto"] | None = "auto"
    class_agnostic: bool = False
    multi_label: bool = False
    classes: Sequence[int] | None = None

    keypoints: int = 17
    mask_basis_input: int | None = None

    # Each of these belongs to some profiles, and the others refuse it.
    rcnn_per_level_topk: int = 0
    anchors: Any = None
    ssd_recipe: str | None = None
    priors: Any = None
    box_format: str | None = None
    normalized: bool = False
    bins: int | None = None
    cell_offset: float | None = None
    keypoints_in_pixels: bool = False
    has_best_score: bool = False
