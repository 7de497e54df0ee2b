"""Seeded frames for every profile. A new family needs only a row in `FAMILIES`."""

from dataclasses import dataclass, replace

import numpy as np

import boxdecode as bd
from tests.support import reference
from tests.support.small import plan_for
from tests.support.storage import DEVICE_DTYPES, DTYPES, LAYOUTS, encode, guarded_like, store


@dataclass(frozen=True)
class Family:
    box: tuple[int, float, float]  # channels, and the mean and spread of their values
    tasks: tuple[str, ...] = ("detection",)
    activations: tuple[str, ...] = ("sigmoid", "identity")
    anchors: int = 1
    has_extra: bool = False
    combined: tuple[bool, ...] = (False, False, True)
    scores: int = 0  # the channels of a family that has one class


ALL_TASKS = ("detection", "pose", "segmentation", "oriented")
_ANCHORED = Family((4, 0.5, 1), ("detection", "segmentation"), anchors=3, has_extra=True, combined=(True,))
_FACES = Family((4, 0.5, 1), ("detection", "pose"), scores=1)
_GENERAL_TASKS_ONLY = ("decoded_v1", "selected_v1", *reference.DESIGNS)
FAMILIES = {
    "yolo_dfl_v1": Family((64, 0, 3), ALL_TASKS),
    "yolo26_v1": Family((4, 2, 1.5), ALL_TASKS),
    "yolov6_v1": Family((4, 2, 1.5)),
    "yolov5_v1": _ANCHORED,
    "yolov7_v1": _ANCHORED,
    "yolox_v1": Family((4, 0.5, 1), ("detection", "segmentation_pose"), has_extra=True),
    "darknet_v1": replace(_ANCHORED, tasks=("detection",)),
    "nanodet_v1": Family((32, 0, 3)),
    "picodet_v1": Family((32, 0, 3)),
    "efficientdet_v1": Family((4, 0, 1)),
    "scrfd_v1": replace(_FACES, box=(4, 2, 1.5)),
    "yunet_v1": replace(_FACES, has_extra=True),
    "retinaface_v1": replace(_FACES, activations=("identity", "softmax"), scores=2),
    "blazeface_v1": replace(_FACES, box=(4, 12, 8)),
    "decoded_v1": Family((4, 60, 30), ALL_TASKS),
    "selected_v1": Family((4, 60, 40), ALL_TASKS, has_extra=True),
    "ssd_v1": Family((4, 0, 2), activations=("softmax", "sigmoid", "identity"), anchors=3, combined=(False,)),
    "detr_v1": Family((4, 0, 1), activations=("softmax", "sigmoid")),
}
CASES = [
    (profile, task, mode)
    for profile, family in FAMILIES.items()
    for task in family.tasks
    for mode in ("device", "general")
    if task == "detection" or mode == "general" or profile not in _GENERAL_TASKS_ONLY
]


@dataclass
class Scenario:
    arrays: list  # dense H, W, C
    params: bd.Params

    def with_params(self, **changes):
        return Scenario(self.arrays, replace(self.params, **changes))

    def plan(self):
        return plan_for(self.arrays, self.params)

    def execute(self, rng=None, layout=None):
        """The outputs, from guarded inputs in that layout or in a mix, written over dirty buffers."""
        rng = rng or np.random.default_rng(0)
        stored = [store(array, layout or rng.choice(LAYOUTS), rng) for array in self.arrays]
        plan = bd.check_inference([spec for _, spec in stored], None, self.params)
        outputs = [guarded_like(spec, rng) for spec in plan.outputs]
        count = bd.ExecutionContext(plan).execute([tensor for tensor, _ in stored], outputs)
        assert count == outputs[3][0]
        return outputs

    def check(self, rng=None, layouts=(None,)):
        """Every bit of every output is the reference's. Returns the count."""
        has_both = self.params.task == "segmentation_pose"
        expected = (reference.decode_masks_and_pose if has_both else reference.decode)(
            self.arrays, self.params
        )
        for layout in layouts:
            outputs = self.execute(rng, layout)
            assert outputs[3][0] == len(expected[1])
            for output, rows in zip([*outputs[:3], *outputs[4:]], expected, strict=False):
                whole = np.zeros_like(output)
                whole[: len(rows)] = np.reshape(rows, (len(rows), *output.shape[1:]))
                np.testing.assert_array_equal(output, whole)
        return len(expected[1])


def encoded(tensors, dtypes, **params):
    """A scenario from real values."""
    dtypes = [dtypes] * len(tensors) if isinstance(dtypes, str) else dtypes
    pairs = [encode(np.asarray(tensor), dtype) for tensor, dtype in zip(tensors, dtypes, strict=True)]
    quantization = {port: pair[1] for port, pair in enumerate(pairs) if pair[1]}
    params = {"score_activation": "sigmoid", "nms_iou_threshold": 0.45, **params}
    return Scenario([array for array, _ in pairs], bd.Params(quantization=quantization, **params))


