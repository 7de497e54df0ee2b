"""`boxdecode inspect`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxdecode.checks import Array
from boxdecode.cli.findings import TENSOR_COLUMNS, describe_tensor, take_census
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.report import print_table
from boxdecode.cli.saved_frames import SavedFrame, open_frame
from boxdecode.cli.text import printable
from boxdecode.decoder.decoder import Decoder
from boxdecode.detector.detector import Detector
from boxdecode.detector.feeding import decoder_of, fed_options
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo
from boxdecode.sources.files import check_targets
from boxdecode.sources.model_files import MODEL_ENDINGS, ModelFile

NOT_READABLE = 1


def _print_tensors(tensors: Mapping[Any, Array], quantization: Mapping[Any, Any]) -> list[str]:
    """Returns what looks wrong with them."""
    rows, mistakes = [], []
    for name, array in tensors.items():
        row, found = describe_tensor(name, array, quantization.get(name))
        rows.append(row)
        mistakes += found
    if rows:
        print_table(TENSOR_COLUMNS, rows, text_columns=3)
    return mistakes


def _black_frame(model: ModelFile, decoder_file: Path | None, options: dict[str, Any]) -> SavedFrame:
    def build(**changes: Any) -> Decoder:
        return decoder_of(model, decoder_file, options | changes)

    is_sized_by_file = decoder_file and not model.fixed_size
    size = build().model_size if is_sized_by_file else fed_options(model, options)["model_size"]
    assert size
    quantization = model.output_quantization(options.get("quantization"))
    return SavedFrame(model.sample_outputs(size), build, None, quantization=quantization)


def inspect_files(
    files: Sequence[Path],
    only: Sequence[str],
    image: Path | None,
    pixels: str | None,
    input_quantization: Any,
    layout: Path | None,
    decoder_file: Path | None,
    manifest: Path | None,
    decode_type: str | None,
    save_decoder: Path | None,
    **flags: Any,
) -> int:
    check_targets([save_decoder], [*files, image, layout, decoder_file, manifest, *files_named(flags)])
    model, options = None, decoder_options(flags)
    if len(files) == 1 and files[0].suffix.lower() in MODEL_ENDINGS:
        for flag, value in {"--layout": layout, "--manifest": manifest, "--decode-type": decode_type}.items():
            if value:
                raise BoxDecodeError(flag, "it is for a device's raw buffers, not for a model")
        model = ModelFile(files[0])
        frame = _black_frame(model, decoder_file, options)
    else:
        frame = open_frame(files, only, options, layout, decoder_file, manifest, decode_type)
    photo = read_photo(image) if image else None
    is_blank = model is not None and photo is None

    lines, census, decoder = [], None, None
    tensors = ({}, {}) if frame.is_raw else frame.tensors()  # Raw buffers show none without a decoder.
    try:
        decoder = frame.build()
        lines.append(f"Reading: {decoder!r}")
        if model and photo:
            detector = Detector(model, decoder=decoder, pixels=pixels, input_quantization=input_quantization)
            frame = replace(frame, outputs=detector.outputs(photo)[0])
        tensors = frame.tensors()
        decoder(frame.outputs, image_size=frame.image_size or decoder.model_size)  # It may settle a reading.
        census = take_census(frame.build, frame.outputs)
        note = " (on a black frame; give --image for a photo)" if is_blank else ""
        lines.append(f"Candidates: {census}{note}")
    except BoxDecodeError as error:
        lines.append(f"Cannot decode: {error}")

    mistakes = _print_tensors(*tensors)
    if census:
        mistakes += census.mistakes()
    if not is_blank:
        lines += [f"Check: {mistake}" for mistake in mistakes]
    print("", *map(printable, lines), sep="\n")
    if census and decoder and save_decoder:
        decoder.save(save_decoder, pixels=pixels)
    return 0 if census else NOT_READABLE
