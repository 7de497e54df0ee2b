"""Every plan that a manifest and the user's statements allow."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import Any

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.conventions import BOX_LOGITS
from boxdecode.enums import Mode, Profile, ScoreActivation, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.forms.form import END_TO_END
from boxdecode.exports.to_plan import in_the_users_terms
from boxdecode.families import FAMILIES
from boxdecode.families.ssd_recipes import SSD_RECIPES
from boxdecode.options import LOGITS, PROBABILITIES, STATEMENTS, Options
from boxdecode.params import TWINS, Head, Params
from boxdecode.planning.plan import Plan, check_inference
from boxdecode.sources.manifests import Manifest
from boxdecode.tasks import TASK_ROLES, TASKS
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.quantization import PROBABILITY_LIMIT, value_range

_PROFILES = {
    "yolo": Profile.DECODED_V1,
    "yolov5": Profile.YOLOV5_V1,
    "yolov6": Profile.YOLOV6_V1,
    "yolov7": Profile.YOLOV7_V1,
    **dict.fromkeys(["yolov8", "yolov9", "yolov10", "yolo11"], Profile.YOLO_DFL_V1),
    "yolo26": Profile.YOLO26_V1,
    "yolox": Profile.YOLOX_V1,
    "ssd": Profile.SSD_V1,
    "detr": Profile.DETR_V1,
    "rcnn-stage1": Profile.RCNN_PROPOSALS_V1,
}
_ENDINGS = {
    "": Task.DETECTION,
    "-seg": Task.SEGMENTATION,
    "-pose": Task.POSE,
    "-obb": Task.ORIENTED,
    "-seg-pose": Task.SEGMENTATION_POSE,
}
DECODE_TYPES = {
    name + ending: (profile, task)
    for name, profile in _PROFILES.items()
    for ending, task in _ENDINGS.items()
    if task in FAMILIES[profile].tasks
}
# By a port's name, less its level
_NAMED_ROLES = {
    **dict.fromkeys(["bbox", "ssd_loc"], "boxes"),
    **dict.fromkeys(["class_prob", "class_logit", "ssd_confidence"], "scores"),
    "mask_coeff": "coefficients",
    "mask": "basis",
}
_NAMED_SCORES = {"class_prob": PROBABILITIES, "class_logit": LOGITS}
_ROLES = ("boxes", "sizes", "scores", "objectness", *TASK_ROLES, "basis")
_HEADS = [("scores",), ("boxes", "scores"), ("boxes", "objectness", "scores"), ("boxes", "sizes", "scores")]
_BOX_FORMATS = {Profile.DECODED_V1: ["cxcywh", "xyxy"], Profile.DETR_V1: [BOX_LOGITS, "cxcywh"]}
_DFL_CHANNELS, _ULTRALYTICS_IOU, _PUBLISHED_CLASSES = 64, 0.7, 80


def _stems(manifest: Manifest) -> list[str]:
    return [re.sub(r"_\d+$", "", port.name or "") for port in manifest.ports]


def _named_type(manifest: Manifest) -> str:
    """Four box channels could be distances or pixels, so only bins and SSD's names settle it."""
    stems = _stems(manifest)
    if set(stems) == {"ssd_loc", "ssd_confidence"}:
        return "ssd"
    widths = {port.spec.shape[2] for port, stem in zip(manifest.ports, stems, strict=True) if stem == "bbox"}
    if widths == {_DFL_CHANNELS} and set(stems) <= _NAMED_ROLES.keys():
        return "yolov8-seg" if "mask" in stems else "yolov8"
    reason = "the file does not say what the model is, nor do its ports' names"
    raise BoxDecodeError("decode_type", f"{reason}; give one of {', '.join(DECODE_TYPES)}")


def _known_roles(manifest: Manifest, stated: Any) -> list[str | None]:
    """The user gives them in the ports' order, or by a port's name or number."""
    roles = [_NAMED_ROLES.get(stem) for stem in _stems(manifest)]
    if stated is not None and not isinstance(stated, Mapping):
        stated = dict(
            enumerate(checks.items("roles", stated, f"one for each of {len(roles)} ports", len(roles)))
        )
    for key, role in (stated or {}).items():
        ports = [n for n, port in enumerate(manifest.ports) if str(key) in (str(n), port.name)]
        if len(ports) != 1:
            raise checks.refusal(
                "roles", key, f"give a port's name, or its number from 0 to {len(roles) - 1}"
            )
        roles[ports[0]] = role and checks.choice("roles", role, _ROLES)
    return roles