def _awkward(rng, shape, mean, spread):
    """Values with many ties at times, and a sprinkling of NaN, infinities and signed zeros."""
    values = rng.normal(mean, spread, shape)
    values = np.round(values * 2) / 2 if rng.random() < 0.4 else values
    spots = rng.random(shape) < rng.choice([0, 0.002, 0.05])
    values[spots] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 30, -200], spots.sum())
    return values


def _random_sizes(rng, task, is_device):
    """The model's size, the heads' grids and the shape of the basis."""
    rows, columns = (int(side) for side in rng.integers(1, 5, 2))
    levels, depth = rng.integers(1, 4), rng.choice([32, 32, 16, 5])
    if is_device and "segmentation" in task:
        return (640, 640), [(20, 20), (10, 10), (5, 5)][:levels], (160, 160, 32)
    grids = [(rows * n, columns * n) for n in (4, 2, 1)]
    return (32 * columns, 32 * rows), grids[:levels], (11 * rows, 11 * columns, depth)


def _random_roles(rng, profile, classes, activation):
    """The channels, mean and spread of each role but the auxiliary one, in a combined port's order."""
    family = FAMILIES[profile]
    has_extra = family.has_extra or (profile == "decoded_v1" and rng.random() < 0.4)
    scores = (rng.choice([-0.3, 0.3]), 0.4) if activation == "identity" else (rng.choice([-6, -2, 0]), 2)
    roles = {"boxes_input": family.box}
    if profile == "selected_v1":
        return roles | {"scores_input": (1, *scores), "extra_input": (1, classes / 2, classes / 3)}
    if has_extra:
        roles["extra_input"] = (1, 0.7, 0.5)
    has_background = profile == "detr_v1" and activation == "softmax"
    roles["scores_input"] = (family.scores or classes + has_background, *scores)
    return dict(reversed(roles.items())) if profile in reference.EIGHT_BINS else roles


