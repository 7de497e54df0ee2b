"""Tests of sample values. They only rule readings out, and constant values rule out nothing."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import LOGITS
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Request, Test
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.quantization import dequantize

# Quantization can carry a probability half a step past 0 or 1, and a step is at most 1.
PROBABILITY_LIMIT = 1.5
# Real normalised coordinates reach about 1.3. Between these two, the values do not tell.
SURELY_NORMALIZED, SURELY_PIXELS = 1.6, 4
ENOUGH_ROWS = 20  # for their statistics to mean something


def rows_of(part: Part) -> Array:
    """Its values, with a column for each channel."""
    return part.values.reshape(-1, part.channels)


def extremes(part: Part) -> tuple[float, float]:
    values = part.values
    return float(values.min()), float(values.max())


def quantization_step(part: Part) -> float:
    return part.output.quantization.scale if is_quantized(part.view.dtype) else 0


def are_fractions(low: float, high: float) -> bool:
    return low >= 1 - PROBABILITY_LIMIT and high <= PROBABILITY_LIMIT


def varies(part: Part) -> bool:
    low, high = extremes(part)
    return low < high


def _code_range(part: Part) -> tuple[float, float]:
    """The least and greatest values that the tensor could hold."""
    if not is_quantized(part.view.dtype):
        return -np.inf, np.inf
    codes = np.iinfo(part.view.dtype)
    low, high = dequantize(np.array([codes.min, codes.max]), part.output.quantization).tolist()
    return low, high


def not_a_probability(field: str, value: float) -> BoxDecodeError:
    mend = 'if they are logits, give scores="logits"; if not, check the export, the task and the quantization'
    return BoxDecodeError(field, f"its scores are read as probabilities, but one is {value:g}; {mend}")


def _holds_probabilities(parts: Sequence[Part]) -> BoxDecodeError | None:
    for part in parts:
        if (step := quantization_step(part)) > 1:
            reason = f"got a scale of {step:g}, so one step is wider than the whole range of a probability"
            mend = f"if that is the reciprocal, give {1 / step:g}; if boxes share it, export the scores apart"
            return BoxDecodeError(f"quantization[{part.output.key!r}]", f"{reason}; {mend}")
        low, high = extremes(part)
        if not are_fractions(low, high):
            return not_a_probability(part.output.field, high if high > PROBABILITY_LIMIT else low)
    return None


def _holds_logits(parts: Sequence[Part]) -> BoxDecodeError | None:
    seen = [extremes(part) for part in parts]
    # A constant tensor shows nothing, but its quantization may be too narrow for logits.
    spans = [span if span[0] < span[1] else _code_range(part) for part, span in zip(parts, seen, strict=True)]
    narrow = [(low, high) for low, high in spans if high - low < PROBABILITY_LIMIT]
    step = max(map(quantization_step, parts))
    least, most = -min(step, 0.01), 1 + min(step, 0.2)
    if narrow and all(low >= least and high <= most for low, high in narrow + seen):
        reason = f"the scores were taken for logits, but all lie in [0, 1] in {parts[0].output.field}"
        return BoxDecodeError("scores", f'{reason}; give scores="probabilities" or "logits"')
    return None


def score_tests(request: Request, kind: str, parts: Sequence[Part]) -> list[Test]:
    if kind != LOGITS:
        return [partial(_holds_probabilities, parts)]
    return [] if request.options.scores else [partial(_holds_logits, parts)]


def _holds_normalized(boxes: Part) -> BoxDecodeError | None:
    if (high := extremes(boxes)[1]) > SURELY_PIXELS:
        reason = f"the boxes of {boxes.output.field} reach {high:g}, so they are not normalised"
        return BoxDecodeError("normalized", reason)
    return None


def _holds_pixels(request: Request, boxes: Part) -> BoxDecodeError | None:
    rows, (low, high) = rows_of(boxes), extremes(boxes)
    is_full = len(rows) > ENOUGH_ROWS and rows.any(axis=1).mean() > 0.5
    # A few small boxes do not overrule the user.
    is_small = low < high <= SURELY_NORMALIZED and (is_full or request.options.normalized is None)
    if is_small or _code_range(boxes)[1] <= SURELY_PIXELS:
        reason = f"the boxes of {boxes.output.field} reach only {high:g}, so they are not in pixels"
        return BoxDecodeError("normalized", reason)
    return None


def coordinate_test(request: Request, boxes: Part, normalized: bool) -> Test:
    return partial(_holds_normalized, boxes) if normalized else partial(_holds_pixels, request, boxes)
