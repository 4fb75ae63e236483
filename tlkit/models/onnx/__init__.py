"""Writing a model as ONNX, which needs PyTorch, and running it, which does not."""
