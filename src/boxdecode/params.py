"""What the lifecycle is to decode. These are plain records: `check_inference` judges them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Annotated, Any, Literal

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.declaring import Option, declared
from boxdecode.enums import Mode, Profile, Resize, ScoreActivation, Task
from boxdecode.options import OPTIONS
from boxdecode.tensors.quantization import Quantization
from boxdecode.transform import Transform, checked_transform


@dataclass(frozen=True)
class Head:
    """The input ports of one level, by their positions. A combined head names one port more than once.

    Args:
        boxes_input: the port of the boxes' channels.
        scores_input: the port of the classes' scores.
        extra_input: objectness or class ids, as the profile has it.
        auxiliary_input: keypoints, mask coefficients or the angle; for "segmentation_pose", a list of the
            coefficients' port and the keypoints'.
        sizes_input: widths and heights, where `boxes_input` holds only the centres.
        bound_input: each anchor's best score or sum of probabilities, for `skip_cells`.

    Example:
        heads = [bd.Head(boxes_input=port, scores_input=port + 1) for port in (0, 2, 4)]
    """

    boxes_input: int
    scores_input: int
    extra_input: int | None = None
    auxiliary_input: int | Sequence[int] | None = None
    sizes_input: int | None = None
    bound_input: int | None = None


def _quantization(field: str, value: Any) -> dict[int, Any]:
    """Its entries are checked with their ports."""
    if not isinstance(value, Mapping | None):
        raise checks.refusal(field, value, "give a dict from input port to Quantization")
    return dict(value or {})


def _iou(field: str, value: Any) -> float | str | None:
    return value if value is None or str(value) == "auto" else checks.fraction(field, value)


def _variances(field: str, value: Any) -> tuple[float, ...]:
    return tuple(checks.number(field, one, 0, 100) for one in checks.items(field, value, "(centre, size)", 2))


@dataclass(frozen=True, kw_only=True)
class Params:
    """The settings of `check_inference`, by keyword. All are listed in docs/lifecycle.md#params.

    Args:
        profile: the family of the heads; see `Profile`.
        model_input_size: the (width, height) of the model's input.
        num_classes: how many classes it has.
        heads: a `Head` for each level.

    Example:
        bd.Params(profile="yolo_dfl_v1", model_input_size=(640, 640), num_classes=80, heads=[bd.Head(0, 1)])
    """

    # A field without an `Option` of its own has that of its twin among the decoder's keywords.
    profile: Annotated[Profile | str, Option()]
    model_input_size: Size
    num_classes: int
    heads: Annotated[Sequence[Head], Option(check=partial(checks.items, what="a list of Head"))]
    task: Task | str = Task.DETECTION
    mode: Mode | str = Mode.DEVICE
    quantization: Annotated[Mapping[int, Quantization | tuple[float, int]], Option(check=_quantization)] = (
        field(default_factory=dict)
    )

    original_image_size: Annotated[Size | None, Option(check=checks.size)] = None
    resize: Resize | str | None = None
    transform: Annotated[Transform | None, Option(check=checked_transform)] = None

    rcnn_per_level_topk: int = 0  # only for proposals
    max_detections: int = 300
    score_activation: Annotated[ScoreActivation | str | None, Option()] = None
    detection_threshold: float = 0.25
    class_confidence: Mapping[int, float] | None = None  # replaces the threshold for those classes
    nms_iou_threshold: Annotated[float | Literal["auto"] | None, Option(check=_iou)] = "auto"
    class_agnostic: bool = False
    multi_label: bool = False
    classes: Sequence[int] | None = None
    keypoints: int = 17
    skip_cells: bool = False  # read classes only where a head's `bound_input` may pass

    # Each of these belongs to some profiles or tasks, and the others refuse it.
    mask_basis_input: Annotated[int | None, Option(least=0)] = None
    mask_threshold: float | None = None  # for the masks of `Detections`; `execute` gives probabilities
    pose_classes: Sequence[int] | None = None
    candidates_per_level: int | None = None
    nms_radius: int | None = None
    border: int | None = None
    angle: str | None = None
    anchors: Any = None
    anchor_scale: float | None = None
    scale_xy: float | Sequence[float] | None = None
    ssd_recipe: str | None = None
    priors: Any = None
    variances: Annotated[tuple[float, float] | None, Option(check=_variances)] = None
    clamp: Annotated[float | None, Option(check=partial(checks.number, least=0.01, most=80))] = None
    box_format: str | None = None
    normalized: bool = False
    bins: Annotated[int | None, Option(least=2, most=1024)] = None
    cell_offset: float | None = None
    keypoints_in_pixels: Annotated[bool, Option()] = False

    @property
    def least_threshold(self) -> float:
        """No class keeps a lower score."""
        return min([self.detection_threshold, *(self.class_confidence or {}).values()])


_FIELDS = {field.name: field for field in fields(Params)}
# The field that each of the decoder's keywords sets, if there is one
TWINS = {name: option.param or name for name, option in OPTIONS.items() if (option.param or name) in _FIELDS}
_OPTIONS = {twin: OPTIONS[name] for name, twin in TWINS.items()} | declared(Params)


def checked_params(params: Params) -> Params:
    given = {
        name: value
        for name, value in vars(params).items()
        if value is not None or _FIELDS[name].default is not None
    }
    return replace(params, **{name: _OPTIONS[name].checked(name, value) for name, value in given.items()})
