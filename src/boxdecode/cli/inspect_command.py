"""`boxdecode inspect`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from boxdecode.checks import Array
from boxdecode.cli.findings import TENSOR_COLUMNS, describe_tensor, take_census
from boxdecode.cli.flags import decoder_options
from boxdecode.cli.report import print_table
from boxdecode.cli.text import printable
from boxdecode.decoder.decoder import Decoder
from boxdecode.detector.detector import Detector
from boxdecode.detector.feeding import fed_options
from boxdecode.errors import BoxDecodeError
from boxdecode.sources.captures import read_capture
from boxdecode.sources.files import read_photo
from boxdecode.sources.onnx_model import MODEL_ENDINGS, OnnxModel

NOT_READABLE = 1


def _print_tensors(tensors: Mapping[Any, Array], quantization: Mapping[Any, Any]) -> list[str]:
    """Returns what looks wrong with them."""
    rows, mistakes = [], []
    for name, array in tensors.items():
        row, found = describe_tensor(name, array, quantization.get(name))
        rows.append(row)
        mistakes += found
    print_table(TENSOR_COLUMNS, rows, text_columns=3)
    return mistakes


def inspect_files(
    files: Sequence[Path],
    only: Sequence[str],
    image: Path | None,
    pixels: str | None,
    input_quantization: Any,
    **flags: Any,
) -> int:
    tensors: Mapping[Any, Array]
    model, options = None, decoder_options(flags)
    if len(files) == 1 and files[0].suffix.lower() in MODEL_ENDINGS:
        model = OnnxModel(files[0])
        options = fed_options(model, options)
        quantization = model.output_quantization(options.get("quantization"))
        tensors = model.sample_outputs(options["model_size"])
        build = partial(Decoder.from_onnx, model, **options)
    else:
        capture = read_capture(files, only, options)
        tensors, options = capture.tensors, capture.options
        quantization = options.get("quantization", {})
        build = partial(Decoder.from_outputs, tensors, **options)
    photo = read_photo(image) if image else None
    is_blank = model is not None and photo is None

    lines, census = [], None
    try:
        decoder = build()
        lines.append(f"Reading: {decoder!r}")
        if model and photo:
            detector = Detector(model, pixels=pixels, input_quantization=input_quantization, **options)
            tensors, _ = detector.outputs(photo)
        census = take_census(build, tensors)
        note = " (on a black frame; give --image for a photo)" if is_blank else ""
        lines.append(f"Candidates: {census}{note}")
    except BoxDecodeError as error:
        lines.append(f"Cannot decode: {error}")

    mistakes = _print_tensors(tensors, quantization)
    if census:
        mistakes += census.mistakes()
    if not is_blank:
        lines += [f"Check: {mistake}" for mistake in mistakes]
    print("", *map(printable, lines), sep="\n")
    return 0 if census else NOT_READABLE
