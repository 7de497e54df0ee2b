"""The choices that settings have. Each also takes its lower-case string."""

from enum import StrEnum


class Profile(StrEnum):
    """A family of detectors: what its heads hold, and how they become boxes."""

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
    """What a model gives beside boxes, scores and classes."""

    DETECTION = "detection"
    POSE = "pose"
    SEGMENTATION = "segmentation"
    ORIENTED = "oriented"
    SEGMENTATION_POSE = "segmentation_pose"


class Mode(StrEnum):
    """Whose arithmetic and limits to follow."""

    DEVICE = "device"  # the specification's bounds and rounding
    GENERAL = "general"  # the answer that the model's publisher gets


class ScoreActivation(StrEnum):
    """What turns a score channel into a probability."""

    SIGMOID = "sigmoid"
    IDENTITY = "identity"
    SOFTMAX = "softmax"


class Resize(StrEnum):
    """How an image was fitted to the model's input."""

    LETTERBOX = "letterbox"  # aspect kept, centred
    TOP_LEFT = "top_left"  # aspect kept, padded right and below
    PAD = "pad"  # the same, but never enlarged
    STRETCH = "stretch"
    WARP = "warp"  # MediaPipe's letterbox: nothing is rounded, and samples lie on pixels' corners
