"""One frame's results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.results import coco
from boxdecode.results.features import picks_of
from boxdecode.results.mask_crops import AnyMasks, MaskCrop
from boxdecode.results.names import ClassNames, frozen_names
from boxdecode.results.run_lengths import run_lengths

VISIBLE = 0.5  # A keypoint counts as visible from here on.
_ROWS_SHOWN = 5
_TIED_TO_BOXES = frozenset(["masks", "xywhr"])
_MOST_CLASSES = 2**31

# It takes the detections, a field's name and a new value, and returns what to store.
_Check = Callable[["Detections", str, Any], Any]


def _field(name: str, check: _Check, *, optional: bool = False) -> Any:
    """A property that checks what is assigned. The constructor fills its slot directly, to stay quick."""

    def assign(found: Detections, value: Any) -> None:
        if name in ("xyxy", "image_size") and not _TIED_TO_BOXES.isdisjoint(found._columns):
            mend = "decode with a transform to the image that you want, or edit to_supervision()'s copy"
            raise BoxDecodeError(name, f"the masks or oriented boxes would not follow; {mend}")
        setattr(found, f"_{name}", None if optional and value is None else check(found, name, value))

    return property(attrgetter(f"_{name}"), assign)


def _column(name: str, check: _Check) -> Any:
    """The same for a task's results, which are None where there is no such task."""

    def assign(found: Detections, value: Any) -> None:
        others = {other: column for other, column in found._columns.items() if other != name}
        found._columns = others if value is None else others | {name: check(found, name, value)}

    return property(lambda found: found._columns.get(name), assign)


def _rows(kind: type, *row_shape: int | str) -> _Check:
    """One row for each detection. A letter in the shape stands for any length."""

    def check(found: Detections, name: str, value: Any) -> Array:
        shape = (len(found), *row_shape)
        rule = f"give {kind.__name__}s of shape ({', '.join(map(str, shape))})"
        try:  # `found.xyxy += 1` assigns the array that is there already, which needs no copy.
            array = np.array(value, copy=None if value is getattr(found, name) else True)
        except ValueError:
            raise checks.refusal(name, value, rule) from None
        sides = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(isinstance(n, str) or n == m for n, m in sides)
        if not (fits and np.issubdtype(array.dtype, kind)):
            raise BoxDecodeError(name, f"got {array.dtype} of shape {array.shape}; {rule}")
        return array

    return check


def corners_of(xywhr: Array) -> Array:
    """float64 (N, 4, 2), anticlockwise on the screen."""
    x, y, width, height, angle = xywhr.astype(float).T[..., None]
    along, beside = width * [0.5, 0.5, -0.5, -0.5], height * [0.5, -0.5, -0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - beside * sin, y + along * sin + beside * cos], 2)


def _plain_rows(array: Array | None, count: int) -> list[Any]:
    """Tuples, because an edit of a list would be lost."""
    if array is None:
        return [None] * count
    rows: list[Any] = array.tolist()
    if array.ndim == 3:
        return [tuple(map(tuple, row)) for row in rows]
    return list(map(tuple, rows)) if array.ndim == 2 else rows


class Detection(NamedTuple):
    """One row of `Detections`: a named tuple of Python's own numbers. What the result lacks is None.

    Attributes:
        xyxy: the four corners' coordinates.
        confidence, class_id, class_name, level: one value each.
        keypoints: (x, y, visibility) for each point.
        xywhr, corners: an oriented box's five numbers, and its four (x, y).

    Example:
        for one in found:
            print(one.class_name, one.confidence, one.xyxy)
    """

    xyxy: tuple[float, float, float, float]
    confidence: float
    class_id: int
    class_name: str
    keypoints: tuple[tuple[float, float, float], ...] | None
    xywhr: tuple[float, float, float, float, float] | None
    corners: tuple[tuple[float, float], ...] | None
    level: int | None


