"""edgefirst-decoder, with its pre-NMS cap lifted, and the copy into its tensors left untimed.

Where it is not installed, `split` and `fused` return None.
"""

import numpy as np

from benchmarks.optional import peer_module

DTYPES = ("int8", "uint8", "float32")


def _tensor(array, quantization):
    tensor = peer_module("edgefirst.tensor").Tensor(list(array.shape), dtype=array.dtype.name)
    tensor.from_numpy(np.ascontiguousarray(array))
    if quantization:
        tensor.set_quantization_per_tensor(quantization.scale, quantization.zero_point)
    return tensor


def _as_stored(array):
    """With its batch axis, and the order in which its H, W and C lie in memory."""
    order = (0, 1, 2) if array.flags.c_contiguous else (2, 0, 1)
    return array.transpose(order)[None], order


def _described(array, quantization, channels):
    stored, order = _as_stored(array)
    names = ["batch", *(("height", "width", channels)[axis] for axis in order)]
    return {
        "shape": list(stored.shape),
        "dshape": [{name: length} for name, length in zip(names, stored.shape, strict=True)],
        "dtype": array.dtype.name,
        "quantization": (vars(quantization) if quantization else {"scale": 1.0})
        | {"dtype": array.dtype.name},
    }


def _caller(decoder, tensors, capacity):
    decoder.pre_nms_top_k = 0
    return lambda: decoder.decode(tensors, max_boxes=capacity)


def split(roles, basis, model_size, threshold, capacity, has_logits=True):
    """`roles` lists (array, quantization) by level for the boxes, the scores and any coefficients."""
    if not (peer := peer_module("edgefirst.decoder")):
        return None
    width, height = model_size
    anchors, outputs, tensors = sum(array[..., 0].size for array, _ in roles[0]), [], []
    kinds = [("boxes", "box_coords"), ("scores", "num_classes"), ("mask_coefs", "num_features")]
    for (kind, axis), levels in zip(kinds, roles, strict=False):
        children, channels = [], levels[0][0].shape[2]
        for index, (array, quantization) in enumerate(levels):
            child = {
                "name": f"{kind}_{index}",
                "type": kind,
                "stride": width // array.shape[1],
                "scale_index": index,
            }
            child |= _described(array, quantization, "num_classes" if kind == "scores" else "num_features")
            children.append(
                child | ({"activation_required": "sigmoid"} if kind == "scores" and has_logits else {})
            )
            tensors.append(_tensor(_as_stored(array)[0], quantization))
        depth = 4 if kind == "boxes" else channels
        parent = {
            "name": kind,
            "type": kind,
            "shape": [1, depth, anchors],
            "decoder": "ultralytics",
            "outputs": children,
        }
        parent["dshape"] = [{"batch": 1}, {axis: depth}, {"num_boxes": anchors}]
        parent |= (
            {"encoding": "dfl" if channels == 64 else "direct", "normalized": True} if kind == "boxes" else {}
        )
        outputs.append(parent | ({"score_format": "per_class"} if kind == "scores" else {}))
    if basis:
        outputs.append(
            {"name": "protos", "type": "protos", "stride": 4} | _described(basis[0], basis[1], "num_protos")
        )
        tensors.append(_tensor(_as_stored(basis[0])[0], basis[1]))
    image = {
        "shape": [1, height, width, 3],
        "dshape": [{"batch": 1}, {"height": height}, {"width": width}, {"num_features": 3}],
    }
    schema = {
        "schema_version": 2,
        "decoder_version": "yolov8",
        "nms": "class_aware",
        "input": image,
        "outputs": outputs,
    }
    decoder = peer.Decoder(schema, score_threshold=threshold, iou_threshold=0.45, nms=peer.Nms.ClassAware)
    return _caller(decoder, tensors, capacity)


def fused(array, quantization, threshold):
    if not (peer := peer_module("edgefirst.decoder")):
        return None
    output = peer.Output.detection(shape=list(array.shape)).with_normalized(True)
    output = output.with_quantization(quantization.scale, quantization.zero_point) if quantization else output
    decoder = peer.Decoder.new_from_outputs(
        [output], score_threshold=threshold, iou_threshold=0.45, nms=peer.Nms.ClassAware
    )
    return _caller(decoder, [_tensor(array, quantization)], 300)
