"""Cut the decode off an ONNX model, and prove how the heads that are left are read."""
