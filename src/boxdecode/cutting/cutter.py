"""`cut`: from a model with its decode to one that ends at its raw heads."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.cutting.agreement import Agreement
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.described import described_decoder
from boxdecode.decoder.holdings import output_roles
from boxdecode.detector.detector import Detector
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo
from boxdecode.options import LOGITS, OPTIONS, STATEMENTS, checked_options
from boxdecode.sources.files import check_targets, read_text, replacing
from boxdecode.sources.model_files import DESCRIPTION_KEY, ModelFile

_OF_THE_UNCUT_MODEL = (*STATEMENTS, "model_size", "export", "names", "roles", "quantization", "resize")
_MAKE_ROOM = "remove it, or choose another name for the cut model"


class CutOutput(NamedTuple):
    """One output of a cut model. `tensor` and `node` are where the uncut model was cut for it."""

    name: str
    shape: tuple[int, ...]
    roles: Sequence[str]
    tensor: str
    node: str


@dataclass(frozen=True)
class Cut:
    """What `cut` has written.

    Attributes:
        path: the cut model.
        decoder_path: its saved decoder, which the model's metadata holds too.
        decoder: that decoder.
        outputs: each one's `name`, `shape` and `roles`, and its `tensor` and `node` in the uncut model.
        proof: how many `rows` were compared, how many of them were `clear_rows` with an object, and the
            greatest difference in `pixels` and in `score`.
    """

    path: Path
    decoder_path: Path
    decoder: Decoder
    outputs: Sequence[CutOutput]
    proof: Agreement


def _drawn_image() -> Array:
    """Blocks of colour. They need show no object."""
    return np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(80, 0).repeat(80, 1)


def _uncut_detector(
    model: ModelFile, images: Sequence[Any], pixels: Any, options: Mapping[str, Any]
) -> Detector:
    """With one reading of the uncut model's outputs."""
    detector = Detector(model, color_order="rgb", pixels=pixels, **options)
    for image in images:
        detector(image)
    try:
        detector.decoder.to_toml()
    except BoxDecodeError as error:
        raise BoxDecodeError(
            error.field, f"{error.reason}. To cut, give a photo with objects (--image)"
        ) from None
    return detector


def _earlier_description(target: Path) -> str | None:
    """Only what an earlier cut wrote is replaced, since that can be made again."""
    if not (target.is_file() and target.stat().st_size):
        return None
    with suppress(BoxDecodeError):
        if description := ModelFile(target).description:
            return str(description)
    raise BoxDecodeError(str(target), f"it exists, and is no cut model; {_MAKE_ROOM}")


def _write(target: Path, model: bytes, beside: Path, text: str, earlier: str | None) -> None:
    """However it is stopped, no decoder is left beside a model that it is not of."""
    if beside.exists() and read_text(beside) not in (text, earlier):
        reason = "the decoder would replace it, and it was edited or is not from this cut"
        raise BoxDecodeError(str(beside), f"{reason}; {_MAKE_ROOM}")
    with replacing(beside) as decoder_file, replacing(target) as model_file:
        for file, content in [(decoder_file, text.encode()), (model_file, model)]:
            file.write(content)
            file.flush()
        beside.resolve().unlink(missing_ok=True)  # The earlier model still holds its text.


def cut(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scores: str = LOGITS,
    axis_order: str | None = None,
    best_score: bool = False,
    images: Sequence[str | os.PathLike[str]] = (),
    pixels: Any = None,
    model_size: Size | None = None,
    **options: Any,
) -> Cut:
    """Cut the decode off an ONNX model, and prove how its heads are read. Without proof, nothing is written.

    Args:
        model: the path of the ONNX file.
        out: the path of the cut model. Its saved decoder goes beside it, with the ending `.toml`.
            They replace no files but an earlier cut's, and no saved decoder that was edited.
        scores: "logits", or "probabilities" to end the scores with their sigmoid.
        axis_order: the heads' "channels_first" or "channels_last". By default it is the graph's.
        best_score: add an output of each cell's best class score, by which the decoder skips cells.
        images: paths of photos to prove the cut on as well. It needs none.
        pixels: what the model is fed, as for `Detector`.
        model_size: the input's (width, height), if the model leaves it open. The cut model has that one size.
        options: those of `Decoder`. What to keep is saved, and the others speak of the uncut model.

    Returns:
        A `Cut`. Its `outputs` are heads of (1, C, H, W) or (1, H, W, C), or a DETR's lists of queries.

    Example:
        done = bd.cut("yolo11n.onnx", "heads.onnx", axis_order="channels_last")
        found = bd.Detector("heads.onnx")("photo.jpg")
    """
    source, target = checks.path("model", model), checks.path("out", out)
    if target.suffix.lower() != ".onnx":
        raise checks.refusal("out", str(out), "give a name that ends in .onnx")
    if source.suffix.lower() == ".tflite":
        raise checks.refusal(
            "model", str(model), "only ONNX can be cut; give the file that it was converted from"
        )
    photos = [checks.path("images", one) for one in checks.items("images", images, "a list of paths")]
    check_targets([target, beside := target.with_suffix(".toml")], [source, *photos])
    form = checked_options(options | {"scores": scores, "axis_order": axis_order})
    best_score = checks.flag("best_score", best_score)
    if not find_spec("onnx"):
        raise BoxDecodeError("model", "cutting it needs the onnx package: pip install 'boxdecode[onnx]'")
    from boxdecode.cutting.best_scores import with_best_scores
    from boxdecode.cutting.graphs import Graph, load_model
    from boxdecode.cutting.proving import proven_cut

    earlier, stored, uncut = _earlier_description(target), load_model(source), ModelFile(source)
    if uncut.description is not None:
        raise BoxDecodeError("model", "it is cut already; for another form, cut the original again")
    options |= {"model_size": model_size}
    stated = {name: options.pop(name) for name in OPTIONS if name in options and name in _OF_THE_UNCUT_MODEL}
    probes = [*map(read_photo, photos), _drawn_image()]
    detector = _uncut_detector(uncut, probes, pixels, stated)
    frames = [(detector.input(probe), detector.outputs(probe)[0]) for probe in probes]
    graph = Graph(stored, uncut.image_name)
    proven = proven_cut(graph, detector.decoder, frames, form.scores or LOGITS, form.axis_order)
    if best_score:
        proven = with_best_scores(proven, frames[0][0])

    text = described_decoder(proven.description.fed(detector.pixels), None, options).to_toml()
    decoder = Decoder.from_toml(text)
    proven.model.metadata_props.add(key=DESCRIPTION_KEY, value=text)
    _write(target, proven.model.SerializeToString(), beside, text, earlier)
    roles, outputs = output_roles(decoder), []
    for output, tensor in zip(proven.model.graph.output, proven.tensors, strict=True):
        shape = tuple(axis.dim_value for axis in output.type.tensor_type.shape.dim)
        outputs.append(
            CutOutput(output.name, shape, roles.get(output.name, []), tensor, graph.writers[tensor].name)
        )
    return Cut(target, beside, decoder, outputs, proven.agreement)
