"""The flags of the commands that feed a model."""

import click


def _scale_and_zero_point(text: str) -> tuple[float, int]:
    scale, _, zero_point = text.partition(",")
    return float(scale), int(zero_point)


input_quantization_flag = click.option(
    "--input-quantization",
    type=_scale_and_zero_point,
    metavar="SCALE,ZERO",
    help="The input's quantization, if the model does not state it.",
)
