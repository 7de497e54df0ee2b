"""A second stage's proposals. They come with each call, and are read as the model's last output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.exports.outputs import IGNORE, checked_roles
from boxdecode.options import Key, Options
from boxdecode.tensors.arrays import as_array

PROPOSALS = "proposals"


def with_stand_in(tensors: dict[Key, Any], options: Options) -> tuple[dict[Key, Any], Options]:
    """A sample needs no proposals, so blank ones are added to one that has none."""
    roles = checked_roles(options, list(tensors))
    read = [tensor for key, tensor in tensors.items() if roles.get(key) != IGNORE]
    if len(read) != 2 or PROPOSALS in tensors:
        return tensors, options
    key = len(tensors) if list(tensors) == list(range(len(tensors))) else PROPOSALS
    blank = np.zeros((*as_array("outputs", read[0]).shape[-2:-1], 4), np.float32)
    scales = options.quantization
    if isinstance(scales, list | tuple) and key != PROPOSALS:
        scales = dict(
            enumerate(checks.items("quantization", scales, "one entry for each output", len(tensors)))
        )
    return tensors | {key: blank}, options.but(quantization=scales, roles=roles)


def with_proposals(outputs: Any, proposals: Any, keys: Sequence[Key]) -> Any:
    boxes = as_array(PROPOSALS, proposals)
    if (
        boxes.shape[-1:] != (4,)
        or boxes.ndim < 2
        or boxes.size != 4 * boxes.shape[-2]
        or boxes.dtype.kind not in "fiuV"
    ):
        raise checks.refusal(PROPOSALS, boxes.shape, "give (rows, 4): x1, y1, x2, y2 in the model's pixels")
    boxes = boxes.astype(np.float32, copy=False).reshape(-1, 4)
    if isinstance(outputs, Mapping) and keys[-1] not in outputs:
        return {**outputs, keys[-1]: boxes}
    return (
        *checks.items("outputs", outputs, "the logits and the deltas, without proposals", len(keys) - 1),
        boxes,
    )
