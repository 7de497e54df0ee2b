"""What Ultralytics and YOLOv5 write into a model's metadata."""

import ast
from collections.abc import Mapping
from typing import Any

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.enums import Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import ULTRALYTICS_FILE
from boxdecode.options import checked_options

_TASKS = {"detect": Task.DETECTION, "pose": Task.POSE, "segment": Task.SEGMENTATION, "obb": Task.ORIENTED}
_ANGLES = {"OBB": "sigmoid", "OBB26": "raw"}  # by head
_METADATA_LIMIT = 2**22


class Metadata:
    """A model's entries, most of which are Python literals as text."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = entries
        if (task := self.entries.get("task", "detect")) not in _TASKS:
            reason = (
                f"the model does {'classification' if task == 'classify' else 'something else'} ({task!r})"
            )
            raise BoxDecodeError("task", f"{reason}; boxdecode reads models that give boxes")

    def _literal(self, key: str) -> Any:
        text = self.entries.get(key, "None")
        try:
            return ast.literal_eval(text if len(text) < _METADATA_LIMIT else "?")
        except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
            rule = f"its {key!r} metadata cannot be read; export it again"
            raise checks.refusal("model", text, rule) from None

    @property
    def export_size(self) -> Size | None:
        """The size that a dynamic model was exported with. Its metadata puts the height first."""
        size = self._literal("imgsz")
        return None if size is None else checks.size("imgsz", size)[::-1]

    def _export(self, output_count: int) -> dict[str, Any]:
        arguments = self._literal("args")
        # The description ends with the path of the data set, which may be called anything.
        head = self.entries.get("head") or self.entries.get("description", "").partition(" trained on ")[0]
        if "rtdetr" in head.lower().replace("-", ""):
            return {"export": "rtdetr"}
        # A file that was exported with NMS and then cut has lost it. One-to-one heads stay so.
        has_nms = isinstance(arguments, dict) and arguments.get("nms") and output_count <= 2
        return {"export": ULTRALYTICS_FILE, "end2end": has_nms or self._literal("end2end")}

    def options(self, output_count: int, *, takes_size: bool) -> dict[str, Any]:
        """Those that it states. YOLOv5's metadata is only the names and the stride."""
        names = checked_options({"names": self._literal("names")}).names
        if "task" not in self.entries:
            is_yolov5 = {"names", "stride"} <= self.entries.keys()
            return {
                "names": names,
                "export": "rtdetr" if takes_size else "yolov5" if is_yolov5 else None,
            }
        task = _TASKS[self.entries["task"]]
        described: dict[str, Any] = {
            "names": names,
            "task": task,
            "num_classes": len(names) if names else None,
        }
        if task == Task.POSE and (shape := self._literal("kpt_shape")) is not None:
            described["keypoints"] = checks.items("kpt_shape", shape, "(keypoints, channels)", 2)[0]
        if output_count > 3:  # Fewer outputs may be decoded boxes, which come in radians.
            described["angle"] = _ANGLES.get(self.entries.get("head", ""))
        return described | self._export(output_count)