def _levels(manifest: Manifest, has_basis: bool) -> tuple[list[list[int]], int | None]:
    """The ports of each grid, finest first; and the mask basis, which is finer than any."""
    grids = defaultdict(list)
    for index, port in enumerate(manifest.ports):
        grids[port.spec.shape[:2]].append(index)
    levels = [grids[grid] for grid in sorted(grids, reverse=True)]
    if has_basis and len(levels) > 1 and len(levels[0]) == 1:
        return levels[1:], levels[0][0]
    return levels, None


def _arrangements(
    levels: Sequence[Sequence[int]], task: Task, known: Sequence[str | None]
) -> Iterator[list[dict[str, int]]]:
    """Each way to give the ports roles, in one order on every level."""
    own = tuple(one.role for one in TASKS[task] if one.role)
    heads = [roles for head in _HEADS for roles in dict.fromkeys([head + own, head])]
    for roles in (head for head in heads if all(len(level) == len(head) for level in levels)):
        for order in permutations(roles):
            ports = [dict(zip(order, level, strict=True)) for level in levels]
            if all(known[port] in (None, role) for level in ports for role, port in level.items()):
                yield ports


def _head(ports: Mapping[str, int]) -> Head:
    own = [ports[role] for role in TASK_ROLES if role in ports]
    auxiliary = own if len(own) > 1 else next(iter(own), None)
    boxes = ports.get("boxes", ports["scores"])
    return Head(boxes, ports["scores"], ports.get("objectness"), auxiliary, ports.get("sizes"))


