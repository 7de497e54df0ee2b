"""The files and names that the examples of the docs and of the docstrings take as given."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from tests.support.clips import write_video
from tests.support.replays import write_replaying_onnx, write_replaying_tflite
from tests.support.shared import ROOT

PHOTO = ROOT / "examples/coffee.png"


def code_blocks(text):
    """Each one's language and code."""
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def run_examples(text, names):
    """In order: Python, the command's lines, and TOML files, which are named in their first line."""
    for language, code in code_blocks(text):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        for line in code.splitlines():
            if line.startswith("boxdecode "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line


def write_readers_files(folder):
    write_replaying_onnx(folder / "model.onnx", has_masks=True)
    shutil.copy(write_replaying_onnx(folder / "float.onnx"), folder / "yolo11n.onnx")
    write_replaying_tflite(folder / "model.tflite")
    write_video(str(folder / "clip.mp4"), frames=2)
    Image.open(PHOTO).convert("RGB").save(folder / "photo.jpg")
    (folder / "photos").mkdir()
    shutil.copy(PHOTO, folder / "photos")


def one_frame(model):
    """A frame, with its outputs and all that reads them."""
    session, frame = onnxruntime.InferenceSession(model), np.asarray(Image.open(PHOTO).convert("RGB"))
    detector = bd.Detector(session, color_order="rgb")
    names = {"session": session, "frame": frame, "detector": detector, "decoder": detector.decoder}
    return names | {"outputs": session.run(None, detector.input(frame)), "found": detector(frame)}


def _manifest(plan):
    """The vendor's config for the ports of that plan."""
    config = {"decode_type": "yolov8", "model_width": 640, "model_height": 640, "num_classes": 80}
    for axis, side in enumerate(("height", "width", "depth")):
        config[f"input_{side}"] = [spec.shape[axis] for spec in plan.inputs]
        config[f"slice_{side}"] = [spec.layout.tile[axis] for spec in plan.inputs]
    entries = plan.params.quantization.values()
    config |= {"dq_scale": [1 / one.scale for one in entries], "dq_zp": [one.zero_point for one in entries]}
    return json.dumps(config | {"data_type": ["INT8"] * len(entries)})


def _buffers_of(payload, boxes):
    """Outputs for that kind of payload: those boxes, with zeros for the task."""
    slots = len(boxes[0])
    masks, pose = np.zeros((slots, 160, 160), np.uint8), np.zeros((slots, 17, 3), np.float32)
    if payload == "features":
        return np.zeros((slots, 2), np.float32), boxes[1], np.zeros((slots, 256), np.float32), boxes[3]
    tasks = {"boxes": [], "pose": [pose], "masks": [masks], "masks_and_pose": [masks, pose]}
    tasks |= {"oriented": [np.zeros((slots, 5), np.float32)], "rcnn": [np.zeros(slots, np.int32)]}
    return *boxes, *tasks[payload]


def given_to(entry, frames_names):
    """The names for the example of one entry of the API reference. Its files go into the current folder."""
    lifecycle = {}
    exec(code_blocks((ROOT / "docs/lifecycle.md").read_text())[0][1], lifecycle)
    names = {name: lifecycle[name] for name in ("bd", "np", "plan", "device_buffer", "buffers")}
    names |= frames_names | {"Path": Path}
    found, random = names["found"], np.random.default_rng(0)
    match entry.split("."):
        case ["Decoder", "load"]:
            names["decoder"].save("model.toml")
        case ["Decoder", "from_manifest"]:
            Path("boxdecode_yolov8n.json").write_text(_manifest(names["plan"]))
        case ["Detections", "to_supervision_keypoints"]:
            names["people"] = found[:]
            names["people"].keypoints = np.ones((len(found), 17, 3), np.float32)
        case ["Detections", "with_roi_masks"]:
            names["mask_logits"] = random.standard_normal((len(found), 80, 28, 28), np.float32)
        case ["Features", *_]:
            outputs = [2 * random.standard_normal((1, depth, 30, 40), np.float32) for depth in (65, 256)]
            decoder = bd.Decoder.from_outputs(outputs, (320, 240), export="superpoint")
            features = decoder(outputs, image=names["frame"])
            names |= {"outputs": outputs, "decoder": decoder, "features": features, "earlier": features}
        case ["wire", function]:
            kind = "rcnn" if function == "group_by_level" else function.partition("_")[2]
            names["buffers"] = buffers = _buffers_of(kind, names["buffers"])
            names["payload"] = getattr(bd.wire, f"encode_{kind}")(buffers, *[100] * (kind == "rcnn"))
    return names
