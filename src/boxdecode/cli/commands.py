"""The commands and their help."""

from pathlib import Path
from typing import Any

import click

from boxdecode.cli.flags import FILE, FOLDER, NEW_FILE, capture_flags, decoder_flags, pixels_flag, size
from boxdecode.cli.model_flags import input_quantization_flag

_FORMATS = ["jsonl", "coco", "coco-dataset"]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="boxdecode")
def boxdecode() -> None:
    """Turn a detector's raw outputs into boxes, keypoints, masks and proposals."""


@boxdecode.command()
@capture_flags
@click.option("--image-size", type=size, metavar="WxH", help="The original's size, if there is no photo.")
@click.option("--draw", type=NEW_FILE, help="Draw on the photo, and save it here.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option("--layout", type=FILE, help="A TOML file that describes raw device buffers.")
@click.option("--save", type=NEW_FILE, help="With --layout: save the lifecycle's outputs as .npz.")
@click.option("--wire", type=NEW_FILE, help="With --layout: save the vendor's payload.")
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
    """Explain the outputs of a model or a capture, and point out likely mistakes."""
    from boxdecode.cli.inspect_command import inspect_files

    return inspect_files(**arguments)
