"""Whether a sample's numbers are of the kinds that a reading takes them for. Nothing is decoded yet."""

from collections.abc import Callable, Iterator

import numpy as np

from boxdecode.checks import Array
from boxdecode.conventions import BOX_LOGITS, SKIPPED, box_columns
from boxdecode.enums import Profile, ScoreActivation
from boxdecode.exports.forms.pyramids import STRIDES
from boxdecode.exports.matching.trial import Trial
from boxdecode.exports.outputs import Output
from boxdecode.exports.reading import SCORE_WORDS, Kind
from boxdecode.options import LOGITS
from boxdecode.samples import ENOUGH, correlation, distinct, median, quantile
from boxdecode.tensors.dtypes import is_quantized

Objections = Iterator[tuple[str, str]]  # the field at fault, and the reason

# Real normalised coordinates reach about 1.3. Between these two, the values do not tell.
SURELY_NORMALIZED, SURELY_PIXELS = 1.6, 4
_SLACK = 0.05  # for a probability that has been through a lower precision
_COARSEST_SCORE, _COARSEST_BOX = 0.1, 0.04  # steps, as shares of their ranges
_COARSEST_LOGIT = 2  # Such a step takes a score from 0.5 to 0.88.
_SPARE = {"one": "all ones", "best": "the best of the classes", "sum": "the sum of the classes"}


def _step(output: Output) -> float:
    """Its quantization's, even if the runtime has dequantized it. 0 if it has none."""
    if output.array.dtype.kind in "iu":
        return 0 if output.is_whole else output.quantization.scale
    return output.lattice_step


def _are_probabilities(values: Array, slack: float) -> bool:
    return bool(values.min(initial=0) >= -slack and values.max(initial=0) <= 1 + slack)


def _coordinates(trial: Trial) -> Array:
    """Of decoded boxes."""
    words = box_columns(trial.reading.choices["box_format"])
    values = trial.values("box")
    return values[:, [word != SKIPPED for word in words]] if SKIPPED in words else values


def _quantization_is_known(trial: Trial) -> Objections:
    ids = trial.reading.columns("class")
    for output in (part.output for part in trial.reading.parts if part.output.is_whole and part not in ids):
        if not is_quantized(dtype := output.array.dtype):
            yield output.field, f"got {dtype}, which is read only as class ids or a count"
        yield (
            f"quantization[{output.key!r}]",
            f"this {dtype} tensor has no entry; give its scale and zero point",
        )


def _ruined(output: Output, what: str) -> tuple[str, str]:
    is_stated = output.array.dtype.kind in "iu"
    reason = f"quantization with a scale of {_step(output):.3g} has destroyed its {what}"
    if is_stated and _step(output) > 1:
        reason += " (unless that is the scale's reciprocal)"
    cause = "one scale is shared by numbers of different ranges, so cut the model before its decode"
    return f"quantization[{output.key!r}]" if is_stated else output.field, f"{reason}: {cause}"


def steps_are_fine(trial: Trial) -> Objections:
    reading = trial.reading
    for part in reading.columns(*SCORE_WORDS) if reading.choices["scores"] != LOGITS else ():
        step = _step(part.output)
        is_shared = trial.reading.kind != Kind.HEADS and part.output is reading.levels[0]["box"].output
        # Else they may be logits, whose steps may be coarser.
        are_probabilities = is_shared if trial.is_blank else _are_probabilities(trial.values_of(part), step)
        if step > _COARSEST_SCORE and are_probabilities:
            yield _ruined(part.output, "scores")
    # Only BlazeFace's logits span so many hundreds that 8 bits need such steps.
    are_narrow = reading.choices["scores"] == LOGITS and reading.profile != Profile.BLAZEFACE_V1
    for part in reading.columns(*SCORE_WORDS) if are_narrow else ():
        if part.output.array.dtype.kind in "iu" and _step(part.output) > _COARSEST_LOGIT:
            yield _ruined(part.output, "scores")
    if reading.kind != Kind.HEADS and reading.choices["box_format"] != BOX_LOGITS:
        (boxes,) = reading.columns("box")
        is_small = 0 < _coordinates(trial).max(initial=0) <= SURELY_PIXELS
        if _step(boxes.output) > _COARSEST_BOX * (1 if is_small else max(trial.request.model_size)):
            yield _ruined(boxes.output, "boxes")
    for part in reading.columns("class"):
        if _step(part.output) > 1:
            yield _ruined(part.output, "class ids")


def _classes_stay_put(trial: Trial) -> Objections:
    """A keypoint moves with its box, and a class score does not."""
    if trial.reading.kind != Kind.ANCHORS or "classes" not in trial.reading.levels[0]:
        return
    for column in trial.values("classes").T[-3:]:
        if (
            np.count_nonzero(column) > len(column) / 2
            and correlation(trial.values("box")[:, 0], column) > 0.8
        ):
            reason = f"the last channels of {trial.field('classes')} move with its boxes, as keypoints do"
            yield "task", f"{reason}; state the task, and the number of keypoints"


