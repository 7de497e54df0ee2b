"""Files that hold tensors or say what they are: ONNX models, captures and layout files."""
