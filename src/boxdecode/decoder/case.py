"""A case is all that a `Decoder` needs for outputs of one set of shapes and strides."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from boxdecode.checks import Size
from boxdecode.decoder.naming import with_classes, without_classes
from boxdecode.decoder.pool import WorkerPool
from boxdecode.decoder.worker import Setup
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import exports_meant
from boxdecode.exports.intake import Arrays
from boxdecode.exports.matching.advice import differences
from boxdecode.exports.matching.choose import Choice, Knowledge, Progress, choose, choose_again
from boxdecode.exports.matching.trial import SURE
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.exports.to_plan import asked_settings, plan_reading
from boxdecode.options import CLASS_OPTIONS, as_arguments
from boxdecode.params import TWINS, Params
from boxdecode.planning.plan import Plan
from boxdecode.records import record
from boxdecode.results.detections import Detections
from boxdecode.transform import Transform

_GLANCES = 16


def _agree(results: Sequence[Detections]) -> bool:
    first = results[0]
    return not any(results) or all(
        first.xyxy.tobytes() == other.xyxy.tobytes() and first.class_id.tobytes() == other.class_id.tobytes()
        for other in results[1:]
    )


@record
class Case:
    """Until it is settled, the readings that are left decode each frame, to see when one is worth judging."""

    pools: Mapping[Hashable, WorkerPool]  # by the identity of their readings
    watchers: Sequence[WorkerPool]  # those that decode each frame
    progress: Progress
    export: str
    summary: str
    is_of_heads: bool
    boxes_index: (
        int | None
    )  # of the output that holds the finest boxes, unless it has rows that are not in use
    tensors: Sequence[tuple[tuple[int, ...], Any] | None] = ()  # one frame's shapes and dtypes
    blank: Hashable = None  # the fingerprint of a blank sample
    pixels: Any = None  # its form's, where they are not its export's

    @property
    def pool(self) -> WorkerPool:
        return next(iter(self.pools.values()))

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge(self.pools.keys(), self.progress)

    def results(
        self, arrays: Arrays, image_size: Size | None, transform: Transform | None
    ) -> list[Detections]:
        """Each reading's; none if one of them cannot decode the frame."""
        results = []
        with suppress(BoxDecodeError):
            for pool in self.watchers:
                if (found := pool.run(arrays, image_size, transform)) is None:
                    break
                results.append(found)
        return results if len(results) == len(self.watchers) else []

    def fingerprint(self, arrays: Arrays, results: Sequence[Detections]) -> Hashable:
        """A few box elements, and the best scores. While they stay the same, so most likely does the rest."""
        boxes: Any = () if self.boxes_index is None else arrays[self.boxes_index]
        glance = boxes.flat[:: boxes.size // _GLANCES | 1].tobytes() if len(boxes) else b""
        return glance, *[found.confidence[0] if found else None for found in results]

    def run(self, arrays: Arrays, image_size: Size | None, transform: Transform | None) -> Detections | None:
        """None if the arrays are not those planned for, or if the judge should see this frame."""
        results = self.results(arrays, image_size, transform)
        if not results:
            return None
        found = results[0]
        if self.progress == Progress.BLANK:
            return found if self.fingerprint(arrays, results) == self.blank else None
        has_objects = self.progress == Progress.EMPTY and found and found.confidence[0] >= SURE
        return found if _agree(results) and not has_objects else None


def pixels_of(case: Case, stated: Any) -> Any:
    """`stated` is the option `export`."""
    return case.pixels or next(one.pixels for one in exports_meant(stated) if one.name == case.export)


def kept_settings(params: Params) -> dict[str, Any]:
    """What a plan keeps, by the decoder's keywords."""
    usual = ("confidence", "iou", "max_detections", "multi_label", "class_agnostic", "resize", "mode")
    settings = {name: getattr(params, TWINS[name]) for name in usual}
    own = ("mask_threshold", "candidates_per_level", "nms_radius", "border")
    optional = {name: getattr(params, name) for name in (*CLASS_OPTIONS, *own)}
    optional["rcnn_per_level_topk"] = params.rcnn_per_level_topk or None
    optional["skip_cells"] = params.skip_cells or None
    return settings | {name: value for name, value in optional.items() if value is not None}


def _summary(readings: Sequence[Reading], plan: Plan) -> str:
    reading, params = readings[0], plan.params
    settings: dict[str, Any] = {
        "export": reading.export,
        "profile": params.profile,
        "model_size": params.model_input_size,
    }
    settings |= {
        name: value for name, value in reading.choices.items() if name != "priors" and value is not None
    }
    settings |= dict.fromkeys(differences(readings), "set by the first real frame")
    settings |= kept_settings(params)
    is_selected = reading.kind == Kind.SELECTION and params.nms_iou_threshold is None
    return as_arguments(settings) + "; the model has selected its boxes, so no NMS runs" * is_selected


def _new_pool(request: Request, reading: Reading) -> WorkerPool:
    asked = asked_settings(request.options, reading.profile, reading.params, reading.choices["num_classes"])
    plan, wiring = plan_reading(request, reading, without_classes(asked))
    plan, names = with_classes(plan, asked, request.options.names, reading.export)
    count = reading.choices["num_classes"]  # Selected rows do not show it, and may have more than are named.
    setup = Setup(
        plan,
        wiring,
        names,
        count or (max(names) + 1 if names else None),
        reading.intake,
        reading.ending,
        reading.choices.get("image_pixels", False),
    )
    return WorkerPool(setup)


def _new_case(choice: Choice, earlier: Case | None) -> Case:
    """With those readings that the options fit. `earlier` is one for the same shapes and strides."""
    pools, readings, refusals = {}, [], []
    for reading in choice.readings:
        try:
            kept = earlier and earlier.pools.get(reading.identity)
            pools[reading.identity] = kept or _new_pool(choice.request, reading)
            readings.append(reading)
        except BoxDecodeError as refusal:
            refusals.append(refusal)
    if not readings or (readings[0].is_rare and not choice.readings[0].is_rare):
        raise refusals[0]
    plan, index = (
        pools[readings[0].identity].plan,
        None if readings[0].ending else readings[0].parts[0].output.index,
    )
    is_of_heads = readings[0].kind == Kind.HEADS
    # Only a network's frame can speak for a rare reading, and that changes a blank one's fingerprint.
    usual = [reading for reading in readings if not (reading.is_rare and choice.progress == Progress.BLANK)]
    watchers = [pools[reading.identity] for reading in usual or readings]
    tensors = [(one.array.shape, one.array.dtype) if one else None for one in choice.request.given]
    summary = _summary(readings, plan)
    case = Case(pools, watchers, choice.progress, readings[0].export, summary, is_of_heads, index, tensors)
    case = replace(case, pixels=getattr(readings[0].form, "pixels", None))
    if case.progress != Progress.BLANK:
        return case
    arrays = choice.request.arrays
    return replace(
        case, blank=case.fingerprint(arrays, case.results(arrays, choice.request.model_size, None))
    )


def _without_leading_ones(shape: Sequence[int]) -> list[int]:
    return list(dropwhile(lambda length: length == 1, shape))


def _check_same_model(request: Request, first: WorkerPool) -> None:
    """Only another input size changes a tensor's shape, and nothing changes its dtype."""
    planned_size = first.plan.params.model_input_size
    if first.setup.rows_vary:
        return
    for output, slot in zip(request.given, first.setup.wiring.inputs, strict=False):
        if output is None or not slot.is_used:
            continue
        array = output.array
        is_same_shape = _without_leading_ones(array.shape) == _without_leading_ones(slot.layout.shape)
        if array.dtype != slot.dtype or (request.model_size == planned_size and not is_same_shape):
            reason = f"got {array.dtype} {array.shape}, not {slot.dtype} {slot.layout.shape}"
            mend = "for several frames call decoder.batch(), and for another input size give model_size"
            raise BoxDecodeError(slot.name, f"{reason}; {mend}")


def _check_same_strides(case: Case, first: Case) -> None:
    """Raw heads of the wrong size would pass every other test, since all their boxes grow alike."""
    ours, planned = case.pool.plan, first.pool.plan
    if case.is_of_heads and ours.recipe.levels[0].strides != planned.recipe.levels[0].strides:
        reason = f"got {ours.params.model_input_size}, but these heads are not this model's at that size"
        raise BoxDecodeError("model_size", f"{reason}; give the (width, height) that it was fed")


def read_case(request: Request, first: Case | None, earlier: Case | None) -> Case:
    """`first` is the decoder's first case, and `earlier` an unsettled one for these shapes and strides."""
    if first is None:
        return _new_case(choose(request), None)
    _check_same_model(request, first.pool)
    if first.progress == Progress.SETTLED and request.model_size == first.pool.plan.params.model_input_size:
        return _new_case(choose_again(request, first.knowledge), None)
    case = _new_case(choose(request, first.knowledge), earlier)
    if len(case.pools) > 1 and case.run(request.arrays, request.image_size, None) is None:
        case = _new_case(choose(request, case.knowledge, must_choose=True), case)
    _check_same_strides(case, first)
    return case