def _scores_are_of_their_kind(trial: Trial) -> Objections:
    parts = trial.reading.columns(*SCORE_WORDS)
    strays = [
        part for part in parts if not _are_probabilities(trial.values_of(part), _SLACK + _step(part.output))
    ]
    are_few = trial.values_of(parts[0]).size < 5 * ENOUGH  # Then they do not overrule the user.
    if trial.reading.choices["scores"] != LOGITS:
        for part in strays:
            values = trial.values_of(part)
            value = values.max() if values.max() > 1 + _SLACK else values.min()
            yield part.output.field, f"its scores are read as probabilities, but one is {value:g}"
    elif not (strays or (trial.request.options.scores and are_few)):
        yield "scores", f"they are read as logits, but all lie in [0, 1] in {parts[0].output.field}"


def _class_ids_are_whole(trial: Trial) -> Objections:
    for part in trial.reading.columns("class"):
        ids = trial.values_of(part)
        if np.abs(ids - ids.round()).max(initial=0) > _step(part.output) / 2 + 1e-3:
            yield part.output.field, "it is read as holding class ids, but they are other numbers"


def _angles_are_radians(trial: Trial) -> Objections:
    if trial.reading.choices.get("angle") == "raw":
        angles = np.abs(trial.values("angle"))
        # A class rests at 0, and a background at 1.
        is_a_class = trial.is_a_networks and quantile(np.minimum(angles, abs(angles - 1)), 0.9) < 0.01
        if (is_a_class and not trial.request.options.num_classes) or (
            trial.reading.kind != Kind.HEADS and angles.max(initial=0) > 7
        ):
            yield trial.field("angle"), "it is read as holding angles in radians, but they are other numbers"


def _units_fit(trial: Trial) -> Objections:
    reading = trial.reading
    if reading.kind == Kind.HEADS or reading.choices["box_format"] == BOX_LOGITS:
        return
    values, field = _coordinates(trial), reading.levels[0]["box"].output.field
    reach, is_full = np.abs(values).max(initial=0), np.count_nonzero(values.any(axis=1)) >= ENOUGH
    if reading.choices["normalized"] and reach > SURELY_PIXELS:
        yield "normalized", f"the boxes of {field} reach {reach:g}, so they are not normalised"
    # A few small boxes do not overrule the user.
    is_small = 0 < reach <= SURELY_NORMALIZED and (is_full or trial.request.options.normalized is None)
    if is_small and not reading.choices["normalized"]:
        yield "normalized", f"the boxes of {field} reach only {reach:g}, so they are not in pixels"


def _spare_channels_are_explained(trial: Trial) -> Objections:
    """A channel that is not read must be what the form says, or the model does something else with it."""
    for level in trial.reading.levels:
        for word in level.keys() & _SPARE.keys():
            values, classes = trial.values_of(level[word])[:, 0], trial.values_of(level["classes"])
            step = _step(level["classes"].output)
            if word == "one":
                error = 1 - values[trial.values_of(level["box"]).any(axis=1)] - _SLACK
            elif word == "best":
                error = np.abs(values - classes.max(axis=1)) - step
            else:  # A sum is made before its terms are rounded.
                error = np.abs(values.clip(max=1) - classes.sum(axis=1).clip(max=1))
                error -= 2 * _SLACK + classes.shape[1] * step / 2
            if error.max(initial=0) > 0.01 + _step(level[word].output):
                yield level[word].output.field, f"a channel that should be {_SPARE[word]} is not"


def _has_dense_classes(trial: Trial) -> bool:
    # These have a background class, or two scores that may trade places.
    is_other = trial.reading.profile in (Profile.SSD_V1, Profile.RETINAFACE_V1, Profile.YUNET_V1)
    is_dense = trial.reading.kind in (Kind.HEADS, Kind.ANCHORS) and not is_other
    return is_dense and "classes" in trial.reading.levels[0] and trial.is_a_networks


def _objectness_is_objectness(trial: Trial) -> Objections:
    """Beside an objectness, classes learn from objects alone: they never rest, and each object has one."""
    if not (_has_dense_classes(trial) and "objectness" in trial.reading.levels[0]):
        return
    objectness, classes = trial.probabilities("objectness")[:, 0], trial.probabilities("classes")
    best = classes.max(axis=1)
    on_objects = best[objectness > 0.5]
    if median(best) < 0.01 or (len(on_objects) > 2 and median(on_objects) < 0.15):
        yield trial.field("classes"), "its classes do not behave as they do beside an objectness"
    if classes.shape[1] > 2 and (classes > 0.9).mean(axis=0).max() > 0.9:
        yield trial.field("classes"), "one of its classes stands for the background"


