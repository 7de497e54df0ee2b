"""Read the JSON lines that `boxdecode run` writes."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import BYTE_LIMIT, Array
from boxdecode.cli.photos import NameIndex
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import Detections
from boxdecode.results.stored_masks import StoredMasks, run_ends
from boxdecode.sources.files import read_bytes

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_COCO = re.compile(r'\s*(\[|\{\s*"(info|images|annotations)")')
NO_BOXES = "it gives points, and only objects with boxes can be compared"


def _column(rows: Sequence[Mapping[str, Any]], name: str, *shape: int) -> Array:
    with np.errstate(over="raise"):
        return np.array([row[name] for row in rows], np.float32).reshape(len(rows), *shape)


def _detections(record: Mapping[str, Any]) -> Detections:
    size, rows = checks.size("image_size", record["image_size"]), record["detections"]
    xyxy, scores, columns = _column(rows, "xyxy", 4), _column(rows, "confidence"), dict[str, Any]()
    ids = [checks.whole("class_id", row["class_id"], 0, 2**31 - 1) for row in rows]
    kinds = {name for row in rows for name in row}
    if "keypoints" in kinds:
        columns["keypoints"] = _column(rows, "keypoints", -1, 3)
    if "xywhr" in kinds:
        columns["xywhr"] = _column(rows, "xywhr", 5)
    if "mask" in kinds:
        columns["masks"] = StoredMasks([run_ends(row["mask"]["counts"], size) for row in rows], size)
    if not all(np.isfinite(column).all() for column in (xyxy, scores, columns.get("xywhr", 0))):
        raise ValueError("a box or a score is not finite")
    names = {label: str(row.get("class_name", label)) for label, row in zip(ids, rows, strict=True)}
    return Detections(xyxy, scores, np.array(ids, np.int32), size, names, None, columns)


def _name(record: Mapping[str, Any]) -> str:
    return f"{record['video']}#{record['frame']:d}" if "video" in record else "" + record["image"]


class SavedResults:
    """By photo, or by `VIDEO#FRAME`. A device has its own folders, so names match by their endings."""

    def __init__(self, path: Path) -> None:
        self.path, self.results, number = path, dict[str, Detections](), 1
        data = read_bytes(path, BYTE_LIMIT)
        try:  # PowerShell redirects output as UTF-16.
            if _COCO.match(text := data.decode(json.detect_encoding(data))):
                reason = "it is not JSON lines, and COCO's files lack a model's class ids"
                raise BoxDecodeError(str(path), f"{reason}; save the results with `run --format jsonl`")
            for number, line in enumerate(text.split("\n"), 1):  # noqa: B007
                if line.strip():
                    if (name := _name(record := json.loads(line))) in self.results:
                        raise ValueError(f"{name} came before")
                    if "descriptors" in record:
                        raise BoxDecodeError(str(path), NO_BOXES)
                    self.results[name] = _detections(record)
        except _MALFORMED as error:
            if isinstance(error, BoxDecodeError) and error.field == str(path):
                raise
            reason = f"line {number} is no result of `boxdecode run` ({type(error).__name__}: {error})"
            raise BoxDecodeError(
                str(path), f"{reason}; give its JSON lines, or an .onnx or .tflite model"
            ) from None

    def for_each(self, names: Sequence[Path]) -> dict[Path, Detections]:
        own = {name: str(name) for name in names}
        if not self.results.keys() >= set(own.values()):
            own = NameIndex(self.path, [(name, name) for name in self.results]).entries(names)
        return {name: self.results[own[name]] for name in names}