def _class_counts(channels: Mapping[str, int], depth: int) -> list[int]:
    """A port may have several anchors, and beside the classes a box, an objectness and coefficients."""
    others = (0, 1) if "boxes" in channels else (4, 5, 5 + depth, _DFL_CHANNELS)
    anchors = (1, 3, max(channels.get("boxes", 0) // 4, 1))
    counts = (channels["scores"] // each - spare for each in anchors for spare in others)
    return [count for count in dict.fromkeys(counts) if count > 0]


def _defaults(profile: Profile, task: Task) -> dict[str, Any]:
    """Those of the publishers, as a decoder of their tensors has them."""
    if profile in (Profile.YOLO_DFL_V1, Profile.YOLO26_V1):
        angle = "raw" if (profile, task) == (Profile.YOLO26_V1, Task.ORIENTED) else None
        return {"nms_iou_threshold": _ULTRALYTICS_IOU, "angle": angle}
    return {"multi_label": profile == Profile.SSD_V1}


def _settings(manifest: Manifest, profile: Profile, task: Task, options: Options) -> dict[str, Any]:
    settings = _defaults(profile, task) | dict(manifest.settings)
    if FAMILIES[profile].skips_device_nms(0) and settings.get("nms_iou_threshold") == 0:
        settings["nms_iou_threshold"] = None
    if profile == Profile.DETR_V1 and "num_classes" in settings:  # The vendor counts the background.
        settings["num_classes"] = checks.whole("num_classes", settings["num_classes"], 2, 2**16) - 1
    if options.task not in (None, task):
        raise checks.refusal("task", options.task, f"the decode type is for {task}; give another decode_type")
    stated = {TWINS[name]: getattr(options, name) for name in STATEMENTS if name in TWINS}
    settings |= {name: value for name, value in stated.items() if value is not None}
    return settings | (END_TO_END if options.end2end else {})


def score_kind(plan: Plan) -> str:
    return PROBABILITIES if plan.params.score_activation == ScoreActivation.IDENTITY else LOGITS


def kind_by_range(plan: Plan) -> str | None:
    """A logit needs room far below zero, for the background. No calibration gives a probability that."""
    kinds: set[str | None] = set()
    for level in plan.recipe.levels:
        port = level.channels["scores"].port
        if not is_quantized(port.dtype):
            return None
        low, high = value_range(port.dtype, port.quantization)
        is_alone = port != level.channels["boxes"].port
        is_narrow = max(-low, high) <= PROBABILITY_LIMIT
        kinds.add(PROBABILITIES if is_narrow else LOGITS if is_alone and low < -PROBABILITY_LIMIT else None)
    return kinds.pop() if len(kinds) == 1 else None


def _of_the_known_kind(plans: Sequence[Plan], manifest: Manifest, stated: str | None) -> list[Plan]:
    """The scales outweigh a name, which a compiler may have got wrong."""
    names = {_NAMED_SCORES[stem] for stem in _stems(manifest) if stem in _NAMED_SCORES}
    named = names.pop() if len(names) == 1 else None
    shown = [kind_by_range(plan) for plan in plans]
    kept = [
        plan
        for plan, kind in zip(plans, shown, strict=True)
        if (kind or stated or named) in (None, score_kind(plan)) and stated in (None, score_kind(plan))
    ]
    if not kept:
        reason = f"the score ports hold {shown[0] or named or score_kind(plans[0])}"
        raise checks.refusal("scores", stated, f"{reason}; check this and decode_type")
    return kept


def _check_priors(plan: Plan) -> None:
    """No manifest has them, and no values show them."""
    params = plan.params
    has_anchors = "anchors" in FAMILIES[params.profile].options
    if has_anchors and params.anchors is None and params.num_classes != _PUBLISHED_CLASSES:
        reason = f"training on {params.num_classes} classes may have fitted new ones"
        raise BoxDecodeError(
            "anchors", f"{reason}; give the model's own, or if it kept them, yolov5 or yolov7"
        )
    if params.profile == Profile.SSD_V1 and params.ssd_recipe is None and params.priors is None:
        shapes = [(*level.grid, level.anchors) for level in plan.recipe.levels]
        fitting = {
            name: one for name, one in SSD_RECIPES.items() if one.fits(params.model_input_size, shapes)
        }
        if len(fitting) > 1:
            raise BoxDecodeError("ssd_recipe", f"these ports fit {' and '.join(fitting)}; say which it is")


def _attempts(manifest: Manifest, decode_type: str, options: Options, size: Size) -> Iterator[Params]:
    profile, task = DECODE_TYPES[decode_type]
    levels, basis = _levels(manifest, any(one.role == "coefficients" for one in TASKS[task]))
    ports, settings = manifest.ports, _settings(manifest, profile, task, options)
    quantization = {index: port.quantization for index, port in enumerate(ports) if port.quantization}
    activation = options.activation or (
        None if profile == Profile.SSD_V1 else FAMILIES[profile].activations[0]
    )
    if profile != Profile.SSD_V1 and options.activation:
        raise checks.refusal("activation", options.activation, "it is for an SSD, so leave it out")
    kinds = [ScoreActivation.SIGMOID if activation == ScoreActivation.IDENTITY else activation]
    kinds += [ScoreActivation.IDENTITY] * (profile != Profile.DETR_V1)
    formats: Sequence[Any] = [options.box_format] if options.box_format else _BOX_FORMATS.get(profile, [None])
    for roles in _arrangements(levels, task, _known_roles(manifest, options.roles)):
        channels = {role: ports[index].spec.shape[2] for role, index in roles[0].items()}
        counts = _class_counts(channels, 0 if basis is None else ports[basis].spec.shape[2])
        own: dict[str, Any] = {"keypoints": channels["keypoints"] // 3} if "keypoints" in channels else {}
        own |= {"heads": list(map(_head, roles)), "mask_basis_input": basis, "quantization": quantization}
        for count, kind, box_format in product(
            counts[:1] if "num_classes" in settings else counts, kinds, formats
        ):
            open_ones: dict[str, Any] = {
                "num_classes": count,
                "score_activation": kind,
                "box_format": box_format,
            }
            model: dict[str, Any] = {
                "profile": profile,
                "task": task,
                "model_input_size": size,
                "mode": Mode.GENERAL,
            }
            yield Params(**model | own | open_ones | settings)


def possible_plans(manifest: Manifest, decode_type: str | None, options: Options) -> list[Plan]:
    """At least one. They differ only in what a frame's values can show."""
    decode_type = checks.choice(
        "decode_type", decode_type or manifest.decode_type or _named_type(manifest), DECODE_TYPES
    )
    plans, refusals = [], []
    for params in _attempts(manifest, decode_type, options, options.model_size):
        try:
            plans.append(check_inference([port.spec for port in manifest.ports], None, params))
        except BoxDecodeError as refusal:
            refusals.append(refusal)
    if not plans:
        shapes = ", ".join(str(port.spec.shape) for port in manifest.ports[:24])
        count = options.num_classes or manifest.settings.get("num_classes")
        stated = f"{decode_type} with num_classes={count}" if count else decode_type
        misfit = BoxDecodeError("decode_type", f"got {stated}, which does not fit ports of {shapes}")
        of_options = (
            one for one in refusals if not re.fullmatch(r"heads.*|inputs\[\d+\](\.dtype)?", one.field)
        )
        raise in_the_users_terms(next(of_options, misfit))
    plans = _of_the_known_kind(plans, manifest, options.scores)
    # Values tell centres from sizes, but no other two ports.
    if len({tuple(head.scores_input for head in plan.params.heads) for plan in plans}) > 1 or (
        len({repr(plan.params.heads) for plan in plans}) > 1 and plans[0].params.heads[0].sizes_input is None
    ):
        raise BoxDecodeError("roles", "two ports of a level could trade places; give each port's role")
    if len(counts := sorted({plan.params.num_classes for plan in plans})) > 1:
        raise BoxDecodeError("num_classes", f"the ports fit any of {counts}; give it")
    _check_priors(plans[0])
    return plans
