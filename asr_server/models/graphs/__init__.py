"""ONNX graphs: written from a checkpoint's tensors, and run on the CPU with no torch."""
