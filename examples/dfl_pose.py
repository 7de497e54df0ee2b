"""Plan a BF16 pose model with one class and 17 keypoints, then decode a frame with one person in it."""

import ml_dtypes
import numpy as np

import boxdecode as bd

CAPACITY = 16

inputs = [
    bd.TensorSpec((1, 1, 1, side, side, channels), ml_dtypes.bfloat16)
    for side in (80, 40, 20)
    for channels in (64, 1, 51)
]
outputs = [
    bd.TensorSpec((CAPACITY, 4), "int32"),
    bd.TensorSpec((CAPACITY,), "float32"),
    bd.TensorSpec((CAPACITY,), "int32"),
    bd.TensorSpec((1,), "int32"),
    bd.TensorSpec((CAPACITY, 17, 3), "float32"),
]
params = bd.Params(
    profile="yolo_dfl_v1",
    task="pose",
    model_input_size=(640, 640),
    original_image_size=(640, 640),
    num_classes=1,
    keypoints=17,
    max_detections=CAPACITY,
    score_activation="sigmoid",
    detection_threshold=0.5,
    nms_iou_threshold=0.5,
    heads=[bd.Head(boxes_input=port, scores_input=port + 1, auxiliary_input=port + 2) for port in (0, 3, 6)],
)
plan = bd.check_inference(inputs, outputs, params)
context, buffers = bd.ExecutionContext(plan), plan.allocate_outputs()

# A runtime would fill these.
frame = [np.full(spec.shape, -9 if port % 3 == 1 else 0, spec.dtype) for port, spec in enumerate(plan.inputs)]
frame[1][20, 10] = 3

count = context.execute(frame, buffers)
boxes, scores, _, _, keypoints = buffers
print(f"{count} person at {boxes[0].tolist()}, score {scores[0]:.2f}, nose at {keypoints[0, 0, :2].tolist()}")
