"""Tests of sample values. They only rule readings out, and constant values rule out nothing."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import LOGITS
from boxdecode.exports.reading import Part, Request, Test
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.quantization import dequantize

# Quantization can carry a probability half a step past 0 or 1, and a step is at most 1.
PROBABILITY_LIMIT = 1.5
# Real normalised coordinates reach about 1.3. Between these two, the values do not tell.
_SURELY_NORMALIZED, SURELY_PIXELS = 1.6, 4


def values(part: Part) -> Array:
    """As rows of channels, with zero for whatever is not finite."""
    numbers = dequantize(part.view, part.output.quantization).reshape(-1, part.channels)
    return np.nan_to_num(numbers, copy=False, nan=0, posinf=0, neginf=0)


def extremes(part: Part) -> tuple[float, float]:
    numbers = values(part)
    return float(numbers.min()), float(numbers.max())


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
        if (step := part.output.quantization.scale) > 1:
            reason = f"got a scale of {step:g}, so one step is wider than the whole range of a probability"
            mend = f"if that is the reciprocal, give {1 / step:g}; if boxes share it, export the scores apart"
            return BoxDecodeError(f"quantization[{part.output.key!r}]", f"{reason}; {mend}")
        low, high = extremes(part)
        if high > PROBABILITY_LIMIT or low < 1 - PROBABILITY_LIMIT:
            return not_a_probability(part.output.field, high if high > PROBABILITY_LIMIT else low)
    return None


def _holds_logits(parts: Sequence[Part]) -> BoxDecodeError | None:
    seen = [extremes(part) for part in parts]
    ranges = [
        (low, high) if low < high else _code_range(part)
        for part, (low, high) in zip(parts, seen, strict=True)
    ]
    slack = max(part.output.quantization.scale if is_quantized(part.view.dtype) else 0 for part in parts)
    known = [(low, high) for low, high in ranges if high - low < PROBABILITY_LIMIT]
    everything = known + seen
    if known and all(low >= -min(slack, 0.01) and high <= 1 + min(slack, 0.2) for low, high in everything):
        reason = "the scores were taken for logits, but all lie in [0, 1]"
        return BoxDecodeError(
            "scores", f'{reason} in {parts[0].output.field}; give scores="probabilities" or "logits"'
        )
    return None


def score_tests(request: Request, kind: str, parts: Sequence[Part]) -> list[Test]:
    if kind != LOGITS:
        return [partial(_holds_probabilities, parts)]
    return [] if request.options.scores else [partial(_holds_logits, parts)]


def holds_coordinates(request: Request, boxes: Part, normalized: bool) -> BoxDecodeError | None:
    numbers, field = values(boxes), boxes.output.field
    high = float(numbers.max())
    if normalized and high > SURELY_PIXELS:
        return BoxDecodeError(
            "normalized", f"the boxes of {field} reach {high:g}, so they are not normalised"
        )
    is_full = len(numbers) > 20 and numbers.any(axis=1).mean() > 0.5
    is_small = (
        high <= _SURELY_NORMALIZED
        and numbers.min() < high
        and (is_full or request.options.normalized is None)
    )
    if not normalized and (is_small or _code_range(boxes)[1] <= SURELY_PIXELS):
        return BoxDecodeError(
            "normalized", f"the boxes of {field} reach only {high:g}, so they are not in pixels"
        )
    return None
