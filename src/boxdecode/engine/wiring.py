"""Tell `kernels.bind` what a call's arrays must look like, and put its refusals into words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxdecode.abi.binding import Binding, Buffer, Fault, View
from boxdecode.abi.spans import Span, span
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.plan import Plan
from boxdecode.records import record
from boxdecode.tensors.layouts import Layout, Strided, dense_strides
from boxdecode.tensors.spec import TensorSpec


@record
class Slot:
    """One array of a call."""

    name: str
    dtype: np.dtype[Any]
    layout: Layout
    takes_bytes: bool = False
    is_used: bool = True

    @classmethod
    def like(cls, name: str, spec: TensorSpec) -> Slot:
        strides = dense_strides(spec.shape, spec.dtype.itemsize) if spec.strides is None else spec.strides
        return cls(name, spec.dtype, Strided(spec.shape, spec.dtype.itemsize, strides))

    def buffer(self) -> Buffer:
        buffer = Buffer(data=Span(None, self.layout.nbytes * self.is_used), takes_bytes=self.takes_bytes)
        if isinstance(self.layout, Strided):
            twins = [np.dtype(code) for code in "ilqILQ" if np.dtype(code) == self.dtype] or [self.dtype]
            buffer.scalar_type, buffer.twin_type = id(twins[0].type), id(twins[-1].type)
            buffer.origin = self.layout.origin
            buffer.shape = span(np.array(self.layout.shape, np.int64))
            buffer.strides = span(np.array(self.layout.strides, np.int64))
        return buffer

    def expectation(self) -> str:
        raw = f"at least {self.layout.nbytes:,} contiguous one-dimensional bytes"
        if not isinstance(self.layout, Strided):
            return f"{raw} in the port's MlaCBlocked or MlaUnblocked order, as pack() makes them"
        array = f"{self.dtype} {self.layout.shape} with strides {self.layout.strides}"
        if not self.takes_bytes:
            return array
        return f"{array}, or {raw}; for other storage, plan again with TensorSpec.of(array)"


@record
class Wiring:
    """A call's arrays, and where each port lies in them."""

    inputs: Sequence[Slot]
    outputs: Sequence[Slot]
    places: Sequence[tuple[int, int]]  # by port: its input, and the offset of its lowest byte there

    @classmethod
    def direct(cls, plan: Plan) -> Wiring:
        inputs = [Slot(port.field, port.dtype, port.layout, takes_bytes=True) for port in plan.ports]
        outputs = [Slot.like(f"outputs[{index}]", spec) for index, spec in enumerate(plan.outputs)]
        return cls(inputs, outputs, [(port.index, 0) for port in plan.ports])

    def binding(self, plan: Plan) -> Binding:
        views = [View(Span(None, port.layout.nbytes), *self.places[port.index]) for port in plan.ports]
        return Binding(
            views=span(views),
            inputs=span([slot.buffer() for slot in self.inputs]),
            outputs=span([slot.buffer() for slot in self.outputs]),
            array_type=id(np.ndarray),
            byte_type=id(np.uint8),
            signed_byte_type=id(np.int8),
        )

    def refusal(
        self, fault: int, binding: Binding, inputs: Sequence[Array], outputs: Sequence[Array]
    ) -> BoxDecodeError:
        if fault == Fault.COUNT:
            if len(inputs) != len(self.inputs):
                return BoxDecodeError("inputs", f"got {len(inputs)} tensors; give {len(self.inputs)}")
            mend = f"give the {len(self.outputs)} of allocate_outputs()"
            return BoxDecodeError("outputs", f"got {len(outputs)}; {mend}")
        slots = [*self.inputs, *self.outputs]
        slot = slots[binding.culprit]
        other = slots[binding.other].name
        array = [*inputs, *outputs][binding.culprit]
        got = f"got {array.dtype} {array.shape} with strides {array.strides}"
        reasons = {
            Fault.MISMATCH: f"{got}; give {slot.expectation()}",
            Fault.READ_ONLY: "got a read-only array; give one that can be written",
            Fault.SAME_BYTES: f"got the very same bytes as {other}; give each its own tensor",
            Fault.OVERLAP: f"it overlaps {other}; give each output its own memory",
        }
        return BoxDecodeError(slot.name, reasons[Fault(fault)])
