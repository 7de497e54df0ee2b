"""What a profile is, what it hands to the plan, and the channel arithmetic that most share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from boxdecode.abi.job import Rule
from boxdecode.checks import Array
from boxdecode.enums import Mode, Resize, ScoreActivation, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.params import Params
from boxdecode.records import record
from boxdecode.tensors.port import Channels

# A head's ports by role: "boxes", "scores", any "extra", "sizes" and "bound", and one for each task that has
# channels. Only the bound's and the tasks' have a count as yet.
Roles = Mapping[str, Channels]


@record
class Level:
    """One head, with each role's channels found, and its priors."""

    channels: Roles
    strides: tuple[float, float]  # from the formula's units to model pixels
    anchors: int = 1  # a cell
    priors: Array | None = (
        None  # (width, height) for each anchor of a cell, or (cx, cy, w, h) for every anchor
    )
    prior_step: float = 1  # between cells, in the formula's units
    table_steps: Array | None = None  # the same for each row of a table of priors, where that is known
    cell_scale: float = 1  # how many cells wide the range of an anchor's centre is

    @property
    def grid(self) -> tuple[int, int]:
        return self.channels["boxes"].port.grid

    @property
    def anchor_count(self) -> int:
        return self.grid[0] * self.grid[1] * self.anchors

    @property
    def has_prior_table(self) -> bool:
        return self.priors is not None and self.priors.shape[1] == 4


@record
class KeypointRule:
    """A coordinate is `(prior's centre * weight + shift + offset * gain * prior's size) * stride`."""

    weight: float = 1
    shift: float = 0
    gain: float = 1
    is_sigmoid: bool = True  # for visibility
    is_in_pixels: bool = False  # Then the stride is 1.


DECODED_KEYPOINTS = KeypointRule(weight=0, is_sigmoid=False)
KEYPOINTS_IN_PIXELS = replace(DECODED_KEYPOINTS, is_in_pixels=True)
IN_ORDER = (0, 1, 2, 3)


@record
class Recipe:
    """What a family makes of one model's heads: the levels, and the coder of their boxes."""

    levels: Sequence[Level]
    formula: str  # a kernel's name
    rule: Rule = Rule.CLASS
    background: int | None = None
    columns: tuple[int, ...] = IN_ORDER  # the box channel of each of the formula's terms
    cell_offset: float = 0.5  # where in its cell an anchor stands
    variances: tuple[float, float] = (1, 1)  # factors of the deltas: for the centre, and for the size
    clamp: float = math.inf  # the greatest log of a size over its prior's
    keypoint_rule: KeypointRule = KeypointRule()
    is_anchor_free: bool = False  # Its boxes are distances, and any priors' sizes are only their unit.
    clips: bool = False  # to the model, before NMS
    blends: bool = False  # NMS gives the mean of the boxes that it would suppress.
    # These replace the family's defaults, where the tensors decide them.
    activation: ScoreActivation | None = None
    iou: float | None = None
    # What the family took for its options that `Params` left open. A saved decoder spells these out.
    taken: Mapping[str, Any] = field(default_factory=dict)

    @property
    def anchor_count(self) -> int:
        return sum(level.anchor_count for level in self.levels)


@record
class Family:
    """One profile: what it admits, its defaults, and how it prepares a recipe."""

    prepare: Callable[[Params, Sequence[Roles]], Recipe]
    tasks: tuple[Task, ...] = (Task.DETECTION,)
    general_tasks: tuple[Task, ...] = ()  # those that only `general` mode admits
    activations: tuple[ScoreActivation, ...] = (ScoreActivation.SIGMOID, ScoreActivation.IDENTITY)
    resize: Resize = Resize.LETTERBOX
    iou: float | None = 0.45
    options: tuple[str, ...] = ()  # its own fields of `Params`
    # The IoU thresholds that `device` mode takes as "no NMS".
    skips_device_nms: Callable[[float], bool] = lambda _iou: False


def share_channels(
    params: Params, head: Roles, widths: Mapping[str, int], anchors: int = 1
) -> dict[str, Channels]:
    """Give each role its channels. Roles on one port follow each other, in this order, anchor by anchor."""
    for role in ("extra", "sizes"):
        if role in head and role not in widths:
            reason = f"got {role}_input={head[role].port.index}"
            raise BoxDecodeError("heads", f"{reason}; {params.profile} has no such port")
    widths = {**widths, **{role: channels.count for role, channels in head.items() if channels.count}}
    ports = {role: head.get(role, head["scores"]).port for role in widths}
    channels = {}
    for port in dict.fromkeys(ports.values()):
        roles = [role for role in widths if ports[role] == port]
        group, first = sum(widths[role] for role in roles), 0
        if port.channels != anchors * group:
            parts = " + ".join(f"{widths[role]} for {role}" for role in roles)
            needed = parts if anchors == 1 else f"{anchors} anchors of {parts}"
            mend = f"check the port numbers, and num_classes={params.num_classes}"
            reason = f"got {port.channels} channels; {params.profile} needs {needed}"
            raise BoxDecodeError(port.field, f"{reason}; {mend}")
        for role in roles:
            channels[role] = Channels(port, first, widths[role], group)
            first += widths[role]
    return channels


def grid_strides(params: Params, head: Roles) -> tuple[float, float]:
    (width, height), (rows, columns) = params.model_input_size, (port := head["boxes"].port).grid
    if width != height and width * columns == height * rows:
        reason = f"got {(width, height)}, but {port.field} is {columns} cells wide and {rows} high"
        raise BoxDecodeError("model_input_size", f"{reason}; give (width, height)")
    return width / columns, height / rows


def refuse_on_device(params: Params, field: str, reason: str) -> None:
    if params.mode == Mode.DEVICE:
        raise BoxDecodeError(field, f'{reason}; mode="general" admits it')
