"""The uncut model as the ground truth: what its own decode makes of any heads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from boxdecode.abi.job import Rule
from boxdecode.checks import BYTE_LIMIT, Array
from boxdecode.cutting.agreement import Agreement, Slack, found_in
from boxdecode.cutting.graphs import Graph, Tensors, runner
from boxdecode.cutting.tails import ROUNDING
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.described import described_decoder
from boxdecode.options import CAPACITY_LIMIT
from boxdecode.results.detections import Detections
from boxdecode.sources.descriptions import Description
from boxdecode.transform import Transform

_EVERY_ROW: dict[str, Any] = {"iou": None, "multi_label": False, "class_agnostic": False}
_LEAST_SELECTED = 1e-4  # Among lower scores, a selection goes by the rounding of the runtime's sigmoid.
# Sixteen bins whose shares are rounded to 8 bits move a side by up to (0 + 1 + ... + 15) / 510 cells.
_ROUNDED_CELLS = 0.25
_LEAST_MARGIN = 512  # in pixels. A small model may keep anchors that are larger than its input.
_HALF_FLOAT_SHARE = 1 / 256  # of the model's size: a half float's steps grow with a coordinate.


@dataclass(frozen=True)
class Evidence:
    """One frame: heads, and the rows that the uncut model has for them."""

    heads: Tensors
    rows: Detections


def _first(tensors: Tensors) -> Tensors:
    """Of a fixed batch, whose frames are all alike."""
    return {name: tensor[:1] for name, tensor in tensors.items()}


def _noise(random: np.random.Generator, like: Array) -> Array:
    """Objects everywhere. Neighbours are alike, so that NMS has work, and a cell may have several classes."""
    shape = like.shape[1:]
    if like.min() >= 0 and like.max() <= 1 and like.ndim == 3:  # a query's box, as fractions
        return random.uniform(0.05, 0.95, shape)
    if like.ndim != 4:
        return random.normal(0, 1, shape) + random.normal(0, 0.7, (*shape[:-1], 1))
    channels, height, width = shape
    blocks = height // 2 + 1, width // 2 + 1
    coarse = random.normal(0, 1, (channels, *blocks)) + random.normal(0, 0.7, blocks)
    noise: Array = coarse.repeat(2, 1).repeat(2, 2)[:, :height, :width] + random.normal(0, 0.2, shape)
    return abs(noise) + 0.5 if channels == 4 else noise  # These may be distances, which are positive.


class Original:
    """`decoder` reads the uncut model's outputs. `heads` are the tensors to cut at, for the frame `feed`."""

    def __init__(self, graph: Graph, decoder: Decoder, heads: Tensors, feed: Tensors) -> None:
        self.decoder, self.heads, self._feed = decoder, heads, feed
        self._batch = len(next(iter(heads.values())))
        self._tail = runner(graph.part(graph.outputs, feed | heads))
        names = [name for name in graph.behind(graph.outputs, heads.__contains__) if name not in heads]
        self._operators = {graph.operator(name) for name in names}
        self.selects = not self._operators.isdisjoint(["TopK", "NonMaxSuppression"])
        self.is_rounded = not self._operators.isdisjoint(ROUNDING)
        nodes = [graph.writers[name] for name in names if graph.operator(name) == "NonMaxSuppression"]
        limits = [graph.constant(name) for node in nodes for name in node.input[3:4]]
        self.nms_ious = [float(str(limit.ravel()[0])) for limit in limits if limit is not None]

        width, height = size = decoder.plan.params.model_input_size
        margin = max(*size, _LEAST_MARGIN)  # all round, so that no difference is clipped away
        self._frame = Transform((width + 2 * margin, height + 2 * margin), offset=(-margin, -margin))
        self.slack = Slack()
        if any(head.dtype == np.float16 for head in heads.values()):
            self.slack = Slack(pixels=_HALF_FLOAT_SHARE * margin, score=2e-3, ties=0.05)
        if self.is_rounded:
            stride = max(size[0] / head.shape[-1] for head in heads.values())
            self.slack = Slack(pixels=_ROUNDED_CELLS * stride)
        if decoder.plan.recipe.rule == Rule.MEAN:  # A root magnifies the rounding of a sigmoid near zero.
            self.slack = replace(self.slack, score=max(self.slack.score, 1e-3))
        least = _LEAST_SELECTED if self.selects else 0
        self._room = min(CAPACITY_LIMIT, BYTE_LIMIT // 2 // prod(decoder.plan.outputs[-1].shape[1:]))
        self._reader = Decoder.from_toml(
            decoder.to_toml(), confidence=least, max_detections=self._room, **_EVERY_ROW
        )

    def as_fed(self, heads: Tensors) -> Tensors:
        """One frame's heads, with all else that a part of the model may take."""
        return self._feed | {name: head.repeat(self._batch, 0) for name, head in heads.items()}

    def one_frame(self, outputs: Tensors) -> Tensors:
        return _first(outputs) if self._batch > 1 else outputs

    def rows(self, outputs: Mapping[Any, Array]) -> Detections:
        return self._reader(outputs, transform=self._frame)

    def evidence(self, heads: Tensors) -> Evidence:
        """The model's own decode is run on heads that its network never gave."""
        heads = {name: head.astype(self.heads[name].dtype) for name, head in heads.items()}
        return Evidence(heads, self.rows(self.one_frame(self._tail(self.as_fed(heads)))))

    def planted(self) -> Iterator[Evidence]:
        """Frames full of objects. A selection shows few rows, so there each level has a turn to lead."""
        random, grids = np.random.default_rng(0), [head.shape[2:] for head in self.heads.values()]
        for leader in [None, *dict.fromkeys(grid for grid in grids if self.selects and len(grid) == 2)]:
            heads = {name: _noise(random, like)[None] for name, like in self.heads.items()}
            for head in heads.values():
                head -= 3 * (leader not in (None, head.shape[2:]) and head.shape[1] != 4)
            yield self.evidence(heads)

    def check(self, description: Description, frames: Sequence[Evidence]) -> Agreement:
        """Raises `DisagreementError` unless the description gives every row of every frame, and no others."""
        total = Agreement()
        for frame in filter(lambda frame: len(frame.rows), frames):
            theirs, spare = frame.rows, 2 * self.slack.score
            least = float(theirs.confidence.min())
            options = {"confidence": max(least - spare, 0), "max_detections": self._room}
            decoder = described_decoder(description, None, options | ({} if self.selects else _EVERY_ROW))
            ours = decoder(frame.heads, transform=self._frame)
            if len(ours) == self._room:
                least = max(least, float(ours.confidence.min()))
                total += found_in(theirs[theirs.confidence > least + spare], ours, self.slack)
            else:
                total += found_in(theirs, ours, self.slack)
            found_in(ours[ours.confidence > least + spare], theirs, self.slack)
        return total
