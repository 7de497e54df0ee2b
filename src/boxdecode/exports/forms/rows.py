"""Boxes that the model has decoded: a row for each anchor, or for each object that it has selected."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import permutations, product
from typing import Annotated

from boxdecode import checks
from boxdecode.conventions import (
    BOX_WORDS,
    CENTRE_AND_SIZE,
    SKIPPED,
    box_columns,
    box_terms,
    checked_box_format,
)
from boxdecode.declaring import Option
from boxdecode.enums import Profile, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.forms.columns import (
    COCO_KEYPOINTS,
    Words,
    cut_up,
    expects_keypoints,
    keypoint_doubt,
    may_hold,
    parsed,
    task_of,
    widths_of,
    with_count,
)
from boxdecode.exports.forms.form import END_TO_END, Form, Switch
from boxdecode.exports.forms.lists import Table, class_tables, fixed_table, varying_table
from boxdecode.exports.forms.pyramids import bases, level_grids
from boxdecode.exports.intake import Ending
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Choices, Columns, Kind, Reading, Request
from boxdecode.options import AXIS_ORDERS, CHANNELS_LAST, Options
from boxdecode.tasks import TASK_ROLES

_WORDS = (
    *BOX_WORDS,
    "score",
    "class",
    "classes",
    "objectness",
    "one",
    "extras",
    *TASK_ROLES,
    "image",
    "count",
)
_COUNT = ("count",)
_MOST_CHANNELS = 512  # where there is no anchor count to go by
_SELECTION_LENGTHS = range(100, 1001)  # the usual ones


def _size_doubt(request: Request, rows: Part, per_cell: int) -> BoxDecodeError | None:
    """Strides 8, 16 and 32 give 21 cells for each 32 x 32 pixels. Such a count belongs to some other size."""
    squares, left = divmod(rows.length, 21 * per_cell)
    if left or squares < 16:
        return None
    reason = f"got {request.model_size}, which does not give the {rows.length} anchors of {rows.output.field}"
    return BoxDecodeError("model_size", f"{reason}; give the (width, height) that the model was fed")


def _pose_doubt(options: Options, columns: Columns, choices: Choices) -> BoxDecodeError | None:
    """Keypoints that share a tensor with classes could start anywhere."""
    if choices["task"] != Task.POSE or options.keypoints or options.num_classes or "classes" not in columns:
        return None
    if columns["classes"].channels == 1 or columns["classes"].output is not columns["keypoints"].output:
        return None
    reason = f"{columns['keypoints'].output.field} is not one class with {COCO_KEYPOINTS}"
    return BoxDecodeError("keypoints", f"{reason}; give keypoints or num_classes")


def _ending(count: Output | None, table: Table) -> Ending | None:
    if count:
        return Ending(count.index, count.field, count.quantization)
    for part, words in zip(table.parts, table.tensors, strict=True):
        if "image" in words:
            output = part.output
            column = (0,) * (output.array.ndim - 2) + (slice(None), words.index("image"))
            return Ending(output.index, output.field, output.quantization, column)
    return None


@dataclass(frozen=True)
class Rows(Form):
    """A form whose boxes are decoded: a row for each anchor, or for each object that the model has kept.

    Args:
        tensors: the tensors, in any order and parted by commas, each as its columns in order. The words are:
            `x1 y1 x2 y2`, `cx cy w h` or `x1 y1 w h`, in any order, in one tensor;
            `score` and `class`, its id; or `classes`, a score for each, and maybe `objectness`;
            `keypoints`, `coefficients`, `angle`; `extras`: whichever of those the task has;
            `one`: a column of ones; `_`: one that is not read;
            `count`: a tensor that holds the number of rows in use;
            `image`: a first column that is 0, and is negative where the list ends.
        iou: the default threshold of the NMS that is still to do, or None if the model has selected.
        normalized: whether coordinates are fractions of the model, or None if the values are to tell.
        varying: the number of rows changes, and may be 0. Such rows are copied, and cannot go in a batch.
        by_class: there is no `class` column, but a tensor or a plane for each class.
        sized: the model scales its boxes by a size that it is fed, which may be the original image's.
        anchors_per_cell: where NMS is still to do, how many rows each cell may give.
        trains_lone_class: if not, the score of a model with one class is its objectness alone.
        scores: "logits", "probabilities", or None if the values are to tell.
        resize, class_agnostic, multi_label: the defaults of those options.
        rare: read it only if the values speak for it, or if no other form fits.
        by_name: read it only if its export is named, since values cannot prove it.

    Example:
        form = bd.Rows("class score x1 y1 x2 y2, count", iou=None, varying=True, resize="stretch")
    """

    tensors: str
    _: KW_ONLY
    normalized: Annotated[bool | None, Option()] = False
    varying: Switch = False
    by_class: Switch = False
    sized: Switch = False
    anchors_per_cell: Sequence[int] = (1,)
    trains_lone_class: Switch = True

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = checks.items("anchors_per_cell", self.anchors_per_cell, "a list of numbers")
        object.__setattr__(
            self, "anchors_per_cell", tuple(checks.whole("anchors_per_cell", n, 1, 64) for n in counts)
        )
        for rule in self._broken_rules():
            raise checks.refusal("tensors", self.tensors, rule)

    def _broken_rules(self) -> Iterator[str]:
        words = {word for tensor in self._declared for word in tensor}
        scoring = words & {"score", "class", "classes", "objectness"}
        if (
            not box_terms(self._box)
            or len(words & BOX_WORDS) != 4
            or {"classes", "extras", *TASK_ROLES} & {*self._box_span}
        ):
            yield "give one box, with its four columns in one tensor, and no classes or extras among them"
        if self.by_class and (len(self._declared) > 1 or words - BOX_WORDS - {SKIPPED} != {"score"}):
            yield "with by_class, give one tensor of a box and a score"
        if not self.by_class and scoring not in ({"score", "class"}, {"classes"}, {"classes", "objectness"}):
            yield "give score and class, or classes"
        if "count" in words and _COUNT not in self._declared:
            yield "a count is a tensor of its own"
        if "image" in words and not any(tensor[0] == "image" and tensor[1:] for tensor in self._declared):
            yield "the image comes first in a tensor of several columns"

    @cached_property
    def _declared(self) -> tuple[Words, ...]:
        return parsed(self.tensors, _WORDS)

    @cached_property
    def _box_span(self) -> Words:
        words = max(self._declared, key=lambda words: len(BOX_WORDS.intersection(words)))
        places = [place for place, word in enumerate(words) if word in BOX_WORDS] or [0]
        return words[places[0] : places[-1] + 1]

    @property
    def _box(self) -> str:
        return " ".join(word if word in BOX_WORDS else SKIPPED for word in self._box_span)

    @property
    def expects(self) -> str:
        return f"rows of ({self.tensors}){' for each class' * self.by_class}"

    def read(self, request: Request) -> Iterator[Reading]:
        if self.by_class:
            for table, known in class_tables(request, self._declared[0]):
                yield from self._read_table(request, table, known, None, None)
            return
        if any("objectness" in words for words in self._declared):
            # Older YOLOv5 exports add their raw heads, which say nothing more.
            request = replace(
                request, given=[one if one and one.array.ndim != 5 else None for one in request.given]
            )
        for basis, outputs in bases(request):
            for tensors in with_count(self._declared, len(outputs), request.options, basis):
                for order in permutations(outputs):
                    by_words = dict(zip(tensors, order, strict=True))
                    count = by_words.pop(_COUNT, None)
                    is_count = count is None or (count.array.size == 1 and count.may_be("count"))
                    if is_count and all(may_hold(output, words) for words, output in by_words.items()):
                        for axis_order, table in self._tables(
                            request, list(by_words.values()), list(by_words)
                        ):
                            yield from self._read_table(
                                request, table, {"axis_order": axis_order}, count, basis
                            )

    def _covers(self, request: Request, table: Table) -> int:
        """The rows of each cell, or 0 if they are not those of the model's cells."""
        counts = () if table.intake else self.anchors_per_cell
        return next((count for count in counts if level_grids(request.model_size, table.rows / count)), 0)

    def _tables(
        self, request: Request, outputs: Sequence[Output], tensors: Sequence[Words]
    ) -> list[tuple[str, Table]]:
        """Each way to see the tensors as one table, with the axis order that it takes."""
        # No kernel reads float64, so such a list is copied as a varying one is.
        if self.varying or (self.iou is None and any(output.array.dtype == float for output in outputs)):
            table = varying_table(request, outputs, tensors)
            return [(CHANNELS_LAST, table)] if table else []
        orders = (CHANNELS_LAST,) if self.iou is None or "image" in self.tensors else AXIS_ORDERS
        tables = [
            (order, table) for order in orders if (table := fixed_table(request, outputs, tensors, order))
        ]
        if request.options.axis_order:
            return tables
        return [(order, table) for order, table in tables if self._covers(request, table)] or [
            (order, table)
            for order, table in tables
            if all(part.channels < max(part.length, _MOST_CHANNELS) for part in table.parts)
        ]

    def _read_table(
        self, request: Request, table: Table, known: Choices, count: Output | None, basis: Part | None
    ) -> Iterator[Reading]:
        options, pairs = request.options, zip(table.tensors, table.parts, strict=True)
        has_other_cells = any(level_grids(request.model_size, table.rows / per_cell) for per_cell in (1, 3))
        if self.iou is not None and has_other_cells and not self.varying and not self._covers(request, table):
            return
        for widths in product(*(widths_of(words, part.channels, options, basis) for words, part in pairs)):
            columns = cut_up(table.parts, table.tensors, widths)
            if not self.trains_lone_class and "objectness" in columns and columns["classes"].channels == 1:
                columns["classes"] = columns.pop("objectness")
            task = task_of(columns, options, basis)
            # Most widths would fit some number of keypoints, so only COCO's needs no statement.
            if task and (
                task.get("keypoints", COCO_KEYPOINTS) == COCO_KEYPOINTS or expects_keypoints(options)
            ):
                classes = columns["classes"].channels if "classes" in columns else options.num_classes
                reading = self._reading(request, table, columns, task | {"num_classes": classes} | known)
                yield from self._in_each_unit(
                    request, replace(reading, basis=basis, ending=_ending(count, table))
                )

    def _reading(self, request: Request, table: Table, columns: Columns, choices: Choices) -> Reading:
        options, covers, is_selection = request.options, self._covers(request, table), self.iou is None
        doubt = _pose_doubt(options, columns, choices) or keypoint_doubt(choices, options)
        if is_selection:
            is_rare = covers > 0 and table.rows >= _SELECTION_LENGTHS.stop
        else:
            is_rare = not covers and max(table.parts[0].view.shape) >= _SELECTION_LENGTHS.start
            doubt = doubt or (
                None
                if covers
                else _size_doubt(request, columns["box"], min(self.anchors_per_cell, default=1))
            )
        # An end-to-end model may have been cut just before its selection.
        is_one_to_one = bool(options.end2end and covers and "classes" in columns)
        return Reading(
            Profile.DECODED_V1 if "classes" in columns else Profile.SELECTED_V1,
            Kind.SELECTION if is_selection else Kind.ANCHORS,
            [columns],
            choices | {"end2end": is_selection or is_one_to_one},
            self.params | (END_TO_END if is_one_to_one else {}),
            is_rare=is_rare or self.rare or is_one_to_one,
            doubt=doubt,
            per_cell=covers,
            intake=table.intake,
            taken=table.taken,
            given_rows=table.rows,
        )

    def _in_each_unit(self, request: Request, reading: Reading) -> Iterator[Reading]:
        """What the user states takes the place of what the form says, but another form may say just that."""
        options, own_format = request.options, checked_box_format("tensors", self._box)
        box_format = options.box_format or own_format
        own_units = [False, True] if self.normalized is None else [self.normalized]
        units = own_units if options.normalized is None else [options.normalized]
        if "angle" in reading.levels[0] and box_terms(box_format) != CENTRE_AND_SIZE:
            return
        if len(box_columns(box_format)) != len(self._box_span) and box_terms(box_format):
            return
        for kind, normalized in product(request.score_kinds(self.scores), units):
            choices = reading.choices | {"scores": kind, "normalized": normalized, "box_format": box_format}
            choices |= {"angle": "raw"} if "angle" in reading.levels[0] else {}
            is_rare = reading.is_rare or normalized not in own_units or box_format != own_format
            may_be_scaled = not (normalized or reading.basis) and (self.sized or options.image_pixels)
            plain = replace(reading, choices=choices | ({"image_pixels": False} if may_be_scaled else {}))
            yield replace(plain, is_rare=is_rare)
            if may_be_scaled:
                yield replace(plain, choices=choices | {"image_pixels": True}, is_rare=is_rare)
            if normalized and choices["task"] == Task.POSE:  # as Ultralytics' TFLite was, up to 8.3.25
                yield replace(plain, params={**plain.params, "keypoints_in_pixels": True}, is_rare=True)
