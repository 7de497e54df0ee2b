"""Turn a detector's raw output tensors into boxes, keypoints, masks and proposals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxdecode.cutting.cutter import cut as cut
    from boxdecode.decoder.decoder import Decoder as Decoder
    from boxdecode.detector.detector import Detector as Detector
    from boxdecode.engine.context import ExecutionContext as ExecutionContext
    from boxdecode.enums import Mode as Mode
    from boxdecode.enums import Profile as Profile
    from boxdecode.enums import Resize as Resize
    from boxdecode.enums import ScoreActivation as ScoreActivation
    from boxdecode.enums import Task as Task
    from boxdecode.errors import BoxDecodeError as BoxDecodeError
    from boxdecode.exports.forms.form import Export as Export
    from boxdecode.exports.forms.heads import Heads as Heads
    from boxdecode.exports.forms.rows import Rows as Rows
    from boxdecode.images.preprocessor import Preprocessor as Preprocessor
    from boxdecode.images.preprocessor import letterbox as letterbox
    from boxdecode.params import Head as Head
    from boxdecode.params import Params as Params
    from boxdecode.planning.plan import Plan as Plan
    from boxdecode.planning.plan import check_inference as check_inference
    from boxdecode.results.detections import Detection as Detection
    from boxdecode.results.detections import Detections as Detections
    from boxdecode.results.drawing import draw as draw
    from boxdecode.results.features import Features as Features
    from boxdecode.results.merging import merge as merge
    from boxdecode.suppression import nms as nms
    from boxdecode.tensors.packing import pack as pack
    from boxdecode.tensors.packing import unpack as unpack
    from boxdecode.tensors.quantization import Quantization as Quantization
    from boxdecode.tensors.spec import MlaCBlocked as MlaCBlocked
    from boxdecode.tensors.spec import MlaUnblocked as MlaUnblocked
    from boxdecode.tensors.spec import TensorSpec as TensorSpec
    from boxdecode.transform import Transform as Transform

__version__ = "0.1.0"

# Loaded on first use, so that `boxdecode --help` does not wait for NumPy.
_MODULES = {
    "engine.context": ["ExecutionContext"],
    "cutting.cutter": ["cut"],
    "decoder.decoder": ["Decoder"],
    "results.detections": ["Detection", "Detections"],
    "results.drawing": ["draw"],
    "results.features": ["Features"],
    "results.merging": ["merge"],
    "errors": ["BoxDecodeError"],
    "exports.forms.form": ["Export"],
    "exports.forms.heads": ["Heads"],
    "exports.forms.rows": ["Rows"],
    "images.preprocessor": ["Preprocessor", "letterbox"],
    "detector.detector": ["Detector"],
    "enums": ["Mode", "Profile", "Resize", "ScoreActivation", "Task"],
    "params": ["Head", "Params"],
    "planning.plan": ["Plan", "check_inference"],
    "suppression": ["nms"],
    "tensors.packing": ["pack", "unpack"],
    "tensors.quantization": ["Quantization"],
    "tensors.spec": ["MlaCBlocked", "MlaUnblocked", "TensorSpec"],
    "transform": ["Transform"],
    "wire": ["wire"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'boxdecode' has no attribute {name!r}")
        module = import_module(f"boxdecode.{_HOMES[name]}")
        globals()[name] = getattr(module, name, module)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
