"""The three networks, on TensorRT or ONNX Runtime."""
