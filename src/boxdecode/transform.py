"""How an image was fitted to the model. One transform maps boxes, keypoints and masks back."""

from dataclasses import dataclass
from typing import Any

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.enums import Resize


def _pair(field: str, value: Any, least: float) -> tuple[float, float]:
    if not hasattr(value, "__len__"):
        value = value, value
    parts = checks.items(field, value, "a number, or one for x and one for y", 2)
    x, y = (checks.number(field, part, least, checks.SIDE_LIMIT) for part in parts)
    return x, y


@dataclass(frozen=True, init=False)
class Transform:
    """How an image was fitted to the model: `model = image * scale + offset`, along x and y.

    Args:
        image_size: the original's (width, height).
        scale: model pixels for each pixel of the image: one number, or (x, y).
        offset: where the image's top left corner lies in the model's input. It is negative for a crop.

    Attributes:
        image_size, offset: as above.
        content_size: the whole image's (width, height), in model pixels.

    Example:
        crop = bd.Transform((1920, 1080), scale=1, offset=(-640, -320))  # the crop at (640, 320)
        found = decoder(outputs, transform=crop)
    """

    image_size: Size
    content_size: tuple[float, float]
    offset: tuple[float, float]

    def __init__(
        self,
        image_size: Size,
        scale: float | tuple[float, float] = 1,
        offset: float | tuple[float, float] = 0,
    ) -> None:
        width, height = checks.size("image_size", image_size)
        x_scale, y_scale = _pair("scale", scale, 1 / checks.SIDE_LIMIT)
        offset = _pair("offset", offset, -checks.SIDE_LIMIT)
        content = width * x_scale, height * y_scale
        vars(self).update(image_size=(width, height), content_size=content, offset=offset)

    @classmethod
    def fit(cls, image_size: Size, model_size: Size, resize: Resize | str = Resize.LETTERBOX) -> Transform:
        """The transform of one of the usual ways to resize.

        Args:
            image_size: the original's (width, height).
            model_size: the (width, height) of the model's input.
            resize: "letterbox", "top_left", "pad" or "stretch"; see `Resize`.

        Example:
            assert bd.Transform.fit((1920, 1080), (640, 640)).offset == (0, 140)
        """
        image, model = checks.size("image_size", image_size), checks.size("model_size", model_size)
        resize = checks.choice("resize", resize, Resize)
        gain = min(model[0] / image[0], model[1] / image[1])
        gain = min(gain, 1) if resize == Resize.PAD else gain
        content: tuple[float, float] = max(1, round(image[0] * gain)), max(1, round(image[1] * gain))
        offset: tuple[float, float] = 0, 0
        if resize == Resize.STRETCH:
            content = model
        elif resize == Resize.LETTERBOX:
            offset = (model[0] - content[0]) // 2, (model[1] - content[1]) // 2
        elif resize == Resize.WARP:
            content = image[0] * gain, image[1] * gain
            offset = (model[0] - content[0]) / 2, (model[1] - content[1]) / 2
        fitted = object.__new__(cls)  # By way of a scale, the content's size would not stay whole.
        vars(fitted).update(image_size=image, content_size=content, offset=offset)
        return fitted

    @property
    def scale(self) -> tuple[float, float]:
        """Model pixels for each pixel of the image, as (x, y)."""
        return self.content_size[0] / self.image_size[0], self.content_size[1] / self.image_size[1]


def checked_transform(field: str, value: Any) -> Transform:
    if not isinstance(value, Transform):
        raise checks.refusal(field, value, "give a Transform, such as the one that letterbox() returns")
    return value