def _designed_cells(rng, profile):
    """A model whose sides need not suit its strides, and its heads as grids, lists, or one list."""
    width, height = (int(side) for side in rng.integers(33, 70 if profile == "efficientdet_v1" else 100, 2))
    variant = rng.choice(reference.DESIGNS[profile])
    grids = [(-(-height // stride), -(-width // stride), anchors) for stride, anchors in variant.items()]
    counts = [int(np.prod(grid)) for grid in grids]
    shapes = [grids, [(1, count, 1) for count in counts], [(1, sum(counts), 1)], [(sum(counts), 1, 1)]]
    totals = [
        sum(-(-height // n) * -(-width // n) * one[n] for n in one) for one in reference.DESIGNS[profile]
    ]
    return (
        ((width, height), shapes[rng.integers(4)])
        if len({*totals}) == len(totals)
        else _designed_cells(rng, profile)
    )


def _own_priors(rng, profile, levels):
    if profile == "darknet_v1":
        anchors, scales = rng.integers(4, 90, (levels, 3, 2)), rng.choice([1, 1.05, 1.2, 2], levels)
        return {"anchors": anchors.tolist(), "scale_xy": scales.tolist()}
    if profile == "retinaface_v1":
        return {"anchors": [(10, 20), (32, 64), (128, 256)] if rng.random() < 0.5 else "retinaface"}
    return {"anchor_scale": rng.choice([3, 4])} if profile == "efficientdet_v1" else {}


def _random_heads(rng, cells, roles, hosts, dtypes, is_device):
    """Tensors, their dtypes, and heads. `hosts` names, for a role, the role whose port it joins."""
    tensors, chosen, heads = [], [], []
    for shape in cells:
        ports, dtype = {}, rng.choice(dtypes)
        for name, (width, mean, spread) in roles.items():
            values = _awkward(rng, (*shape, width), mean, spread)
            if name in hosts:
                port = ports[name] = ports[hosts[name]]
                tensors[port] = np.concatenate([tensors[port], values], axis=-1)
            else:
                ports[name] = len(tensors)
                tensors.append(values)
                chosen.append(dtype if is_device else rng.choice(dtypes))
        if "keypoints" in ports:
            ports["auxiliary_input"] = [ports["auxiliary_input"], ports.pop("keypoints")]
        heads.append(bd.Head(**ports))
    return [tensor.reshape(*tensor.shape[:2], -1) for tensor in tensors], chosen, heads


def _own_floors(rng, labels):
    floors = {n: rng.choice([0, 0.1, 0.25, 0.6, 1]) for n in labels if rng.random() < 0.4}
    return floors if rng.random() < 0.3 else None


def random_scenario(rng, profile, task, mode, dtypes=None):
    family, is_device = FAMILIES[profile], mode == "device"
    dtypes = dtypes or (DEVICE_DTYPES if is_device else DTYPES)
    activation, classes = rng.choice(family.activations), int(rng.choice([1, 2, 3, 8, 15, 16, 17, 33, 80]))
    classes = 1 if family.scores else classes + (profile == "ssd_v1")
    model, grids, basis = _random_sizes(rng, task, is_device)
    keypoints = int(rng.integers(1, 18 if is_device else 25))
    is_combined, is_apart = (
        rng.choice(family.combined),
        is_device or task == "segmentation_pose" or rng.random() < 0.6,
    )
    per_keypoint = rng.choice([2, 3]) if is_apart and not is_device else 3
    if family.scores:
        is_apart, per_keypoint = True, 2
    roles = _random_roles(rng, profile, classes, activation)
    own = _own_priors(rng, profile, len(grids))
    if profile == "yolo_dfl_v1" and not is_device and rng.random() < 0.4:
        own = {"bins": int(rng.choice([2, 8, 17])), "cell_offset": rng.choice([0, 0.5])}
        roles["boxes_input"] = (4 * own["bins"], *family.box[1:])
    if profile in ("decoded_v1", "selected_v1"):
        own["box_format"] = rng.choice([None, None, "yxyx", "xywh", "x1 x2 y1 y2"])
    if task != "detection":
        roles["auxiliary_input"] = (
            {"pose": keypoints * per_keypoint, "oriented": 1}.get(task, basis[2]),
            0,
            1,
        )
    if task == "segmentation_pose":
        roles["keypoints"] = (keypoints * per_keypoint, 0, 1)
    if "pose" in task and rng.random() < 0.4:
        own["pose_classes"] = [n for n in range(classes) if rng.random() < 0.5]
    hosts = {"scores_input": "boxes_input", "extra_input": "boxes_input"} if is_combined else {}
    if is_combined and profile in reference.EIGHT_BINS:
        hosts = {"boxes_input": "scores_input"}
    if not is_apart:
        hosts["auxiliary_input"] = "scores_input"
    cells = [(*grid, family.anchors) for grid in grids]
    if profile in reference.DESIGNS:
        model, cells = _designed_cells(rng, profile)
    tensors, chosen, heads = _random_heads(rng, cells, roles, hosts, dtypes, is_device)
    if "segmentation" in task:
        own["mask_basis_input"] = len(tensors)
        tensors.append(_awkward(rng, basis, 0, 1))
        chosen.append(rng.choice([chosen[-1], rng.choice(dtypes)]))
    if profile == "ssd_v1":
        priors = rng.uniform(0.1, 0.9, (family.anchors * sum(map(np.prod, grids)), 4))
        own |= {"priors": priors, "box_format": rng.choice(["cxcywh", "cycxhw"])}
    sizes, resizes = rng.integers(1, 1500, 2), [None, None, "letterbox", "top_left", "stretch"]
    if task == "oriented":
        sizes, resizes = sizes + 300, resizes[:-1]
        own["angle"] = rng.choice(["raw", "sigmoid"]) if profile.startswith("yolo") else None
    has_nms = (profile, task, mode) != ("yolo26_v1", "oriented", "device")
    foreground = range(profile == "ssd_v1", classes)
    return encoded(
        tensors,
        chosen,
        profile=profile,
        task=task,
        mode=mode,
        heads=heads,
        model_input_size=model,
        original_image_size=tuple(sizes.tolist()),
        resize=rng.choice(resizes),
        num_classes=classes,
        keypoints=keypoints,
        max_detections=int(rng.choice([1, 4] if "segmentation" in task else [1, 7, 60])),
        score_activation=activation,
        detection_threshold=rng.choice([0, 0.001, 0.25, 0.25, 0.5, 0.5, 0.9, 1]),
        nms_iou_threshold=rng.choice([None, 0, 0.2, 0.45, 0.7, 1] if has_nms else [None]),
        class_agnostic=rng.random() < 0.3,
        multi_label=profile != "selected_v1" and rng.random() < 0.3,
        classes=[n for n in foreground if rng.random() < 0.6] if rng.random() < 0.2 else None,
        class_confidence=_own_floors(rng.spawn(1)[0], foreground),
        **own,
    )


def rcnn_tensors(rng, blobs=12):
    """Box and score tensors for the five levels, with blobs of objectness around a few objects."""
    centres, radii, tensors = rng.uniform(0, 544, (blobs, 2)), rng.uniform(10, 60, blobs), []
    for side, stride in zip((136, 68, 34, 17, 9), (4, 8, 16, 32, 60), strict=True):
        points = np.moveaxis(np.indices((side, side)), 0, -1) * stride
        heat = np.exp(-((points[:, :, None] - centres) ** 2).sum(-1) / (2 * radii**2)).max(axis=-1)
        tensors.append(rng.normal(0, 0.25, (side, side, 12)))
        tensors.append(9 * heat[..., None] - 7 + rng.normal(0, 1, (side, side, 3)))
    return tensors


def rcnn_scenario(tensors, dtype, **params):
    usual = {
        "profile": "rcnn_proposals_v1",
        "model_input_size": (544, 544),
        "original_image_size": (800, 600),
        "num_classes": 1,
        "nms_iou_threshold": 0.7,
        "detection_threshold": 0.5,
        "heads": [bd.Head(2 * level, 2 * level + 1) for level in range(5)],
    }
    return encoded(tensors, dtype, **usual | params)