def _classes_are_classes(trial: Trial) -> Objections:
    if not _has_dense_classes(trial) or "objectness" in trial.reading.levels[0]:
        return
    count, field = trial.values("classes").shape[1], trial.field("classes")
    if count == 1:
        return
    first, others, last = (trial.probabilities("classes", some) for some in np.s_[:1, 1:, -1:])
    is_restless = median(others) > 0.05 and median(first) < median(trial.probabilities("classes")[:, 1:]) / 10
    if is_restless and not trial.request.options.num_classes:
        yield field, "its first class behaves as an objectness does"
    least = quantile(last, 0.1)
    never_rests = least > 0.02 and least > 10 * median(trial.probabilities("classes", np.s_[:-1]))
    if never_rests and not trial.request.options.num_classes:
        yield field, "its last class never rests, so it may be an angle; state the task or num_classes"
    if first.any() and np.array_equal(first, others):
        yield field, "its first class only repeats the best of the others"
    if count == 2 and not (others % 1).any() and len(distinct(first)) > 256:
        yield field, "its second class holds only whole numbers, as class ids do"


def _rows_are_as_wide_as_the_model(trial: Trial) -> Objections:
    """Decoded boxes cross the image once for each row of cells, which shows how many cells a row has."""
    if trial.reading.kind != Kind.ANCHORS or not trial.is_a_networks:
        return
    across, width = trial.values("box")[:, 0], trial.request.model_size[0]
    returns = np.flatnonzero(np.diff(across) < -np.ptp(across) / 2)[:9]
    period = int(median(np.diff(returns))) if len(returns) == 9 else 1
    is_grid = correlation(np.arange(8 * period) % period, across[: 8 * period]) > 0.9
    own = [
        -(-width // stride) * per_cell for stride in STRIDES for per_cell in (1, trial.reading.per_cell or 3)
    ]
    if is_grid and period not in own:
        reason = (
            f"got {trial.request.model_size}, but the boxes of {trial.field('box')} come in rows of {period}"
        )
        yield "model_size", f"{reason}; give the (width, height) that the model was fed"


def _lists_fold_at_the_models_width(trial: Trial) -> Objections:
    """Other sizes have as many priors. But in a list, a cell is most like the one that is a row on."""
    reading, boxes = trial.reading, trial.reading.levels[0]["box"]
    if not (reading.ports and reading.ports[0]["box"].grid != boxes.grid and trial.is_a_networks):
        return
    values, (rows, own), cells = trial.values("box"), boxes.grid, boxes.grid[0] * boxes.grid[1]
    channels, per_cell = values.T[:: max(values.shape[1] // 4, 1)], len(values) // cells

    def likeness(width: int) -> float:
        return float(
            median([correlation(one[width * per_cell :], one[: -width * per_cell]) for one in channels])
        )

    widths = [width for width in range(max(own // 4, 4), min(4 * own, cells // 4)) if cells % width == 0]
    if rows >= 4 and own in widths and likeness(best := max(widths, key=likeness)) > likeness(own) + 0.15:
        reason = (
            f"got {trial.request.model_size}, but the cells of {trial.field('box')} come in rows of {best}"
        )
        yield "model_size", f"{reason}, not {own}; give the (width, height) that the model was fed"


def _raw_boxes_are_raw(trial: Trial) -> Objections:
    """A convolution does not know where its cell is, so numbers that count the cells are decoded."""
    boxes = trial.reading.levels[0]["box"]
    if trial.reading.kind == Kind.HEADS and boxes.view.ndim == 3 and np.prod(boxes.grid) >= 10 * ENOUGH:
        columns = trial.all_values(boxes).T[:2]
        places = np.indices(boxes.grid).reshape(2, -1)[:, : columns.shape[1]]
        if all(max(correlation(place, column) for column in columns) > 0.97 for place in places):
            yield boxes.output.field, "its boxes are decoded already"


def _background_wins_a_softmax(trial: Trial) -> Objections:
    if trial.reading.params.get("score_activation") != ScoreActivation.SOFTMAX:
        return
    logits = trial.values("classes")
    best = logits.max(axis=1)
    # A crowd may take most queries, but never most priors.
    is_usual = (logits[:, 0] == best).mean() > 0.5
    if trial.reading.kind == Kind.QUERIES:
        is_usual = ((logits[:, -1] == best) & (best > -1)).mean() > 0.05
    if len(logits) >= ENOUGH and not is_usual:
        field = trial.reading.levels[0]["classes"].output.field
        yield field, "it is read through a softmax, but its background class seldom leads"


RULES_OF_STORAGE = (_quantization_is_known, steps_are_fine)  # These hold even for a blank sample.
# From the plainest mistake to the subtlest.
RULES: tuple[Callable[[Trial], Objections], ...] = (
    *RULES_OF_STORAGE,
    _units_fit,
    _classes_stay_put,
    _scores_are_of_their_kind,
    _class_ids_are_whole,
    _angles_are_radians,
    _spare_channels_are_explained,
    _raw_boxes_are_raw,
    _background_wins_a_softmax,
    _objectness_is_objectness,
    _classes_are_classes,
    _rows_are_as_wide_as_the_model,
    _lists_fold_at_the_models_width,
)
