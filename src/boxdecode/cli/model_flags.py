"""The flags of the commands that feed a model."""

import click

from boxdecode.cli.flags import all_of
from boxdecode.comparing.tolerances import MARGIN, MATCH_IOU, MEASURES


def _scale_and_zero_point(text: str) -> tuple[float, int]:
    scale, _, zero_point = text.partition(",")
    return float(scale), int(zero_point)


input_quantization_flag = click.option(
    "--input-quantization",
    type=_scale_and_zero_point,
    metavar="SCALE,ZERO",
    help="The input's quantization, if the model does not state it.",
)


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:  # click's own range lets NaN through, which no loss exceeds.
        raise click.BadParameter(f"got {text}; give a number from 0 to 1")
    return float(text)


def _fraction_flag(name: str, default: float, text: str) -> object:
    flag = f"--{name.replace('_', '-')}"
    return click.option(flag, type=_fraction, metavar="0..1", default=default, show_default=True, help=text)


tolerance_flags = all_of(
    *(
        _fraction_flag(f"max_{name}", one.limit, f"The limit of {one.meaning}.")
        for name, one in MEASURES.items()
    ),
    _fraction_flag("match_iou", MATCH_IOU, "The least IoU of two boxes of one object."),
    _fraction_flag(
        "margin", MARGIN, "An unmatched object this near the least score is borderline, and no loss."
    ),
)
