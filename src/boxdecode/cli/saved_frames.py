"""One frame in files, with the way to its decoder: a capture's own values, a decoder's file or a manifest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from boxdecode.checks import Array, Size
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.described import BufferDecoder, described_decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import RuntimePorts
from boxdecode.exports.outputs import keyed
from boxdecode.params import TWINS, checked_params
from boxdecode.sources.captures import read_capture
from boxdecode.sources.descriptions import Description, read_description
from boxdecode.sources.layout_files import port_array, read_buffers
from boxdecode.sources.manifests import read_manifest
from boxdecode.tensors.quantization import UNQUANTIZED


@dataclass(frozen=True)
class SavedFrame:
    """What `decode` and `inspect` work on."""

    outputs: Any  # what the decoder is called with
    build: Callable[..., Decoder]  # It takes options to change.
    image_size: Size | None  # as the files have it
    is_raw: bool = False  # Then the outputs are a list of buffers.
    quantization: Mapping[Any, Any] = field(default_factory=dict)  # a capture's, by output

    def tensors(self) -> tuple[Mapping[Any, Array], Mapping[Any, Any]]:
        """The arrays and their quantization, for a table. Raw buffers need the decoder for that."""
        if not self.is_raw:
            return keyed(self.outputs), self.quantization
        decoder = self.build()
        assert isinstance(decoder, BufferDecoder)
        ports = enumerate(decoder.port_bytes(self.outputs))
        arrays = {index: port_array(decoder.plan, index, buffer) for index, buffer in ports}
        return arrays, decoder.plan.params.quantization


def _manifested(path: Path, buffers: Sequence[Array], **options: Any) -> Decoder:
    """The frame proves what the file leaves open, so that the decoder has a plan."""
    decoder = Decoder.from_manifest(path, **options)
    decoder(buffers, image_size=decoder.model_size)
    return decoder


def _described(description: Description, **options: Any) -> Decoder:
    return described_decoder(description, None, options)


def _layout(path: Path, options: Mapping[str, Any]) -> Description:
    """Unlike a decoder's file, a layout may have any of its settings replaced by a flag."""
    for name in options.keys() - {"names"}:
        if name not in TWINS or name == "quantization":
            flag = f"--{name.replace('_', '-')}"
            raise BoxDecodeError(flag, "with --layout, the TOML file says this; leave it out")
    return read_description(path, {TWINS[name]: value for name, value in options.items() if name in TWINS})


def _tensors(
    files: Sequence[Path], only: Sequence[str], description: Description, options: Mapping[str, Any]
) -> SavedFrame:
    """A capture's own scales are those of its tensors, so they take precedence over the file's."""
    assert isinstance(description.ports, RuntimePorts)
    keys = [output.key for output in description.ports.outputs]
    is_listed = keys == list(range(len(keys)))
    wanted = [f"arr_{key}" for key in keys] if is_listed else keys  # as `np.savez` names a list
    stated = {"model_size": description.params.model_input_size, "roles": dict.fromkeys(wanted)}
    capture = read_capture(files, only, stated | {"quantization": options.get("quantization", {})})
    names, scales = list(capture.tensors), capture.options["quantization"]
    if is_listed:
        scales = {names.index(name) if name in names else name: entry for name, entry in scales.items()}
    scales = {key: entry for key, entry in scales.items() if key in keys or key not in names}
    outputs = list(capture.tensors.values()) if is_listed else capture.tensors
    build = partial(_described, description, **{**options, "quantization": scales})
    declared = {
        one.key: one.quantization for one in description.ports.outputs if one.quantization is not UNQUANTIZED
    }
    return SavedFrame(outputs, build, capture.image_size, quantization=declared | scales)


def open_frame(
    files: Sequence[Path],
    only: Sequence[str],
    options: Mapping[str, Any],
    layout: Path | None = None,
    decoder_file: Path | None = None,
    manifest: Path | None = None,
    decode_type: str | None = None,
) -> SavedFrame:
    """`options` are the decoder's keywords, and the last four are the flags of those names."""
    if sum(path is not None for path in (layout, decoder_file, manifest)) > 1:
        raise BoxDecodeError("--decoder", "give only one of --decoder, --layout and --manifest")
    if decode_type and not manifest:
        raise BoxDecodeError("--decode-type", "it is for a manifest; give --manifest too")
    if manifest:
        buffers = read_buffers(files)
        build = partial(_manifested, manifest, buffers, decode_type=decode_type, **options)
        size = read_manifest(manifest).settings.get("original_image_size")
        return SavedFrame(buffers, build, size, is_raw=True)
    if not (layout or decoder_file):
        capture = read_capture(files, only, options)
        build = partial(Decoder.from_outputs, capture.tensors, **capture.options)
        return SavedFrame(
            capture.tensors, build, capture.image_size, quantization=capture.options["quantization"]
        )
    description = _layout(layout, options) if layout else read_description(decoder_file)
    description = replace(description, params=(params := checked_params(description.params)))
    options = {"names": options.get("names")} if layout else options
    if isinstance(description.ports, RuntimePorts):
        return _tensors(files, only, description, options)
    size = params.transform.image_size if params.transform else params.original_image_size
    return SavedFrame(read_buffers(files), partial(_described, description, **options), size, is_raw=True)
