"""Check a call's arrays against the plan, and note where they are.

Python would spend longer on this than the decode takes, so the kernel reads NumPy's array structs
itself. It holds the GIL, and it remembers no address from one call to the next.
"""

from boxdecode.abi.binding import Binding, Buffer, Fault
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import address_of, bytes_at
from boxdecode.kernels import numpy_abi as abi


@kernel
def _locate(binding: Binding, buffer: Buffer, array: int) -> int:
    """The lowest address of the array's bytes, or 0 if it does not fit the buffer."""
    if abi.type_of(array) != binding.array_type:
        return 0
    scalar_type, rank = abi.scalar_type(array), abi.rank(array)
    buffer.given_size = len(buffer.data)
    if rank == 1 and buffer.takes_bytes:
        buffer.given_size = abi.length(array, 0)
        is_bytes = scalar_type == binding.byte_type or scalar_type == binding.signed_byte_type
        fits = is_bytes and abi.is_contiguous(array) and buffer.given_size >= len(buffer.data)
        return abi.data_address(array) if fits else 0
    spare = rank - len(buffer.shape)
    if spare < 0 or (scalar_type != buffer.scalar_type and scalar_type != buffer.twin_type):
        return 0
    for axis in range(rank):
        length = buffer.shape[axis - spare] if axis >= spare else 1
        if abi.length(array, axis) != length:
            return 0
        if length > 1 and abi.stride(array, axis) != buffer.strides[axis - spare]:
            return 0
    lowest: int = abi.data_address(array) - buffer.origin
    return lowest


@fused
def _buffer(binding: Binding, index: int) -> Buffer:
    input_count = len(binding.inputs)
    return binding.inputs[index] if index < input_count else binding.outputs[index - input_count]


@kernel
def bind(binding: Binding, inputs: int, outputs: int) -> int:
    """Takes the ids of two tuples, and returns a `Fault`."""
    input_count = len(binding.inputs)
    if abi.tuple_length(inputs) != input_count or abi.tuple_length(outputs) != len(binding.outputs):
        return Fault.COUNT.value
    for index in range(input_count + len(binding.outputs)):
        binding.culprit = index
        is_output = index >= input_count
        buffer = _buffer(binding, index)
        array = abi.tuple_item(outputs, index - input_count) if is_output else abi.tuple_item(inputs, index)
        if len(buffer.data) == 0:  # No port lies in it.
            continue
        start, size = _locate(binding, buffer, array), len(buffer.data)
        if start == 0:
            return Fault.MISMATCH.value
        if is_output and not abi.is_writeable(array):
            return Fault.READ_ONLY.value
        buffer.data = bytes_at(start, size)
        for earlier in range(index):
            other = _buffer(binding, earlier)
            other_start, other_size = address_of(other.data), len(other.data)
            binding.other = earlier
            if is_output and start < other_start + other_size and other_start < start + size:
                return Fault.OVERLAP.value
            if start == other_start and (size == other_size or buffer.given_size == other.given_size):
                return Fault.SAME_BYTES.value
    for index in range(len(binding.views)):
        port = binding.views[index]
        port.data = bytes_at(address_of(binding.inputs[port.input].data) + port.offset, len(port.data))
    return Fault.NONE.value
