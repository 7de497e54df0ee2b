"""Find the rows in a list's tensors, whether their number is fixed, changes, or goes by class."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from boxdecode.exports.forms.columns import Words
from boxdecode.exports.intake import Intake, Joining, Labelling, Padding, room_for
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_column, as_grid, as_rows
from boxdecode.exports.reading import Choices, Request
from boxdecode.options import AXIS_ORDERS, CHANNELS_LAST
from boxdecode.records import record

_MOST_COPIED = 2**24
_WIDE_WORDS = {"classes", "keypoints", "coefficients"}


@record
class Table:
    """Tensors with equally many rows, each with its words."""

    parts: Sequence[Part]
    tensors: Sequence[Words]
    taken: Sequence[Output | None]  # the outputs, as the intake leaves them
    rows: int  # that were given
    intake: Intake | None = None


def _is_one_column(words: Words) -> bool:
    return len(words) == 1 and words[0] not in _WIDE_WORDS


def fixed_table(
    request: Request, outputs: Sequence[Output], tensors: Sequence[Words], axis_order: str
) -> Table | None:
    found = [
        as_column(output) if _is_one_column(words) else as_rows(output, axis_order)
        for output, words in zip(outputs, tensors, strict=True)
    ]
    parts = [part for part in found if part]
    if len(parts) < len(found) or len({part.length for part in parts}) != 1:
        return None
    return Table(parts, tensors, request.given, rows=parts[0].length)


def varying_table(request: Request, outputs: Sequence[Output], tensors: Sequence[Words]) -> Table | None:
    lists = []
    for output, words in zip(outputs, tensors, strict=True):
        shape = output.array.shape
        lacks_channels = _is_one_column(words) and (len(shape) == 1 or shape[-1:] != (1,))
        axis = len(shape) - (1 if lacks_channels else 2)
        if axis < 0 or shape[:axis] != (1,) * axis or output.array.size > _MOST_COPIED:
            return None
        lists.append((output, axis))
    intake = Padding.of(lists, len(request.given))
    taken = intake.take(request.arrays)
    if taken is None:
        return None
    padded = {output: replace(output, array=taken[0][output.index]) for output in request.outputs}
    table = fixed_table(request, [padded[output] for output in outputs], tensors, CHANNELS_LAST)
    return table and replace(
        table, taken=[output and padded[output] for output in request.given], intake=intake, rows=taken[1]
    )


def class_tables(request: Request, words: Words) -> Iterator[tuple[Table, Choices]]:
    """With what they show. One tensor has a plane for each class, or each class has a tensor."""
    outputs, first = request.outputs, request.outputs[0]
    if all(request.given) and all(
        output.array.shape[1:] == (len(words),) or output.array.shape == (0,) for output in outputs
    ):
        rows = sum(len(output.array) for output in outputs)
        joining = Joining(np.zeros((room_for(rows), len(words) + 1), np.float32), len(outputs))
        if joining.take(tuple(output.array for output in outputs)):
            joined = Output(0, first.key, joining.buffer)
            table = Table([Part(joined, joined.array[None])], [(*words, "class")], [joined], rows, joining)
            yield table, {"num_classes": len(outputs)}
    if len(outputs) == 1 and (planes := as_grid(first, CHANNELS_LAST)):
        for order, view in zip(AXIS_ORDERS, (planes.view.swapaxes(1, 2), planes.view), strict=True):
            if view.shape[2] == len(words):
                ids = np.repeat(np.arange(len(view), dtype=np.float32), view.shape[1])
                labels = Output(len(request.given), first.key, ids.reshape(*view.shape[:2], 1))
                parts = [Part(first, view), Part(labels, labels.array)]
                yield (
                    Table(
                        parts,
                        [words, ("class",)],
                        [*request.given, labels],
                        ids.size,
                        Labelling(labels.array),
                    ),
                    {"num_classes": len(view), "axis_order": order},
                )
