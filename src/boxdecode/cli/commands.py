"""The commands and their help."""

from pathlib import Path
from typing import Any

import click

from boxdecode import __version__
from boxdecode.cli.flags import (
    FILE,
    FOLDER,
    NEW_FILE,
    capture_flags,
    decoder_file_flag,
    decoder_flags,
    decoder_flags_but,
    pixels_flag,
    size,
)
from boxdecode.cli.model_flags import input_quantization_flag, tolerance_flags

_FORMATS = ["jsonl", "coco", "coco-dataset"]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def boxdecode() -> None:
    """Turn a detector's raw outputs into boxes, keypoints, masks and proposals."""


@boxdecode.command()
@capture_flags
@click.option("--image-size", type=size, metavar="WxH", help="The original's size, if there is no photo.")
@click.option("--draw", type=NEW_FILE, help="Draw on the photo, and save it here.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option("--save", type=NEW_FILE, help="For raw buffers: save the lifecycle's outputs as .npz.")
@click.option("--wire", type=NEW_FILE, help="For raw buffers: save the vendor's payload.")
@decoder_flags
def decode(**arguments: Any) -> None:
    """Decode saved tensors: an .npz, some .npy files, or raw device buffers."""
    from boxdecode.cli.decode_command import decode_files

    decode_files(**arguments)


@boxdecode.command()
@click.argument("model", type=FILE)
@click.argument("inputs", nargs=-1, required=True, type=Path)
@click.option("--draw", type=FOLDER, help="Save an annotated copy of each photo and video here.")
@click.option("--out", type=NEW_FILE, help="Write the results here.  [default: standard output]")
@click.option("--format", "form", type=click.Choice(_FORMATS), default="jsonl", show_default=True)
@click.option("--annotations", type=FILE, help="With --format coco: take the ids from this COCO data set.")
@click.option("--tile", type=size, metavar="WxH", help="Run on tiles of this size, and merge the results.")
@click.option(
    "--overlap", type=float, help="With --tile: the share that neighbours have in common.  [default: 0.2]"
)
@decoder_file_flag
@pixels_flag
@input_quantization_flag
@decoder_flags
def run(**arguments: Any) -> int:
    """Run an ONNX or TFLite model on photos, folders of photos, and videos."""
    from boxdecode.cli.run_command import run_model

    return run_model(**arguments)


@boxdecode.command()
@capture_flags
@pixels_flag
@input_quantization_flag
@decoder_flags
def inspect(**arguments: Any) -> int:
    """Explain the outputs of a model, a capture or raw buffers, and point out likely mistakes."""
    from boxdecode.cli.inspect_command import inspect_files

    return inspect_files(**arguments)


@boxdecode.command()
@click.argument("model", type=FILE)
@click.option(
    "--out", type=NEW_FILE, required=True, help="The cut model. Its decoder goes beside it, as .toml."
)
@click.option(
    "--scores",
    type=click.Choice(["logits", "probabilities"]),
    default="logits",
    show_default=True,
    help="End the scores before or after their sigmoid.",
)
@click.option(
    "--axis-order",
    type=click.Choice(["channels_first", "channels_last", "nchw", "nhwc"]),
    help="Of the heads.  [default: as the graph has them]",
)
@click.option(
    "--best-score", is_flag=True, help="Add each cell's best score, by which the decoder skips cells."
)
@click.option("--image", "images", type=FILE, multiple=True, help="Prove the cut on this photo as well.")
@pixels_flag
@decoder_flags_but("scores", "axis_order")
def cut(**arguments: Any) -> None:
    """Cut the decode off an ONNX model, and prove how its heads are read."""
    from boxdecode.cli.cut_command import cut_model

    cut_model(**arguments)


@boxdecode.command()
@click.argument("reference", type=FILE)
@click.argument("candidate", type=FILE)
@click.argument("photos", nargs=-1, type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option("--draw", type=FOLDER, help="Save each photo here, with the two results side by side.")
@click.option(
    "--worst", type=click.IntRange(0), default=5, show_default=True, help="How many photos to list."
)
@tolerance_flags
@decoder_file_flag
@pixels_flag
@input_quantization_flag
@decoder_flags
def compare(**arguments: Any) -> int:
    """Measure what a candidate loses against a reference. Each is a model, or the JSON lines of `run`.

    The exit status is 0 if the loss is within every tolerance, and 1 if it is not.
    """
    from boxdecode.cli.compare_command import compare_files

    return compare_files(**arguments)
