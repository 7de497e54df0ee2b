"""The choices that settings have. Each also takes its lower-case string."""

from enum import StrEnum


class Profile(StrEnum):
    """A family of detectors: what its heads hold, and how they become boxes; see docs/lifecycle.md#profiles.

    Example:
        assert bd.Profile.YOLO_DFL_V1 == "yolo_dfl_v1"
    """

    YOLO_DFL_V1 = "yolo_dfl_v1"
    YOLO26_V1 = "yolo26_v1"
    YOLOV5_V1 = "yolov5_v1"
    YOLOV6_V1 = "yolov6_v1"
    YOLOV7_V1 = "yolov7_v1"
    YOLOX_V1 = "yolox_v1"
    DARKNET_V1 = "darknet_v1"
    NANODET_V1 = "nanodet_v1"
    PICODET_V1 = "picodet_v1"
    DECODED_V1 = "decoded_v1"
    SELECTED_V1 = "selected_v1"
    SSD_V1 = "ssd_v1"
    EFFICIENTDET_V1 = "efficientdet_v1"
    SCRFD_V1 = "scrfd_v1"
    YUNET_V1 = "yunet_v1"
    RETINAFACE_V1 = "retinaface_v1"
    BLAZEFACE_V1 = "blazeface_v1"
    DETR_V1 = "detr_v1"
    RCNN_PROPOSALS_V1 = "rcnn_proposals_v1"
    RPN_V1 = "rpn_v1"
    ROI_HEADS_V1 = "roi_heads_v1"
    CENTERNET_V1 = "centernet_v1"
    SUPERPOINT_V1 = "superpoint_v1"


class Task(StrEnum):
    """What a model gives beside boxes, scores and classes.

    Example:
        has_masks = decoder.plan.params.task == bd.Task.SEGMENTATION
    """

    DETECTION = "detection"
    POSE = "pose"
    SEGMENTATION = "segmentation"
    ORIENTED = "oriented"
    SEGMENTATION_POSE = "segmentation_pose"


class Mode(StrEnum):
    """Whose arithmetic and limits to follow; see docs/numerics.md#two-modes.

    "device" has the specification's bounds and rounding. "general" gives the answer of the model's publisher.

    Example:
        assert decoder.plan.params.mode == bd.Mode.GENERAL
    """

    DEVICE = "device"
    GENERAL = "general"


class ScoreActivation(StrEnum):
    """What turns a score channel into a probability.

    Example:
        takes_logits = plan.params.score_activation != bd.ScoreActivation.IDENTITY
    """

    SIGMOID = "sigmoid"
    IDENTITY = "identity"
    SOFTMAX = "softmax"


class Resize(StrEnum):
    """How an image is fitted to the model's input.

    "letterbox" keeps its aspect, and centres it. "top_left" pads it right and below instead. "pad" does so
    too, but never enlarges it. "stretch" fills the input. "warp" is MediaPipe's letterbox, which rounds
    nothing and samples at pixels' corners.

    Example:
        canvas, transform = bd.letterbox(frame, (640, 640), bd.Resize.TOP_LEFT)
    """

    LETTERBOX = "letterbox"
    TOP_LEFT = "top_left"
    PAD = "pad"
    STRETCH = "stretch"
    WARP = "warp"
