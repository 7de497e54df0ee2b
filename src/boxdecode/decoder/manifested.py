"""A decoder of a manifest's buffers. What the file leaves open, the first frame with values has to prove."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.conventions import BOX_LOGITS
from boxdecode.decoder.case import Case
from boxdecode.decoder.described import BufferDecoder, given_options
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.options import LOGITS, OPTIONS, PROBABILITIES
from boxdecode.planning.plan import Plan
from boxdecode.samples import correlation
from boxdecode.sources.descriptions import Description
from boxdecode.sources.layout_files import DevicePorts, port_array
from boxdecode.sources.manifest_plans import kind_by_range, possible_plans, score_kind
from boxdecode.sources.manifests import read_manifest
from boxdecode.tensors.quantization import dequantize
from boxdecode.transform import Transform

EXPORT = "sima"
_SLACK = 0.05  # for a fraction that has been through a lower precision
_GREATEST_LOGIT = 100  # of a box's coordinate; far past any that a network gives
Values = Callable[[Plan, str], Array]  # a role's on the finest level: by row, column, anchor and value


def _frame_values(plan: Plan, buffers: Sequence[Array]) -> Values:
    @cache
    def real(index: int) -> Array:
        stored = port_array(plan, index, buffers[index])
        return np.nan_to_num(dequantize(stored, plan.ports[index].quantization), posinf=0, neginf=0)

    def values(reader: Plan, role: str) -> Array:
        level = reader.recipe.levels[0]
        return real(level.channels[role].port.index)[..., level.channels[role].numbers(level.anchors)]

    return values


def _are_fractions(values: Array) -> bool:
    return bool(values.min() >= -_SLACK and values.max() <= 1 + _SLACK)


def _lie_on_their_cells(plan: Plan, values: Values) -> bool:
    """A decoded box is centred near its cell, and its size does not grow with the cell's place."""
    level, terms = plan.recipe.levels[0], values(plan, "boxes")
    if "sizes" in level.channels:
        terms = np.concatenate([terms, values(plan, "sizes")], axis=-1)
    terms = terms[..., plan.recipe.columns].astype(float) * (level.strides * 2)
    centres, sizes = terms[..., :2], terms[..., 2:]
    if plan.params.box_format == "xyxy":
        centres, sizes = (centres + sizes) / 2, sizes - centres
    for axis, places in enumerate(np.indices(level.grid).reshape(2, -1)[::-1]):
        stride = plan.params.model_input_size[axis] / level.grid[1 - axis]
        for centre, size in zip(
            *(one[..., axis].reshape(len(places), -1).T for one in (centres, sizes)), strict=True
        ):
            is_centred = abs(np.median(centre / stride - places - 0.5)) < 0.5
            if not (
                is_centred
                and correlation(places, centre) > 0.9 > correlation(places, size)
                and np.median(size) > 0
            ):
                return False
    return True


def _boxes_fit(plan: Plan, values: Values) -> bool:
    if plan.params.profile != Profile.DETR_V1:
        return _lie_on_their_cells(plan, values)
    boxes = values(plan, "boxes")
    is_telling = np.ptp(boxes) > 0 and np.abs(boxes).max() < _GREATEST_LOGIT
    return bool(is_telling) and _are_fractions(boxes) != (plan.params.box_format == BOX_LOGITS)


def _box_readings(plans: Sequence[Plan]) -> int:
    return len({(plan.params.box_format, plan.params.heads[0].boxes_input) for plan in plans})


def _statement(plans: Sequence[Plan]) -> tuple[str, str]:
    """The option that would tell them apart, and what it says."""
    if len({plan.params.heads[0].boxes_input for plan in plans}) > 1:
        return "roles", "which ports hold the centres (boxes) and which the sizes"
    if len(formats := dict.fromkeys(str(plan.params.box_format) for plan in plans)) > 1:
        return "box_format", f"whether the boxes are {' or '.join(formats)}"
    return "scores", f"whether the scores are {LOGITS} or {PROBABILITIES}"


def _still_open(plans: Sequence[Plan]) -> BoxDecodeError:
    option, question = _statement(plans)
    mend = f"give {option}, or first decode a frame of a real image"
    return BoxDecodeError(option, f"the file does not say {question}; {mend}")


def _of_the_shown_kind(plans: Sequence[Plan], scores: Array) -> list[Plan]:
    kind = PROBABILITIES if _are_fractions(scores) else LOGITS
    if kept := [plan for plan in plans if score_kind(plan) == kind]:
        return kept
    reason = f"they are read as {score_kind(plans[0])}, but lie from {scores.min():.3g} to {scores.max():.3g}"
    raise BoxDecodeError("scores", f"{reason}; if this is the model's buffer, give scores={kind!r}")


def _proven(plans: Sequence[Plan], values: Values) -> Plan | None:
    """None if the frame is blank. Scores that their range proves may be constant, as in an empty scene."""
    kept = plans
    if not kind_by_range(plans[0]):
        if not np.ptp(scores := values(plans[0], "scores")):
            return None
        kept = _of_the_shown_kind(plans, scores)
    if _box_readings(kept) == 1:
        return kept[0]
    fitting = [plan for plan in kept if _boxes_fit(plan, values)]
    if len(fitting) != 1:
        option, question = _statement(kept)
        reason = f"neither the file nor these values show {question}"
        raise BoxDecodeError(option, f"{reason}; if this is the model's buffer, give {option}")
    return fitting[0]


class ManifestDecoder(BufferDecoder):
    """Until a frame has proven one of its plans, the first stands in for all."""

    __slots__ = ("_unproven",)

    def __init__(self, path: Any, decode_type: str | None, given: Mapping[str, Any]) -> None:
        manifest = read_manifest(path)
        size = manifest.model_size or given.get("model_size")
        if size is None:
            raise BoxDecodeError("model_size", "the file does not give it; give the input's (width, height)")
        refused = ("export", "quantization", "axis_order", "image_pixels")
        options = given_options(given, OPTIONS["model_size"].checked("model_size", size), refused)
        if options.names is None and manifest.names:
            options = options.but(names=OPTIONS["names"].checked("labels", manifest.names))
        plans = possible_plans(manifest, decode_type, options)
        self._unproven = [] if len(plans) == 1 and kind_by_range(plans[0]) else plans
        super().__init__(self._describe(plans[0]), options.but(roles=None))

    @staticmethod
    def _describe(plan: Plan) -> Description:
        return Description(plan.params, DevicePorts(plan.inputs), EXPORT)

    def _check_settled(self) -> None:
        if len(plans := self._unproven) > 1:
            raise _still_open(plans)

    @property
    def plan(self) -> Plan:
        self._check_settled()
        return super().plan

    def _description(self) -> Description:
        self._check_settled()
        return self._described

    def __repr__(self) -> str:
        if len(plans := self._unproven) > 1:
            return f"Decoder(export={EXPORT!r}, waiting for a frame to show {_statement(plans)[1]})"
        return super().__repr__()

    def _learn(
        self,
        arrays: tuple[Any, ...],
        model_size: Size | None,
        image_size: Size | None,
        transform: Transform | None,
    ) -> Case:
        if plans := self._unproven:
            self._size(model_size)
            plan = _proven(plans, _frame_values(plans[0], self.port_bytes(arrays)))
            if plan is None:  # Nothing is remembered, so the next frame is looked at too.
                self._check_settled()
                return self._read(arrays)
            self._follow(self._describe(plan))
            self._unproven = []
        return super()._learn(arrays, model_size, image_size, transform)
