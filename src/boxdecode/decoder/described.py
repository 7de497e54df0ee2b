"""Decoders that follow a description. They judge no values, and check each frame's tensors against it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.decoder.case import Case, kept_settings
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.naming import with_classes, without_classes
from boxdecode.decoder.pool import WorkerPool
from boxdecode.decoder.worker import Setup
from boxdecode.engine.wiring import Slot, Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import RuntimePorts
from boxdecode.exports.matching.choose import Progress
from boxdecode.exports.outputs import IGNORE, by_key, checked_outputs, output_field
from boxdecode.exports.to_plan import asked_settings, in_the_users_terms, plan_parts
from boxdecode.options import CLASS_OPTIONS, STATEMENTS, Options, as_arguments, checked_options
from boxdecode.params import Params, checked_params
from boxdecode.planning.admission import shows_classes
from boxdecode.planning.inputs import id_ports
from boxdecode.planning.plan import Plan, check_inference
from boxdecode.results.detections import Detections
from boxdecode.sources.descriptions import OUTPUT_DTYPES, Description
from boxdecode.sources.layout_files import DevicePorts, check_port_sizes
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.tensors.packing import as_bytes
from boxdecode.tensors.quantization import UNQUANTIZED
from boxdecode.tensors.spec import TensorSpec


def given_options(given: Mapping[str, Any], model_size: Size, refused: Sequence[str]) -> Options:
    """What is not given is left to the description, which also says all that is `refused`."""
    options = checked_options(given)
    for name in refused:
        if getattr(options, name) is not None:
            raise BoxDecodeError(name, "the file says this; leave it out, or edit the file")
    if options.model_size not in (None, model_size):
        raise checks.refusal("model_size", options.model_size, f"the file is for {model_size}")
    return options.but(model_size=model_size, mode=given.get("mode") and options.mode)


def _setup(description: Description, options: Options, planner: Callable[[Params], Plan]) -> Setup:
    """The description's plan, as the options change it. It is wired for a buffer for each port."""
    params = description.params
    classes = {name: ids for name in CLASS_OPTIONS if (ids := getattr(params, name)) is not None}
    unset: dict[str, Any] = dict.fromkeys(classes)
    params = replace(params, **unset)
    plan = planner(params)
    count = plan.params.num_classes if shows_classes(plan.params) else None
    asked = asked_settings(options, params.profile, vars(plan.params), count)
    if changes := without_classes(asked):
        try:
            plan = planner(replace(params, **changes))
        except BoxDecodeError as error:
            raise in_the_users_terms(error) from None
    plan, names = with_classes(plan, classes | asked, options.names or description.names, description.export)
    count = count or (max(names) + 1 if names else None)
    return Setup(plan, Wiring.direct(plan), names, count, is_in_image_pixels=description.image_pixels)


def _settled_case(setup: Setup, export: str) -> Case:
    pool, params = WorkerPool(setup), setup.plan.params
    settings: dict[str, Any] = {
        "export": export,
        "profile": params.profile,
        "model_size": params.model_input_size,
    }
    settings |= {"task": params.task, "activation": params.score_activation, "num_classes": setup.num_classes}
    settings |= {"box_format": params.box_format}
    summary = as_arguments({name: one for name, one in settings.items() if one} | kept_settings(params))
    return Case({None: pool}, [pool], Progress.SETTLED, export, summary, is_of_heads=False, boxes_index=None)


class DescribedDecoder(Decoder):
    """What the decoders of tensors and of buffers share."""

    __slots__ = ("_described",)
    _described: Description

    def _description(self) -> Description:
        return self._described

    @property
    def pixels(self) -> Any:
        return self._described.pixels

    @property
    def fill(self) -> int:
        return self._described.fill

    def _size(self, model_size: Size | None) -> Size:
        size: Size = self._options.model_size
        if model_size is not None and checks.size("model_size", model_size) != size:
            raise checks.refusal("model_size", model_size, f"the decoder's file is for {size}")
        return size


def _as_stored(ports: RuntimePorts, dtypes: Any, options: Options) -> RuntimePorts:
    """With the dtypes and scales that the user gives. An output of another dtype loses the file's scale."""
    keys, outputs = [one.key for one in ports.outputs], list(ports.outputs)
    for key, dtype in by_key("dtypes", dtypes, keys).items():
        one, dtype = outputs[keys.index(key)], checked_dtype(f"dtypes[{key!r}]", dtype, OUTPUT_DTYPES)
        if one.shape is not None and dtype != one.dtype:
            outputs[keys.index(key)] = replace(one, dtype=dtype, quantization=UNQUANTIZED)
    blanks = {one.key: None if one.shape is None else np.empty(0, one.dtype) for one in outputs}
    for output in checked_outputs(blanks, options):
        if output and output.quantization is not UNQUANTIZED:
            outputs[output.index] = replace(outputs[output.index], quantization=output.quantization)
    return replace(ports, outputs=outputs)


