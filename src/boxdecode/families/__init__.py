"""One file for each family of detectors: what it admits, and the tables that it prepares."""

from boxdecode.enums import Profile
from boxdecode.families import (
    centernet,
    decoded,
    detr,
    distances,
    efficientdet,
    faces,
    nanodet,
    rcnn,
    ssd,
    superpoint,
    yolov5,
    yolox,
)
from boxdecode.families.recipe import Family

FAMILIES: dict[str, Family] = {
    Profile.YOLO_DFL_V1: distances.YOLO_DFL,
    Profile.YOLO26_V1: distances.YOLO26,
    Profile.YOLOV5_V1: yolov5.YOLOV5,
    Profile.YOLOV6_V1: distances.YOLOV6,
    Profile.YOLOV7_V1: yolov5.YOLOV7,
    Profile.YOLOX_V1: yolox.YOLOX,
    Profile.DARKNET_V1: yolov5.DARKNET,
    Profile.NANODET_V1: nanodet.NANODET,
    Profile.PICODET_V1: nanodet.PICODET,
    Profile.DECODED_V1: decoded.DECODED,
    Profile.SELECTED_V1: decoded.SELECTED,
    Profile.SSD_V1: ssd.SSD,
    Profile.EFFICIENTDET_V1: efficientdet.EFFICIENTDET,
    Profile.SCRFD_V1: faces.SCRFD,
    Profile.YUNET_V1: faces.YUNET,
    Profile.RETINAFACE_V1: faces.RETINAFACE,
    Profile.BLAZEFACE_V1: faces.BLAZEFACE,
    Profile.DETR_V1: detr.DETR,
    Profile.RCNN_PROPOSALS_V1: rcnn.RCNN_PROPOSALS,
    Profile.RPN_V1: rcnn.RPN,
    Profile.ROI_HEADS_V1: rcnn.ROI_HEADS,
    Profile.CENTERNET_V1: centernet.CENTERNET,
    Profile.SUPERPOINT_V1: superpoint.SUPERPOINT,
}
