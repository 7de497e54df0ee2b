"""Raw heads with one anchor a cell, cut from a model before its decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import DFL_BINS
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.forms.columns import (
    USUAL_BINS,
    Words,
    arrangements,
    cut_up,
    keypoint_doubt,
    parsed,
    task_of,
    widths_of,
    with_count,
)
from boxdecode.exports.forms.form import END_TO_END, Form, Switch
from boxdecode.exports.forms.pyramids import bases, pyramids
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_grid, twins
from boxdecode.exports.reading import Choices, Columns, Kind, Reading, Request
from boxdecode.options import CHANNELS_LAST
from boxdecode.tasks import TASK_ROLES
from boxdecode.tasks.oriented import ANGLE_DOUBT

_WORDS = (
    "distances",
    "offsets",
    "objectness",
    "classes",
    "extras",
    *TASK_ROLES,
    "best",
    "sum",
    "one",
    "points",
)
_POINTS = ("points",)


def shared_out(
    levels: Sequence[Sequence[Part]], tensors: Sequence[Words]
) -> Iterator[tuple[list[list[Part]], BoxDecodeError | None]]:
    """Each way to make every level these tensors, with a doubt if two of a level could trade places."""
    for channels in dict.fromkeys(permutations(sorted(part.channels for part in levels[0]))):
        ways = [arrangements(level, tensors, channels) for level in levels]
        if all(ways):
            # With one class, the sum of the classes equals it, so either may stand for the other.
            rivals = [
                (one, other)
                for level in ways
                for words, one, other in zip(tensors, level[0], level[-1], strict=True)
                if one is not other
                and not (one.channels == 1 and ("sum",) in tensors and words[0] not in TASK_ROLES)
            ]
            yield [level[0] for level in ways], twins(*rivals[0]) if rivals else None


def _with_points(outputs: Sequence[Output]) -> Iterator[tuple[list[Output], Part | None]]:
    """Each tensor that could be (keypoints, 3, cells), with its first two axes as one; and the others."""
    for output in outputs:
        grid = as_grid(output, CHANNELS_LAST)
        if grid and grid.grid[1] == 3 and output.may_be("keypoints"):
            merged = grid.view.reshape(-1, grid.channels)
            if np.may_share_memory(merged, output.array):
                yield [other for other in outputs if other is not output], Part(output, merged.T)


def _points_by_level(points: Part, levels: Sequence[Sequence[Part]]) -> list[Part]:
    ends = np.cumsum([0, *(level[0].grid[0] * level[0].grid[1] for level in levels)])
    if ends[-1] != len(points.view):
        return []
    spans = zip(levels, ends, ends[1:], strict=False)
    return [points.at(slice(start, end)).reshape(*level[0].grid, -1) for level, start, end in spans]


@dataclass(frozen=True)
class Heads(Form):
    """A form of raw heads with one anchor a cell: grids by level, lists by level, or all levels in one list.

    Args:
        tensors: one level's tensors, parted by commas, each as its channels in order. The words are:
            `distances`: left, top, right and bottom in cells, plain or as any number of bins;
            `offsets`: YOLOX's centre and log size, which go with `objectness`;
            `classes`; `keypoints`, `coefficients`, `angle`; `extras`: whichever of those the task has;
            `best`, `sum`, `one`: a channel that holds the classes' greatest, their sum, or ones.
                The first two serve `skip_cells`;
            `points`: one tensor for all levels, (keypoints, 3, cells), in model pixels;
            `_`: one channel that is not read.
        iou: the default NMS threshold, or None for no NMS.
        scores: "logits", "probabilities", or None if the values are to tell.
        flat: whether the levels may come as lists.
        resize, class_agnostic, multi_label: the defaults of those options.
        rare, by_name: as for `Rows`.

    Example:
        form = bd.Heads("classes distances", iou=0.6, scores="logits")
    """

    tensors: str
    flat: Switch = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        words = {word for tensor in self._declared for word in tensor}
        box = words & {"distances", "offsets", "objectness"}
        if "classes" not in words or box not in ({"distances"}, {"offsets", "objectness"}):
            rule = "give classes, and either distances, or offsets and objectness"
            raise checks.refusal("tensors", self.tensors, rule)
        if {"best", "objectness"} <= words:
            raise checks.refusal("tensors", self.tensors, "give best or objectness, not both")
        if "points" in words and (_POINTS not in self._declared or "extras" in words):
            raise checks.refusal(
                "tensors", self.tensors, "points are a tensor of their own, in place of extras"
            )

    @cached_property
    def _declared(self) -> tuple[Words, ...]:
        return parsed(self.tensors, _WORDS)

    @property
    def expects(self) -> str:
        return f"({self.tensors}) for each level of model_size"

    def read(self, request: Request) -> Iterator[Reading]:
        declared = [words for words in self._declared if words != _POINTS]
        for basis, others in bases(request):
            choices = _with_points(others) if _POINTS in self._declared else [(others, None)]
            for outputs, points in choices:
                for levels, axis_order, _ in pyramids(request, outputs, may_be_flat=self.flat):
                    for tensors in with_count(declared, len(levels[0]), request.options, basis):
                        yield from self._read_levels(request, levels, tensors, points, basis, axis_order)

    def _read_levels(
        self,
        request: Request,
        levels: Sequence[Sequence[Part]],
        tensors: Sequence[Words],
        points: Part | None,
        basis: Part | None,
        axis_order: str,
    ) -> Iterator[Reading]:
        options, decoded = request.options, _points_by_level(points, levels) if points else []
        if points and not decoded:
            return
        for ordered, doubt in shared_out(levels, tensors):
            pairs = zip(tensors, ordered[0], strict=True)
            for widths in product(
                *(widths_of(words, part.channels, options, basis) for words, part in pairs)
            ):
                columns = [cut_up(level, tensors, widths) for level in ordered]
                for level, part in zip(columns, decoded, strict=False):
                    level["keypoints"] = part
                if task := task_of(columns[0], options, basis):
                    choices = task | {"num_classes": columns[0]["classes"].channels, "axis_order": axis_order}
                    yield from self._readings(request, columns, choices, basis, doubt)

    def _readings(
        self,
        request: Request,
        levels: Sequence[Columns],
        choices: Choices,
        basis: Part | None,
        doubt: BoxDecodeError | None,
    ) -> Iterator[Reading]:
        options, bins = request.options, levels[0]["box"].channels // 4
        profile, params, offset_doubt = Profile.YOLOX_V1, self.params, None
        angles: list[Choices] = [{}]
        if "objectness" not in levels[0]:
            profile = Profile.YOLO26_V1 if bins == 1 else Profile.YOLO_DFL_V1
            choices = choices | {"end2end": bool(options.end2end), "cell_offset": options.cell_offset}
            params |= _distance_params(bins, bool(options.end2end), _POINTS in self._declared)
            if "angle" in levels[0]:
                usual = ["sigmoid", "raw"] if profile == Profile.YOLO26_V1 else ["sigmoid"]
                rules = [options.angle] if options.angle else usual
                angles = [{"angle": rule} for rule in rules]
                doubt = doubt or (BoxDecodeError("angle", ANGLE_DOUBT) if len(rules) > 1 else None)
            offset_doubt = self._offset_doubt(request, bins)
        elif "keypoints" in levels[0] and not options.task:
            reason = "forks of YOLOX place keypoints by different rules; for (cell + 2 * offset) * stride"
            doubt = doubt or BoxDecodeError("task", f"{reason}, give task='segmentation_pose'")
        for kind, angle in product(request.score_kinds(self.scores), angles):
            yield Reading(
                profile,
                Kind.HEADS,
                levels,
                choices | angle | {"scores": kind},
                params | angle,
                basis,
                is_rare=self.rare or bins not in USUAL_BINS or offset_doubt is not None,
                doubt=doubt or offset_doubt or keypoint_doubt(choices, options),
            )

    def _offset_doubt(self, request: Request, bins: int) -> BoxDecodeError | None:
        is_like_nanodet = bins == 8 and self._declared[0][:2] == ("classes", "distances")
        is_unknown = bins not in (1, DFL_BINS) and not request.options.export
        if not (is_like_nanodet or is_unknown) or request.options.cell_offset is not None:
            return None
        reason = (
            "some models measure from a cell's corner (0), as NanoDet does, and some from its centre (0.5)"
        )
        return BoxDecodeError("cell_offset", f"{reason}; say which this model does")


def _distance_params(bins: int, is_end2end: bool, has_points: bool) -> dict[str, Any]:
    params: dict[str, Any] = {"keypoints_in_pixels": has_points}
    if bins not in (1, DFL_BINS):
        params["bins"] = bins
    return params | (END_TO_END if is_end2end else {})
