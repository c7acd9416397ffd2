"""What a model is once trained: its folder, its ONNX encoder and its scoring. No torch."""
