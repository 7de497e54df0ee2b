"""What all forms share, and the export that is a list of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, cast

from boxdecode import checks
from boxdecode.conventions import checked_pixels
from boxdecode.declaring import Option, declared
from boxdecode.enums import Resize
from boxdecode.exports.reading import Reading, Request
from boxdecode.options import OPTIONS, PROBABILITIES

END_TO_END = {"nms_iou_threshold": None, "multi_label": True}  # for a head that gives one box an object
Switch = Annotated[bool, Option()]


@dataclass(frozen=True, kw_only=True)
class Form:
    """One way in which a model's outputs may come, with its publisher's defaults."""

    iou: Annotated[float | None, Option()]
    scores: Annotated[str | None, Option(check=OPTIONS["scores"].checked)] = PROBABILITIES  # None: either
    resize: Annotated[Resize | str, Option()] = Resize.LETTERBOX
    class_agnostic: Switch = False
    multi_label: Switch = False
    rare: Switch = False  # It is read only if the values speak for it, or if no other form fits.
    by_name: Switch = False  # It is read only if its export is named, since values cannot prove it.

    def __post_init__(self) -> None:
        for name, option in declared(cast(type, type(self))).items():
            if (value := getattr(self, name)) is not None or NoneType not in option.kinds:
                option.checked(name, value)

    def read(self, request: Request) -> Iterator[Reading]:
        """Every reading that fits the shapes."""
        raise NotImplementedError

    @property
    def expects(self) -> str:
        """Its tensors, for a refusal."""
        raise NotImplementedError

    @property
    def params(self) -> dict[str, Any]:
        """Its defaults, by field of `Params`."""
        return {
            "nms_iou_threshold": self.iou,
            "resize": Resize(self.resize),
            "class_agnostic": self.class_agnostic,
            "multi_label": self.multi_label,
        }


@dataclass(frozen=True)
class Export:
    """The forms that one exporter or runtime returns. Give it to a `Decoder` as `export`.

    Args:
        name: what `decoder.export` and refusals call it.
        forms: `Rows` and `Heads`. The outputs may be in any one of them.
        pixels: what the model is fed, as for a `Preprocessor`; None if that varies.
        fill: the level, 0 to 255, with which its images are padded.

    Example:
        ours = bd.Export("ours", [bd.Rows("class score y1 x1 y2 x2", iou=None, normalized=True)])
    """

    name: str
    forms: Sequence[Form]
    pixels: Any = "unit"
    fill: int = 114

    def __post_init__(self) -> None:
        forms = checks.items("forms", self.forms, "a list of Rows or Heads")
        if not forms or not all(isinstance(form, Form) for form in forms):
            raise checks.refusal("forms", self.forms, "give a list of Rows or Heads")
        if not isinstance(self.name, str):
            raise checks.refusal("name", self.name, "give a string")
        if self.pixels is not None:
            object.__setattr__(self, "pixels", checked_pixels(self.pixels))
        checks.whole("fill", self.fill, 0, 255)
        object.__setattr__(self, "forms", forms)
