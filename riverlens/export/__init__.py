"""Checkpoints to checked ONNX files. Needs the `train` extra."""
