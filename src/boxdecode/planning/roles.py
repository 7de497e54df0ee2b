"""The rules for how heads and the mask basis use ports."""

from collections.abc import Sequence
from typing import Any

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import HeadPorts, refuse_on_device
from boxdecode.params import Head, Params, Task
from boxdecode.tensors.port import Port

_DEVICE_MASK_MODEL, _DEVICE_BASIS = (640, 640), (160, 160, 32)


def checked_basis(params: Params, ports: Sequence[Port]) -> Port | None:
    if params.task != Task.SEGMENTATION:
        if params.mask_basis_input is not None:
            raise checks.refusal("mask_basis_input", params.mask_basis_input, 'it needs task="segmentation"')
        return None
    basis = ports[checks.whole("mask_basis_input", params.mask_basis_input, 0, len(ports) - 1)]
    if params.model_input_size != _DEVICE_MASK_MODEL:
        reason = f"got {params.model_input_size}; segmentation on the device needs {_DEVICE_MASK_MODEL}"
        refuse_on_device(params, "model_input_size", reason)
    if basis.layout.shape != _DEVICE_BASIS:
        reason = f"got a basis of {basis.layout.shape}; the device needs {_DEVICE_BASIS}"
        refuse_on_device(params, "mask_basis_input", reason)
    return basis


def _auxiliary_width(params: Params, auxiliary: Port | None, is_separate: bool, basis: Port | None) -> int:
    if params.task == Task.DETECTION:
        if auxiliary is not None:
            rule = "a head has an auxiliary_input; give pose or segmentation"
            raise checks.refusal("task", str(params.task), rule)
        return 0
    if not is_separate:
        refuse_on_device(params, "heads", f"for {params.task}, each head needs an auxiliary_input of its own")
    if basis is not None:
        return basis.channels
    if auxiliary is not None and is_separate and auxiliary.channels == 2 * params.keypoints:
        reason = "got two channels a keypoint; the device needs a third, visibility"
        refuse_on_device(params, auxiliary.field, reason)
        return auxiliary.channels
    return 3 * params.keypoints


def _checked_head(
    field: str, head: Any, params: Params, ports: Sequence[Port], basis: Port | None
) -> HeadPorts:
    if not isinstance(head, Head):
        raise checks.refusal(field, head, "give a Head")
    named = {
        name: ports[checks.whole(f"{field}.{name}", index, 0, len(ports) - 1)]
        for name, index in vars(head).items()
        if index is not None or name in ("boxes_input", "scores_input")
    }
    boxes, auxiliary = named["boxes_input"], named.get("auxiliary_input")
    for port in named.values():
        if port.grid != boxes.grid:
            rule = f"{boxes.field}, in the same head, has {boxes.grid}; check the ports and the axis order"
            raise BoxDecodeError(port.field, f"got a grid of {port.grid}; {rule}")
        if port.dtype != boxes.dtype:
            reason = f"got {port.dtype}; {boxes.field}, in the same head, is {boxes.dtype}"
            refuse_on_device(params, port.field, reason)
    is_separate = sum(port == auxiliary for port in named.values()) == 1
    width = _auxiliary_width(params, auxiliary, is_separate, basis)
    return HeadPorts(boxes, named["scores_input"], named.get("extra_input"), auxiliary, width)


def checked_heads(params: Params, ports: Sequence[Port], basis: Port | None) -> list[HeadPorts]:
    """Every port serves exactly one head, or is the mask basis."""
    if not params.heads:
        raise BoxDecodeError("heads", "got none; give a Head for each level")
    heads = []
    users = {basis.index: "mask_basis_input"} if basis else {}
    for number, given in enumerate(params.heads):
        field = f"heads[{number}]"
        heads.append(_checked_head(field, given, params, ports, basis))
        for index in set(vars(given).values()) - {None}:
            if users.setdefault(index, field) != field:
                reason = f"got port {index}, which {users[index]} has too; give each its own"
                raise BoxDecodeError(field, reason)
    for port in ports:
        if port.index not in users:
            raise BoxDecodeError(port.field, "no head names this port; name it in a Head, or leave it out")
    return heads