class Detections:
    """One frame's N detections: parallel arrays, best first, in pixels of the original image.

    The arrays belong to this object, and an edit either shows in every other form or is refused. Masks
    and oriented boxes are read-only, and so are the `xyxy` and `image_size` of a result that has them.
    Iterating gives a `Detection` for each row. Build one yourself to draw or merge boxes from elsewhere.

    Args:
        xyxy: float32 (N, 4) corners.
        confidence: float32 (N,).
        class_id: int32 (N,).
        image_size: the original's (width, height).
        names: a dict from class id to name, or None. It is read-only; assign another to rename classes.
        num_classes: the model's class count, or None if it is unknown.
        columns: further arrays by name, such as "keypoints".

    Attributes:
        xyxy, confidence, class_id, image_size, names, num_classes: as above.
        keypoints: float32 (N, P, 3) of x, y and visibility, which is 1 if the model has none; or None.
        level: int32 (N,), each RCNN proposal's pyramid level; or None.

    Example:
        cups = found[found.class_name == "cup"]
        own = bd.Detections(np.float32([[10, 20, 110, 220]]), np.float32([0.9]), np.int32([0]), (600, 400))
    """

    # With slots, an attribute that no selection or export would know of cannot be set.
    __slots__ = (
        "_class_id",
        "_columns",
        "_confidence",
        "_image_size",
        "_mask",
        "_names",
        "_num_classes",
        "_xyxy",
    )

    xyxy: Array = _field("xyxy", _rows(np.number, 4))
    confidence: Array = _field("confidence", _rows(np.number))
    class_id: Array = _field("class_id", _rows(np.integer))
    image_size: Size = _field("image_size", lambda _, name, size: checks.size(name, size))
    names: Mapping[int, str] | None = _field("names", lambda _, _name, names: frozen_names(names))
    num_classes: int | None = _field(
        "num_classes", lambda _, name, count: checks.whole(name, count, 1, _MOST_CLASSES), optional=True
    )
    keypoints: Array | None = _column("keypoints", _rows(np.number, "P", 3))
    level: Array | None = _column("level", _rows(np.integer))

    def __init__(
        self,
        xyxy: Array,
        confidence: Array,
        class_id: Array,
        image_size: Size,
        names: Mapping[int, str] | None = None,
        num_classes: int | None = None,
        columns: dict[str, Any] | None = None,
    ) -> None:
        """Take these arrays as they are, without a copy. `columns` are the tasks' results, by name."""
        if columns and not _TIED_TO_BOXES.isdisjoint(columns):
            xyxy.setflags(write=False)  # Quicker than going through `flags`.
            columns.get("xywhr", xyxy).setflags(write=False)
        self._xyxy = xyxy
        self._confidence = confidence
        self._class_id = class_id
        self._image_size = image_size
        self._names = frozen_names(names)
        self._num_classes = num_classes
        self._columns = columns or {}
        self._mask: Array | None = None

    def __len__(self) -> int:
        return len(self._confidence)

    def __getitem__(self, index: Any) -> Detections:
        """A copy of some detections. Even one position gives a `Detections`.

        Args:
            index: a position, a slice, a list of positions or a bool (N,) array; but no lone True or False.

        Example:
            best, sure = found[:1], found[found.confidence > 0.5]
        """
        picks = picks_of(len(self), index)
        return Detections(
            self._xyxy[picks],
            self._confidence[picks],
            self._class_id[picks],
            self._image_size,
            self._names,
            self._num_classes,
            {name: column[picks] for name, column in self._columns.items()},
        )

    def __iter__(self) -> Iterator[Detection]:
        columns = [
            self.class_name if name == "class_name" else _plain_rows(getattr(self, name), len(self))
            for name in Detection._fields
        ]
        return map(Detection._make, zip(*columns, strict=True))

    def __reversed__(self) -> Iterator[Detection]:
        return iter(self[::-1])

    def __copy__(self) -> Detections:
        return self[:]

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = self._xyxy, self._confidence, self._class_id
        return Detections, (*arrays, self._image_size, self._names, self._num_classes, self._columns)

    @property
    def _masks(self) -> AnyMasks | None:
        return self._columns.get("masks")

    def arrays(self) -> dict[str, Array]:
        """`class_id`, `confidence` and `xyxy` by name, with any `keypoints`, `xywhr` and `level`.

        They are the result's own arrays, not copies.

        Example:
            np.savez("found.npz", **found.arrays())
        """
        columns = {name: column for name, column in self._columns.items() if name != "masks"}
        return {"class_id": self._class_id, "confidence": self._confidence, "xyxy": self._xyxy, **columns}

    @property
    def xywhr(self) -> Array | None:
        """Read-only float32 (N, 5): each oriented box's centre, size and angle. None for upright ones.

        The angle is in radians, clockwise on the screen. These boxes are not clipped; `xyxy` is their
        upright hull, clipped.
        """
        return self._columns.get("xywhr")

    @property
    def corners(self) -> Array | None:
        """Read-only float32 (N, 4, 2): each oriented box's corners, going round it. None for upright ones."""
        return None if self.xywhr is None else checks.frozen(corners_of(self.xywhr).astype(np.float32))

    @property
    def class_name(self) -> ClassNames:
        """A read-only list of N names. The class's number stands in where it has no name.

        Compared with one name, it gives a bool (N,) array: `found[found.class_name != "person"]`.
        """
        names = self.names or {}
        return ClassNames([names.get(label, str(label)) for label in self.class_id.tolist()])

    @property
    def mask(self) -> Array | None:
        """Read-only bool (N, height, width), made on first use. None if the model has no masks."""
        if self._mask is None and self._masks is not None:
            self._mask = checks.frozen(self._masks.whole())
        return self._mask

    def mask_crops(self) -> Iterator[MaskCrop]:
        """Each mask inside its box, one at a time. Empty if the model has no masks.

        A crop is `(x, y, pixels)`: a new bool (h, w) array, whose first element is the image's pixel (x, y).

        Example:
            areas = [pixels.sum() for x, y, pixels in found.mask_crops()]
        """
        if self._masks is not None:
            yield from map(self._masks.cropper(), range(len(self)))

    def with_roi_masks(
        self,
        mask_logits: Any,
        *,
        quantization: Any = None,
        axis_order: str | None = None,
        scores: Literal["logits", "probabilities"] | None = None,
        threshold: float = 0.5,
    ) -> Detections:
        """A copy with Mask R-CNN's masks. They are pasted into the image only when pixels are asked for.

        Args:
            mask_logits: (N, classes, M, M) or (N, M, M, classes), a row for each detection in this order.
                One plane, or (N, M, M), serves every class.
            quantization: The (scale, zero_point) of integers.
            axis_order: "channels_first" or "channels_last", where there are M classes.
            scores: "probabilities", if the model has applied the sigmoid.
            threshold: The probability above which a pixel is masked.

        Example:
            masks = found.with_roi_masks(mask_logits).mask
        """
        from boxdecode.results.roi_masks import own_planes, pasted

        planes = own_planes(mask_logits, self._class_id, self._num_classes, quantization, axis_order)
        masks = pasted(planes, self._xyxy, self._image_size, scores, threshold)
        arrays = self._xyxy.copy(), self._confidence.copy(), self._class_id.copy()
        columns = {name: column.copy() for name, column in self._columns.items() if name != "masks"}
        return Detections(
            *arrays, self._image_size, self._names, self._num_classes, columns | {"masks": masks}
        )

    def __repr__(self) -> str:
        suffix = "".join(f", with {name}" for name in self._columns)
        lines = [f"Detections: {len(self)} in {self.image_size[0]} x {self.image_size[1]}{suffix}"]
        for name, score, box in zip(self.class_name[:_ROWS_SHOWN], self.confidence, self.xyxy, strict=False):
            lines.append(f"  {name!r} {score:.2f} ({', '.join(f'{corner:.1f}' for corner in box)})")
        if len(self) > _ROWS_SHOWN:
            lines.append(f"  and {len(self) - _ROWS_SHOWN} more")
        return "\n".join(lines)

    def _supervision_masks(self) -> Any:
        import supervision

        width, height = self.image_size
        if self._masks is None or len(self) * width * height <= checks.BYTE_LIMIT:
            return self._masks and self._masks.whole()
        compact = []
        for x, y, pixels in self.mask_crops():
            pixels = pixels if pixels.size else np.zeros((1, 1), bool)  # It has no empty crops.
            box = np.array([[0, 0, pixels.shape[1] - 1, pixels.shape[0] - 1]])
            alone = supervision.CompactMask.from_dense(pixels[None], box, pixels.shape)
            compact.append(alone.with_offset(x, y, (height, width)))
        return supervision.CompactMask.merge(compact)

    def to_supervision(self) -> Any:
        """A `supervision.Detections` with arrays of its own, masks too, which may all be edited.

        Masks that would take over 1 GiB at full size come as a `supervision.CompactMask`. Oriented boxes'
        corners are `data["xyxyxyxy"]`.

        Example:
            areas = found.to_supervision().area
        """
        import supervision

        data = {"class_name": np.array(self.class_name, str)}
        if (corners := self.corners) is not None:
            data["xyxyxyxy"] = corners.copy()
        xyxy, mask, confidence = self.xyxy.copy(), self._supervision_masks(), self.confidence.copy()
        return supervision.Detections(xyxy, mask, confidence, self.class_id.astype(int), data=data)

    def to_supervision_keypoints(self) -> Any:
        """A `supervision.KeyPoints`, which needs supervision 0.29 or later.

        The scores are its `detection_confidence`, and the boxes `data["xyxy"]`. A keypoint is `visible`
        from a visibility of 0.5 on, as in `draw`.

        Example:
            points = people.to_supervision_keypoints().xy  # (N, P, 2)
        """
        import supervision

        if self.keypoints is None:
            raise BoxDecodeError("keypoints", "these detections have none; decode a pose model")
        if not len(self):
            return supervision.KeyPoints.empty()
        return supervision.KeyPoints(
            xy=self.keypoints[..., :2].copy(),
            class_id=self.class_id.astype(int),
            keypoint_confidence=self.keypoints[..., 2].copy(),
            detection_confidence=self.confidence.copy(),
            visible=self.keypoints[..., 2] >= VISIBLE,
            data={"class_name": np.array(self.class_name, str), "xyxy": self.xyxy.copy()},
        )

    def to_polygons(self) -> list[list[Array]]:
        """For each detection, a list of float32 (K, 2) outlines as x and y.

        A mask has one for each of its separate parts, largest first and without holes; these need OpenCV.
        Without masks there is one, of the oriented or upright box's four corners.

        Example:
            largest_parts = [parts[0] for parts in found.to_polygons() if parts]
        """
        from boxdecode.results.polygons import outer_outlines

        if self._masks is not None:
            return list(map(outer_outlines, self.mask_crops()))
        corners = self.xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] if self.xywhr is None else self.corners
        return [[outline] for outline in np.array(corners, np.float32)]

    def to_yolo(
        self,
        kind: Literal["boxes", "masks", "keypoints", "oriented"] | None = None,
        *,
        confidence: bool = False,
    ) -> str:
        """The text of a YOLO label file: a line for each detection, with coordinates from 0 to 1.

        Args:
            kind: "boxes", "masks", "keypoints" or "oriented". The default is what it has beside boxes.
            confidence: whether each line ends with the score. Files for training have none.

        Example:
            Path("photo.txt").write_text(found.to_yolo())
        """
        from boxdecode.results import yolo_labels

        has = {"masks": self._masks, "keypoints": self.keypoints, "oriented": self.xywhr}
        kinds = [name for name, column in has.items() if column is not None]
        if kind is None and len(kinds) > 1:
            raise BoxDecodeError("kind", f"a label file cannot hold both; give {' or '.join(kinds)}")
        chosen = checks.choice("kind", [*kinds, "boxes"][0] if kind is None else kind, ["boxes", *kinds])
        rows: Any
        if chosen == "masks":
            rows = (yolo_labels.mask_row(crop, self.image_size) for crop in self.mask_crops())
        elif chosen == "oriented":
            rows = yolo_labels.fractions(np.asarray(self.corners), self.image_size).reshape(-1, 8)
        else:
            rows = yolo_labels.box_rows(self.xyxy, self.image_size)
            if chosen == "keypoints" and (points := self.keypoints) is not None:
                rows = np.hstack(
                    [rows, yolo_labels.point_rows(points, points[..., 2] >= VISIBLE, self.image_size)]
                )
        scores = self.confidence if checks.flag("confidence", confidence) else None
        return yolo_labels.as_text(self.class_id, rows, scores)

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
        """COCO result records, with any keypoints, masks as run lengths, and oriented boxes as polygons.

        Args:
            image_id: what every record gets as its `image_id`.
            category_ids: a list or a dict by class id. By default COCO's classes get COCO's ids, and
                others keep their own.

        Example:
            records = found.to_coco(image_id=139)
        """
        boxes = np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]]).tolist()
        categories, scores = self._categories(category_ids), self.confidence.tolist()
        records = [
            {"image_id": image_id, "category_id": category, "bbox": box, "score": score}
            for category, box, score in zip(categories, boxes, scores, strict=True)
        ]
        if self.keypoints is not None:
            for record, points in zip(records, self.keypoints, strict=True):
                record["keypoints"] = points.ravel().tolist()
        if (corners := self.corners) is not None:
            for record, polygon in zip(records, corners, strict=True):
                record["segmentation"] = [polygon.ravel().tolist()]
        for record, runs in zip(records, run_lengths(self._masks, len(self), self.image_size), strict=False):
            record["segmentation"] = runs
        return records
