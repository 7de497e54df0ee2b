"""One frame's results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.results import coco
from boxdecode.results.masks import MaskCrop, MaskLogits

_ROWS_SHOWN = 5


@dataclass(eq=False, repr=False)
class Detections:
    """Parallel arrays, best first, in pixels of the original image. They belong to this object."""

    xyxy: Array  # float32 (N, 4)
    confidence: Array  # float32 (N,)
    class_id: Array  # int32 (N,)
    image_size: Size
    names: Mapping[int, str] | None = None
    num_classes: int | None = None
    keypoints: Array | None = None  # float32 (N, P, 3): x, y, visibility
    level: Array | None = None  # int32 (N,): an RCNN proposal's pyramid level
    _masks: MaskLogits | None = field(default=None)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: Any) -> "Detections":
        """By position, slice, list of positions or boolean array."""
        picks = np.atleast_1d(np.arange(len(self))[index])
        return Detections(
            xyxy=self.xyxy[picks],
            confidence=self.confidence[picks],
            class_id=self.class_id[picks],
            image_size=self.image_size,
            names=self.names,
            num_classes=self.num_classes,
            keypoints=None if self.keypoints is None else self.keypoints[picks],
            level=None if self.level is None else self.level[picks],
            _masks=self._masks and self._masks.take(picks),
        )

    def __iter__(self) -> Iterator["Detections"]:
        return (self[index] for index in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "mask"}

    @property
    def class_name(self) -> list[str]:
        """The class's number stands in where it has no name."""
        return [(self.names or {}).get(label, str(label)) for label in self.class_id.tolist()]

    @cached_property
    def mask(self) -> Array | None:
        """bool (N, height, width), made on first use."""
        return None if self._masks is None else self._masks.whole()

    def mask_crops(self) -> Iterator[MaskCrop]:
        """Each mask's (x, y, pixels) inside its box, one at a time. Empty if the model has no masks."""
        if self._masks is not None:
            yield from self._masks.each_crop()

    def __repr__(self) -> str:
        extras = {"keypoints": self.keypoints, "masks": self._masks, "levels": self.level}
        suffix = "".join(f", with {name}" for name, value in extras.items() if value is not None)
        lines = [f"Detections: {len(self)} in {self.image_size[0]} x {self.image_size[1]}{suffix}"]
        for name, score, box in zip(self.class_name[:_ROWS_SHOWN], self.confidence, self.xyxy, strict=False):
            lines.append(f"  {name!r} {score:.2f} ({', '.join(f'{corner:.1f}' for corner in box)})")
        if len(self) > _ROWS_SHOWN:
            lines.append(f"  and {len(self) - _ROWS_SHOWN} more")
        return "\n".join(lines)

    def to_supervision(self) -> Any:
        """A `supervision.Detections`."""
        import supervision

        data = {"class_name": np.array(self.class_name, str)}
        xyxy, confidence = self.xyxy.copy(), self.confidence.copy()
        return supervision.Detections(xyxy, self.mask, confidence, self.class_id.astype(int), data=data)

    def to_supervision_keypoints(self) -> Any:
        """A `supervision.KeyPoints`."""
        import supervision

        if self.keypoints is None:
            raise BoxDecodeError("keypoints", "these detections have none; decode a pose model")
        if not len(self):
            return supervision.KeyPoints.empty()
        xy, visibility = self.keypoints[..., :2].copy(), self.keypoints[..., 2].copy()
        data = {"class_name": np.array(self.class_name, str)}
        return supervision.KeyPoints(xy, self.class_id.astype(int), visibility, data=data)

    def _usual_category_ids(self) -> Mapping[int, int] | None:
        if self.num_classes is None:
            reason = "the class count is unknown; give these, or the decoder's num_classes"
            raise BoxDecodeError("category_ids", reason)
        keypoints = 0 if self.keypoints is None else self.keypoints.shape[1]
        return coco.category_ids(self.names, self.num_classes, keypoints)

    def _categories(self, category_ids: Sequence[int] | Mapping[int, int] | None) -> list[int]:
        labels: list[int] = self.class_id.tolist()
        table = self._usual_category_ids() if category_ids is None else category_ids
        try:
            return labels if table is None else [int(table[label]) for label in labels]
        except LookupError:
            raise BoxDecodeError("category_ids", f"give one for each class up to {max(labels)}") from None

    def to_coco(
        self, image_id: int | str, category_ids: Sequence[int] | Mapping[int, int] | None = None
    ) -> list[dict[str, Any]]:
        """COCO result records. By default COCO's classes get COCO's ids, and others keep their own."""
        boxes = np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]]).tolist()
        categories, scores = self._categories(category_ids), self.confidence.tolist()
        records = [
            {"image_id": image_id, "category_id": category, "bbox": box, "score": score}
            for category, box, score in zip(categories, boxes, scores, strict=True)
        ]
        if self.keypoints is not None:
            for record, points in zip(records, self.keypoints, strict=True):
                record["keypoints"] = points.ravel().tolist()
        for record, crop in zip(records, self.mask_crops(), strict=False):
            record["segmentation"] = coco.run_lengths(crop, self.image_size)
        return records