class TensorDecoder(DescribedDecoder):
    """For a runtime's outputs."""

    __slots__ = ()

    def __init__(self, description: Description, options: Options) -> None:
        self._described, ports = description, description.ports
        assert isinstance(ports, RuntimePorts)
        keys = [output.key for output in ports.outputs]
        roles = {output.key: IGNORE for output in ports.outputs if output.shape is None}
        sample = dict(zip(keys, ports.stand_ins(), strict=True))
        super().__init__(options.but(roles=roles), keys, sample, takes_lists=ports.takes_lists)

    def _read(self, arrays: tuple[Any, ...], *_context: Any) -> Case:
        description, wirings = self._described, []
        assert isinstance(description.ports, RuntimePorts)
        laid = description.ports.lay_out(arrays)

        def planner(params: Params) -> Plan:
            for index, part in enumerate(laid.ports):
                if part.output.is_whole and index not in id_ports(params):
                    reason = f"this {part.view.dtype} tensor has no entry; give its scale and zero point"
                    raise BoxDecodeError(f"quantization[{part.output.key!r}]", reason)
            plan, wiring = plan_parts(params, laid.ports, laid.taken)
            wirings.append(wiring)
            return plan

        setup = _setup(description, self._options, planner)
        setup = replace(setup, wiring=wirings[0], intake=laid.intake, ending=laid.ending)
        return _settled_case(setup, description.export)


def _bytes_of(field: str, buffer: Any) -> Array:
    is_one_row = isinstance(buffer, np.ndarray) and buffer.ndim == 2 and len(buffer) == 1
    return as_bytes(field, buffer[0] if is_one_row else buffer)


class BufferDecoder(DescribedDecoder):
    """For a device's bytes: one buffer of all the ports, or a buffer for each."""

    __slots__ = ()

    def __init__(self, description: Description, options: Options) -> None:
        assert isinstance(description.ports, DevicePorts)
        super().__init__(options, range(len(description.ports.specs)), None, takes_lists=True)
        self._follow(description)

    def _follow(self, description: Description) -> None:
        ports = description.ports
        assert isinstance(ports, DevicePorts)
        setup = _setup(description, self._options, lambda params: check_inference(ports.specs, None, params))
        if ports.offsets:
            what = "an offset for every input, or for none"
            for offset in checks.items("offsets", ports.offsets, what, len(ports.specs)):
                checks.whole("offsets", offset, 0, 2**62)
        self._described = description
        self._first = _settled_case(setup, description.export)

    def _in_order(self, outputs: Any) -> tuple[Any, ...]:
        return tuple(outputs) if isinstance(outputs, list | tuple) else (_bytes_of("outputs", outputs),)

    def _as_arrays(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        if len(tensors) not in (1, len(self._keys)):
            mend = f"give one of all the ports, or one for each of the {len(self._keys)}"
            raise BoxDecodeError("outputs", f"got {len(tensors)} buffers; {mend}")
        return tuple([_bytes_of(output_field(index), buffer) for index, buffer in enumerate(tensors)])

    def port_bytes(self, buffers: Sequence[Array]) -> Sequence[Array]:
        """Refuses buffers of other lengths than the ports take."""
        plan, ports = self._first_case().pool.plan, self._described.ports
        assert isinstance(ports, DevicePorts)
        if len(buffers) == 1:
            return plan.split(buffers[0], ports.offsets)
        check_port_sizes(list(map(output_field, self._keys)), buffers, plan)
        return buffers

    def _read(self, arrays: tuple[Any, ...], *_context: Any) -> Case:
        """The slots take these lengths and no other, so each frame is checked as this one was."""
        ports, first = self.port_bytes(arrays), self._first_case()
        slots = [Slot.like(output_field(n), TensorSpec.of(buffer)) for n, buffer in enumerate(arrays)]
        places = [(index, 0) for index in range(len(ports))]
        if len(arrays) == 1:
            places = [(0, port.ctypes.data - arrays[0].ctypes.data) for port in ports]
        return _settled_case(replace(first.pool.setup, wiring=Wiring(slots, (), places)), first.export)

    def batch(self, outputs: Any, **_frames: Any) -> list[Detections]:
        raise BoxDecodeError("outputs", "a device's buffer holds one frame; decode one at a time")


def described_decoder(description: Description, dtypes: Any, given: Mapping[str, Any]) -> Decoder:
    description = replace(description, params=checked_params(description.params))
    ports, size, refused = (
        description.ports,
        description.params.model_input_size,
        [*STATEMENTS, "export", "roles"],
    )
    if isinstance(ports, DevicePorts):
        if dtypes is not None:
            raise BoxDecodeError("dtypes", "the file says this; leave it out, or edit the file")
        return BufferDecoder(description, given_options(given, size, [*refused, "quantization"]))
    options = given_options(given, size, refused)
    return TensorDecoder(replace(description, ports=_as_stored(ports, dtypes, options)), options)
