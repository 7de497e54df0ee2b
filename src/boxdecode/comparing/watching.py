"""Watch a candidate's quantized outputs, and say which is clipped or too coarse."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.holdings import placed_roles
from boxdecode.enums import ScoreActivation
from boxdecode.options import Key
from boxdecode.sources.model_files import ModelFile
from boxdecode.tensors.quantization import Quantization, checked_quantization, dequantize, value_range

_LOWEST_CEILING, _COARSEST_SCORE = 0.8, 0.1  # as probabilities
_COARSEST_BOX = 0.01  # of the model's longer side
_FEWEST_CODES, _MOST_AT_THE_TOP, _MOST_OVERSHOOT = 16, 0.01, 0.25
_LINEAR = ("distances", "centre_and_size", "corners", "corner_and_size")  # formulas


@dataclass
class Watched:
    """One output, and what the frames so far have shown of it."""

    name: str
    dtype: np.dtype[Any]
    quantization: Quantization
    roles: set[str] = field(default_factory=set)
    box_step: float = 0  # in model pixels, where that is the same for every box
    elements: int = 0
    at_the_top: int = 0
    seen: tuple[float, float] = (math.inf, -math.inf)
    wanted: tuple[float, float] = (math.inf, -math.inf)  # by the reference's same tensor

    @property
    def limits(self) -> tuple[float, float]:
        return value_range(self.dtype, self.quantization)

    def add(self, array: Array, twin: Array | None) -> None:
        values = array if array.dtype.kind == "f" else dequantize(array, self.quantization)
        self.elements += values.size
        self.at_the_top += int((values > self.limits[1] - self.quantization.scale / 2).sum())
        self.seen = _widened(self.seen, values)
        if twin is not None and twin.shape == array.shape and twin.dtype.kind == "f":
            self.wanted = _widened(self.wanted, twin)


def _widened(extent: tuple[float, float], values: Array) -> tuple[float, float]:
    return min(extent[0], float(values.min(initial=np.inf))), max(
        extent[1], float(values.max(initial=-np.inf))
    )


def _score_faults(port: Watched, activation: Any) -> Iterator[tuple[str, str]]:
    ceiling, step = port.limits[1], port.quantization.scale
    if activation == ScoreActivation.SIGMOID:
        ceiling, step = (1 + math.tanh(ceiling / 2)) / 2, math.tanh(step / 4)
    if ceiling < _LOWEST_CEILING:
        yield (
            "clipped",
            f"its scores cannot exceed {ceiling:.2g}; calibrate on photos with objects of every size",
        )
    if step > _COARSEST_SCORE:
        yield (
            "too coarse",
            f"its scores move in steps of {step:.2g}; give them more bits, or a scale of their own",
        )


def _range_faults(port: Watched, is_of_scores: bool) -> Iterator[tuple[str, str]]:
    """Scores may be clipped from below without harm, and most of their codes go unused in an empty scene."""
    (low, high), (least, greatest) = port.limits, port.wanted
    spare, advice = _MOST_OVERSHOOT * (high - low), "calibrate on photos like these"
    if greatest > high + spare or (least < low - spare and not is_of_scores):
        reach = f"the reference's values go from {least:.3g} to {greatest:.3g}"
        yield "clipped", f"it holds {low:.3g} to {high:.3g}, but {reach}; {advice}"
    elif (share := port.at_the_top / max(port.elements, 1)) > _MOST_AT_THE_TOP:
        yield "clipped", f"{share:.0%} of its values are at its highest, {high:.3g}; {advice}"
    codes = (port.seen[1] - port.seen[0]) / port.quantization.scale + 1
    if 0 < codes < _FEWEST_CODES and not is_of_scores:
        yield "too coarse", f"its values span only {codes:.0f} codes; {advice}"


class TensorWatch:
    """It sees outputs that are integers, and floats that the graph's last node makes of integers."""

    def __init__(self, model: ModelFile, decoder: Decoder, given: Any) -> None:
        rounding = model.output_rounding()
        stated = {name: (np.dtype(model.output_dtypes[name]), pair) for name, pair in (given or {}).items()}
        self._decoder, self._ports = decoder, {}
        for name, (dtype, pair) in (rounding | stated).items():
            if dtype.kind in "iu" and dtype.itemsize <= 2 and np.size(pair[0]) == 1:
                self._ports[name] = Watched(name, dtype, checked_quantization(name, pair, dtype))

    def add(self, outputs: Mapping[Key, Array], reference: Mapping[Key, Array]) -> None:
        for name, port in self._ports.items():
            port.add(outputs[name], reference.get(name))

    def faults(self) -> list[dict[str, Any]]:
        """Each has the `tensor`, what it `holds`, the `fault` and a `detail`."""
        plan, found = self._decoder.plan, []
        for key, role, level in placed_roles(self._decoder):
            if port := self._ports.get(str(key)):
                port.roles.add(role)
                if level and role == "boxes" and plan.recipe.formula in _LINEAR:
                    port.box_step = max(port.box_step, port.quantization.scale * max(level.strides))
        for port in self._ports.values():
            is_of_scores = not port.roles.isdisjoint(["scores", "objectness", "bound"])
            faults: dict[str, str] = {}
            if port.roles - {"class_ids"}:
                faults |= _range_faults(port, is_of_scores)
            if port.box_step > _COARSEST_BOX * max(plan.params.model_input_size):
                faults["too coarse"] = (
                    f"its boxes move in steps of {port.box_step:.2g} px; give them more bits"
                )
            if is_of_scores and plan.params.score_activation != ScoreActivation.SOFTMAX:
                faults |= _score_faults(port, plan.params.score_activation)
            named = {"tensor": port.name, "holds": sorted(port.roles)}
            found += [named | {"fault": fault, "detail": detail} for fault, detail in faults.items()]
        return found
