"""What a profile is, what it hands to the plan, and the channel arithmetic that most share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from boxdecode.abi.job import Rule
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.params import Mode, Params, ScoreActivation, Task
from boxdecode.tensors.port import Channels, Port
from boxdecode.transform import Resize


@dataclass(frozen=True)
class HeadPorts:
    boxes: Port
    scores: Port
    extra: Port | None
    auxiliary: Port | None
    auxiliary_width: int  # channels an anchor; 0 for detection


@dataclass(frozen=True)
class Level:
    """One head, as the kernels read it."""

    channels: Mapping[str, Channels]  # by role: boxes, scores, extra, auxiliary
    strides: tuple[float, float]
    anchors: int = 1  # a cell
    priors: Array | None = None
    exponentials: Array | None = None

    @property
    def grid(self) -> tuple[int, int]:
        return self.channels["boxes"].port.grid

    @property
    def anchor_count(self) -> int:
        return self.grid[0] * self.grid[1] * self.anchors


@dataclass(frozen=True)
class KeypointRule:
    """A coordinate is `(cell * cell_weight + shift + offset * gain) * stride`."""

    cell_weight: float = 1
    shift: float = 0
    gain: float = 1
    is_sigmoid: bool = True  # for visibility
    is_in_pixels: bool = False  # Then the stride is 1.


DECODED_KEYPOINTS = KeypointRule(cell_weight=0, is_sigmoid=False)
KEYPOINTS_IN_PIXELS = replace(DECODED_KEYPOINTS, is_in_pixels=True)
IN_ORDER = (0, 1, 2, 3)


@dataclass(frozen=True)
class Recipe:
    levels: Sequence[Level]
    formula: str  # from `kernels.boxes`
    rule: Rule = Rule.CLASS
    background: int | None = None
    columns: tuple[int, ...] = IN_ORDER  # the box channel of each of the formula's terms
    cell_offset: float = 0.5
    keypoint_rule: KeypointRule = KeypointRule()
    level_areas: Array | None = None  # where each pyramid level but the first begins
    # These replace the family's defaults, where the tensors decide them.
    activation: ScoreActivation | None = None
    iou: float | None = None


@dataclass(frozen=True)
class Family:
    prepare: Callable[[Params, Sequence[HeadPorts]], Recipe]
    tasks: tuple[Task, ...] = (Task.DETECTION,)
    general_tasks: tuple[Task, ...] = ()
    activations: tuple[ScoreActivation, ...] = (ScoreActivation.SIGMOID, ScoreActivation.IDENTITY)
    resize: Resize = Resize.LETTERBOX
    iou: float | None = 0.45
    options: tuple[str, ...] = ()  # its own fields of `Params`
    # The IoU thresholds that `device` mode takes as "no NMS".
    skips_device_nms: Callable[[float], bool] = lambda _iou: False


def share_channels(
    params: Params, head: HeadPorts, widths: Mapping[str, int], anchors: int = 1
) -> dict[str, Channels]:
    """Give each role its channels. Roles on one port follow each other, in this order, anchor by anchor."""
    if head.extra is not None and "extra" not in widths:
        reason = f"got extra_input={head.extra.index}; {params.profile} has no such port"
        raise BoxDecodeError("heads", reason)
    widths = {**widths, "auxiliary": head.auxiliary_width} if head.auxiliary_width else widths
    ports: dict[str, Port] = {role: getattr(head, role) or head.scores for role in widths}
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


def grid_strides(params: Params, head: HeadPorts) -> tuple[float, float]:
    (width, height), (rows, columns) = params.model_input_size, head.boxes.grid
    if width != height and width * columns == height * rows:
        reason = f"got {(width, height)}, but {head.boxes.field} is {columns} cells wide and {rows} high"
        raise BoxDecodeError("model_input_size", f"{reason}; give (width, height)")
    return width / columns, height / rows


def refuse_on_device(params: Params, field: str, reason: str) -> None:
    if params.mode == Mode.DEVICE:
        raise BoxDecodeError(field, f'{reason}; mode="general" admits it')
